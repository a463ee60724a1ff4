// Decompositions of float matrices in the last two axes, computed in float64. Operands have the same
// leading axes and any strides; outputs are row-major. `op` names the op in errors.
#pragma once
#include <string_view>

#include "xgrad/array.hpp"

namespace xg::kernels {

/// The triangular factors of square matrices, kept for every system that is solved with them.
struct LuFactors {
  const Array& triangles;  ///< float64 (..., size, `padded(size)`).
  const Array& pivots;     ///< int64 (..., 1, size).

  /// Rows that are an odd number of cache lines apart spread a column over the cache's sets.
  static Index padded(Index size) { return size <= 8 ? size : ((size + 7) / 8 | 1) * 8; }
};

void factor(const Array& a, const LuFactors& factors);
/// The `x` of `a @ x = b`, given the factors of `a` or, if `transposed`, of its transpose. A pivot of zero is
/// an Error, as in the next.
void solve(std::string_view op, const LuFactors& factors, bool transposed, const Array& b, const Array& x);
void solve_triangular(std::string_view op, bool upper, const Array& a, const Array& b, const Array& x);
/// The lower factor of the average of `a` and its transpose, which must be positive definite.
void cholesky(std::string_view op, const Array& a, const Array& factor);
void log_determinant(const LuFactors& factors, const Array& sign, const Array& log_magnitude);
/// `a = q @ r`, for at least as many rows as columns. Columns that depend on others are an Error.
void thin_qr(std::string_view op, const Array& a, const Array& q, const Array& r);

}  // namespace xg::kernels
