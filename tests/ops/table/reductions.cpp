#include <limits>

#include "../table.hpp"
#include "xgrad/ops.hpp"

namespace xg::table {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();

Results listed(const Topk& top) { return {top.values, top.indices}; }

const Family reductions("reductions", {
    {"sum", OP({sum(x[0]), sum(x[0], 0), sum(x[0], -1), sum(x[0], {0, 2}, {.keepdims = true})}), {block}, any_number},
    {"mean", OP({mean(x[0]), mean(x[0], 0), mean(x[0], -1), mean(x[0], {0, 2}, {.keepdims = true})}), {block}, any_number},
    {"logsumexp", OP({logsumexp(x[0]), logsumexp(x[0], 0), logsumexp(x[0], -1), logsumexp(x[0], {0, 2}, {.keepdims = true})}), {block}, any_number},
    {"var", OP({var(x[0]), var(x[0], 0), var(x[0], -1), var(x[0], {0, 2}, {.keepdims = true})}), {block}, any_number},
    {"std", OP({std(x[0]), std(x[0], 0), std(x[0], -1), std(x[0], {0, 2}, {.keepdims = true})}), {block}, any_number},
    {"norm", OP({norm(x[0]), norm(x[0], 0), norm(x[0], -1), norm(x[0], {0, 2}, {.keepdims = true})}), {block}, any_number},
    {"max", OP({max(x[0]), max(x[0], 0), max(x[0], -1), max(x[0], {0, 2}, {.keepdims = true})}), {block}, any_number},
    {"min", OP({min(x[0]), min(x[0], 0), min(x[0], -1), min(x[0], {0, 2}, {.keepdims = true})}), {block}, any_number},
    {"sum/middle", OP(sum(x[0], 1)), {real({2, n, 33})}},
    {"max/rows", OP(max(x[0], 1)), {real({n, 70})}},
    {"prod", OP({prod(x[0], -1), prod(x[0], {1, 3}, {.keepdims = true})}), {real({n, 2, 4, 3})}, any_number},
    {"prod/all", OP(prod(x[0])), {real({n, 2}, 0.999, 1.001)}},
    {"var/unbiased", OP({var(x[0], 1, {.ddof = 1}), std(x[0], 1, {.ddof = 1})}), {block}},
    {"norm/orders", OP({norm(x[0], 1, {0}), norm(x[0], 1, {1}), norm(x[0], 1, {3.5}), norm(x[0], 1, {-2}), norm(x[0], 1, {inf}), norm(x[0], 1, {-inf})}), {block}},
    {"any", OP({any(x[0]), any(x[0], 0), any(x[0], -1), any(x[0], {0, 2}, {.keepdims = true})}), {integers({n, 2, 2}, 0, 2)}},
    {"all", OP({all(x[0]), all(x[0], 0), all(x[0], -1), all(x[0], {0, 2}, {.keepdims = true})}), {integers({n, 2, 2}, 0, 4)}},
    {"argmax", OP({argmax(x[0]), argmax(x[0], 0), argmax(x[0], -1, {.keepdims = true})}), {block}, any_number},
    {"argmin", OP({argmin(x[0]), argmin(x[0], 0), argmin(x[0], -1, {.keepdims = true})}), {block}, any_number},
    {"cumsum", OP({cumsum(x[0]), cumsum(x[0], 0), cumsum(x[0], -1)}), {block}, any_number},
    {"cumsum/wide", OP(cumsum(x[0], 1)), {real({2, 3, n})}},
    {"cumprod", OP({cumprod(x[0], 1), cumprod(x[0], -1)}), {block}, any_number},
    {"sort", OP({sort(x[0]), sort(x[0], 0, {.descending = true})}), {block}, any_number},
    {"argsort", OP({argsort(x[0], 1), argsort(x[0], 0, {.descending = true})}), {real({n, 50})}, any_number},
    {"argsort/ties", OP(argsort(x[0], 0)), {integers({n, 2}, -40, 40)}},
    {"topk", OP(listed(topk(x[0], 3))), {real({n, 70})}, any_number},
    {"topk/smallest", OP(listed(topk(x[0], 3, 1, {.largest = false}))), {block}},
});

}  // namespace
}  // namespace xg::table
