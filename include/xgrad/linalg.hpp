// Matrices are the last two axes, and leading axes broadcast. A right-hand side with one axis is a vector.
#pragma once
#include "xgrad/tensor.hpp"

namespace xg {

/// The `x` of `a @ x = b`. A singular `a` is an Error.
Tensor solve(const Tensor& a, const Tensor& b);

struct TriangleOptions {
  bool upper = false;
};
/// Reads only the lower triangle of `a`, or the upper.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangleOptions& options = {});

/// The `x` that brings `a @ x` closest to `b`, and the shortest one if there are many. `a` must have full
/// rank.
Tensor lstsq(const Tensor& a, const Tensor& b);

Tensor inv(const Tensor& a);

/// The lower `l` with `l @ transpose(l) = a`, or its transpose. `a` is averaged with its own transpose first,
/// and must be positive definite.
Tensor cholesky(const Tensor& a, const TriangleOptions& options = {});

struct Slogdet {
  Tensor sign, logabsdet;
};
/// A singular matrix gives 0 and minus infinity.
Slogdet slogdet(const Tensor& a);

}  // namespace xg
