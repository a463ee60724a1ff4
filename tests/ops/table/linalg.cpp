#include "../table.hpp"
#include "xgrad/ops.hpp"

namespace xg::table {
namespace {

const Spec squares = real({n, 4, 4}, -1, 1);

/// A heavy diagonal keeps random matrices far from singular.
Tensor regular(const Tensor& a) { return a + 5 * eye(a.size(-2), a.size(-1), 0, a.dtype()); }
Results listed(const Slogdet& found) { return {found.sign, found.logabsdet}; }

const Family linalg("linalg", {
    {"matmul", OP(matmul(x[0], x[1])), {real({n, 7}), real({7, 5})}, any_number},
    {"matmul/inner", OP(matmul(x[0], x[1])), {real({4, n}), real({n, 5})}},
    {"matmul/batched", OP(matmul(x[0], x[1])), {real({n, 1, 4, 5}), real({2, 5, 3})}, any_number},
    {"matmul/vectors", OP({matmul(x[0], x[1]), matmul(x[1], x[0]), matmul(x[1], x[1])}), {squares, real({4})}, any_number},
    {"linear", OP({linear(x[0], x[1], x[2]), linear(x[0], x[1])}), {real({n, 2, 7}), real({5, 7}), real({5})}},
    {"outer", OP(outer(x[0], x[1])), {real({n, 2}), real({4})}, any_number},
    {"tensordot", OP({tensordot(x[0], x[1]), tensordot(x[0], x[1], {2, -2}, {1, 0})}), {real({n, 4, 5}), real({4, 5, 2})}, any_number},
    {"einsum", OP(einsum("bij, bkj -> kbi", {x[0], x[1]})), {real({n, 4, 5}), real({n, 2, 5})}, any_number},
    {"einsum/one", OP({einsum("bii->b", {x[0]}), einsum("bii->ib", {x[0]}), einsum("cbA", {x[0]}), einsum("ijk->", {x[0]})}), {squares}, any_number},
    {"einsum/ellipsis", OP({einsum("...ij,...j", {x[0], x[1]}), einsum("i...,k...->...ki", {x[0], x[1]})}), {real({n, 1, 4}), real({2, 1, 4})}},
    {"einsum/broadcast", OP({einsum("ij,ij->i", {x[0], x[1]}), einsum("ij,ij->j", {x[1], x[0]}), einsum("ij,ij->i", {x[0], x[0]})}), {real({n, 4}), real({n, 1})}},
    {"einsum/chain", OP(einsum("ij,kl,jk,l->i", {x[0], x[1], x[2], x[3]})), {real({n, 4}), real({5, 2}), real({4, 5}), real({2})}, any_number},

    {"solve", OP({solve(flip(regular(x[0]), -2), x[1]), solve(regular(x[0]), x[2])}), {squares, real({n, 4, 2}), real({4})}},
    {"solve/shared", OP(solve(regular(x[0]), x[1])), {real({4, 4}, -1, 1), real({n, 4, 2})}},
    {"solve/blocked", OP(solve(4 * regular(x[0] / 8), x[1])), {real({40, 40}, -1, 1), real({40, 3})}},
    {"solve_triangular", OP({solve_triangular(regular(x[0]), x[1]), solve_triangular(regular(x[0]), x[1], {.upper = true})}), {squares, real({4, 2})}},
    {"lstsq", OP(lstsq(regular(x[0]), x[1])), {real({n, 6, 3}, -1, 1), real({n, 6, 2})}},
    {"lstsq/wide", OP(lstsq(regular(x[0]), x[1])), {real({3, 5}, -1, 1), real({3})}},
    {"inv", OP(inv(regular(x[0]))), {squares}},
    {"cholesky", OP({cholesky(regular(x[0])), cholesky(regular(x[0]), {.upper = true})}), {squares}},
    {"slogdet", OP(listed(slogdet(roll(regular(x[0]) * sign(x[1]), 1, -1)))), {squares, real({n, 4, 1})}},
});

}  // namespace
}  // namespace xg::table
