// Factors of one float64 matrix, made in place. A matrix that is written has contiguous rows.
#pragma once
#include "kernels/cpu/matrix/loops.hpp"

namespace xg::kernels {

enum class Diagonal : std::uint8_t { stored, ones };

struct FactorLoops {
  using M = Matrix<double>;

  /// Replaces `x` (size, columns) by the inverse of the lower triangle of `lower` times it.
  void (*substitute)(const M& lower, Diagonal diagonal, const M& x, Index size, Index columns);
  /// Leaves both triangular factors. The lower has a diagonal of ones, and step `k` swapped row `k` with
  /// row `pivots[k]`.
  void (*lu)(const M& a, Index size, Index* pivots);
  /// Reads and leaves the upper triangle, and spoils the rest. False if `a` is not positive definite.
  bool (*cholesky)(const M& a, Index size);
  /// Leaves R in the upper triangle of `a`, and writes Q, which has its shape.
  void (*qr)(const M& a, const M& q, Index rows, Index columns);
};

}  // namespace xg::kernels
