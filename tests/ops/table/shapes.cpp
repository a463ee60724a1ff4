#include "../table.hpp"
#include "xgrad/ops.hpp"

namespace xg::table {
namespace {


const Family shapes("shapes", {
    {"zeros", OP(zeros({2, 3}, DType::f64)), {}},
    {"ones", OP(ones({2, 3}, DType::i32)), {}},
    {"full", OP(full({2, 4}, x[0], x[0].dtype())), {real({4})}, any_number},
    {"zeros_like", OP(zeros_like(x[0])), {block}, any_number},
    {"ones_like", OP(ones_like(x[0])), {block}, any_number},
    {"full_like", OP(full_like(x[0], x[1])), {block, real({})}, any_number},
    {"arange", OP({arange(5), arange(7, -3, -4), arange(0.5, 2, 0.4, DType::f64), arange(3, 1)}), {}},
    {"linspace", OP({linspace(-1, 2, 7, DType::f64), linspace(3, 4, 1), linspace(0, 1, 0)}), {}},
    {"eye", OP({eye(3), eye(3, 5, 1), eye(4, 2, -1, DType::i32)}), {}},

    {"reshape", OP(reshape(x[0], {2, x[0].size(0), 10})), {block}, any_number},
    {"reshape/open", OP(reshape(x[0], {-1, 2})), {block}},
    {"flatten", OP({flatten(x[0]), flatten(x[0], 1), flatten(x[0], 0, 1)}), {block}},
    {"expand_dims", OP({expand_dims(x[0], 0), expand_dims(x[0], -2)}), {block}},
    {"squeeze", OP({squeeze(x[0]), squeeze(x[0], -1)}), {real({1, n, 4, 1})}},
    {"transpose", OP({transpose(x[0]), transpose(x[0], {1, -1, 0})}), {block}, any_number},
    {"swapaxes", OP(swapaxes(x[0], 0, -2)), {block}},
    {"moveaxis", OP({moveaxis(x[0], 0, -1), moveaxis(x[0], 2, 0)}), {block}},
    {"broadcast_to", OP(broadcast_to(x[0], {2, x[0].size(0), 4})), {real({n, 1})}, any_number},
    {"slice", OP({slice(x[0], 2, 1, 4), slice(x[0], 1, {}, {}, -2), slice(x[0], 0, -2, 99)}), {block}},
    {"contiguous", OP(contiguous(x[0])), {block}, any_number},
    {"flip", OP({flip(x[0]), flip(x[0], {0, -1})}), {block}, any_number},
    {"split", OP(split(x[0], 2, 1)), {block}},
    {"split/positions", OP(split(x[0], {1, 1, 4}, -1)), {block}},
    {"split/overlapping", OP(split(x[0], {3, 2, 4}, -1)), {block}},
    {"unstack/transposed", OP(unstack(moveaxis(x[0], 1, 0))), {block}},
    {"unstack", OP(unstack(x[0], 1)), {block}},
    {"diagonal", OP({diagonal(x[0]), diagonal(x[0], 2, 1, 2), diagonal(x[0], -1, -1, 0), diagonal(x[0], 9)}), {block}},
    {"concatenate", OP(concatenate({x[0], x[1], x[0]}, 1)), {block, real({n, 2, 5})}, any_number},
    {"stack", OP({stack({x[0], x[1]}), stack({x[0], x[1]}, -1)}), {block, block}, any_number},
    {"roll", OP({roll(x[0], 7), roll(x[0], -6, 2), roll(x[0], 1, 0)}), {block}, any_number},
    {"tile", OP({tile(x[0], {2}), tile(x[0], {2, 1, 3})}), {real({n, 4})}, any_number},
    {"repeat", OP({repeat(x[0], 2), repeat(x[0], 3, 0)}), {real({n, 4})}, any_number},
    {"repeat/counts", OP(repeat(x[0], std::vector<Index>{2, 0, 1, 3}, 1)), {block}},
    {"pad", OP({pad(x[0], {{1, 0}, {2, 3}}, {.value = 7}), pad(x[0], {{1, 2}})}), {real({n, 4})}, any_number},
    {"pad/reflect", OP(pad(x[0], {{0, 0}, {2, 1}, {11, 6}}, {.mode = PadMode::reflect})), {block}},
    {"pad/edge", OP(pad(x[0], {{0, 0}, {2, 1}, {0, 6}}, {.mode = PadMode::edge})), {block}},
    {"pad/wrap", OP(pad(x[0], {{0, 0}, {5, 1}, {1, 0}}, {.mode = PadMode::wrap})), {block}},
    {"tril", OP({tril(x[0]), tril(x[0], -2)}), {block}, any_number},
    {"triu", OP({triu(x[0]), triu(x[0], 1)}), {block}, any_number},
});

}  // namespace
}  // namespace xg::table
