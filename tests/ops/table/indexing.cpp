#include "../table.hpp"
#include "xgrad/ops.hpp"

namespace xg::table {
namespace {

constexpr Traits reads_host{.integers = true, .reads_host = true};
const Spec among_four = integers({6}, -4, 4);

const Family indexing("indexing", {
    {"take", OP(take(x[0], x[1])), {real({4, 5}), integers({n, 2}, -20, 20)}, any_number},
    {"take/rows", OP(take(x[0], x[1], 0)), {real({7, 20}), integers({n, 4}, -7, 7)}, any_number},
    {"take/middle", OP(take(x[0], x[1], 1)), {block, among_four}},
    {"take/last", OP(take(x[0], x[1], -1)), {block, integers({}, 0, 5)}},
    {"take_along_axis", OP(take_along_axis(x[0], x[1])), {block, integers({n, 4, 7}, 0, 5)}, any_number},
    {"take_along_axis/broadcast", OP(take_along_axis(x[0], x[1], 1)), {real({1, 4, 5}), integers({n, 6, 1}, 0, 4)}},
    {"scatter_add", OP(scatter_add(x[0], 1, x[1], x[2])), {block, integers({n, 6, 5}, 0, 4), real({n, 6, 5})}, any_number},
    {"scatter_add/rows", OP(scatter_add(x[0], 0, x[1], x[2])), {real({7, 20}), integers({n, 1}, 0, 7), real({n, 20})}},
    {"one_hot", OP(one_hot(x[0], 5)), {integers({n, 2}, 0, 5)}},
    {"nonzero", OP(nonzero(x[0])), {mask({n, 4, 2})}, reads_host},
    {"setdiff1d", OP(setdiff1d(x[0], x[1])), {integers({n, 4}, -9, 9), integers({7}, -9, 9)}, reads_host},

    {"index", OP({x[0](all, -1), x[0](range(1, {}), 2, range({}, {}, -2)), x[0](newaxis, ellipsis, 3, newaxis), x[0]()}), {block}, any_number},
    {"index/tensor", OP({x[0](all, x[1]), x[0](ellipsis, range(1, 3), x[1])}), {block, among_four}, any_number},
    {"index/adjacent", OP(x[0](all, x[1], x[2])), {block, among_four, integers({2, 1}, -5, 5)}},
    {"index/apart", OP({x[0](x[1], all, x[2]), x[0](all, 0, newaxis, x[2])}), {real({4, 3, 5}), integers({n}, -4, 4), integers({n}, -5, 5)}},
    {"index/mask", OP({x[0](x[1]), x[0](all, x[2], 1)}), {block, mask({n, 4}), mask({4})}, reads_host},
    {"set", OP({x[0].at(all, range({}, {}, -2)).set(x[1]), x[0].at(ellipsis, 1).set(9)}), {block, real({2, 5})}, any_number},
    {"set/repeated", OP(x[0].at(all, x[1], range(1, 4)).set(x[2])), {block, among_four, real({n, 6, 3})}, any_number},
    {"set/mask", OP(x[0].at(x[1]).set(x[2])), {block, mask({n, 4}), real({5})}, reads_host},
    {"add", OP(x[0].at(all, 2, newaxis).add(x[1])), {block, real({n, 1, 1})}, any_number},
    {"add/apart", OP(x[0].at(x[1], all, x[2]).add(x[3])), {real({4, 3, 5}), integers({n}, -4, 4), integers({n}, -5, 5), real({n, 3})}, any_number},
});

}  // namespace
}  // namespace xg::table
