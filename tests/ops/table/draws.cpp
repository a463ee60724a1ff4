#include "../table.hpp"
#include "xgrad/ops.hpp"

namespace xg::table {
namespace {

constexpr Traits random{.random = true};

const Family draws("draws", {
    {"rand", OP(x[0] * rand(x[0].shape(), x[0].dtype())), {matrix}, random},
    {"randn", OP(x[0] * randn(x[0].shape(), x[0].dtype())), {matrix}, random},
    {"rand_like", OP(x[0] * rand_like(x[0])), {matrix}, random},
    {"randn_like", OP(x[0] * randn_like(x[0])), {matrix}, random},
    {"uniform", OP(uniform(x[0], x[1], {2, 1, 1})), {matrix, real({19}, 3, 4)}, random},
    {"normal", OP(normal(x[0], x[1])), {matrix, positive({19})}, random},
    {"lognormal", OP(lognormal(x[0], x[1])), {matrix, positive({19})}, random},
    {"exponential", OP(exponential(x[0])), {positive({n, 19})}, random},
    {"gamma", OP(gamma(x[0], x[1])), {integers({19}, 1, 5), positive({n, 1})}, random},
    {"bernoulli", OP(bernoulli(x[0], {}, DType::boolean)), {real({n, 19}, 0, 1)}, random},
    {"randint", OP(x[0] + randint(-3, 9, x[0].shape())), {matrix}, random},
    {"permutation", OP({permutation(x[0]), permutation(19) * x[0]}), {matrix}, random},
    {"categorical", OP(categorical(x[0], {2})), {matrix}, random},
    {"dropout", OP(dropout(x[0], 0.3)), {matrix}, random},
});

}  // namespace
}  // namespace xg::table
