// Blocks of a matrix: copying them, summing many, and handing finished ones to the caller.
#pragma once
#include <optional>

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/matrix/loops.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/function_ref.hpp"
#include "kernels/layout.hpp"

namespace xg::kernels {

/// A finished part of an output, which is seen as a row-major matrix.
template <class T>
struct OutputBlock {
  Index first_row, rows, first_column, columns;
  T* data;  ///< The block's first element.
  Index row_stride;
};

/// Sees each element of an output once, on the thread that computed it and while it is in that
/// thread's cache, and may change it. Several threads call it at once.
template <class T>
using Epilogue = FunctionRef<void(const OutputBlock<T>&)>;

/// A bias as plans take it: contiguous, or null if there is none.
template <class T>
class Bias {
 public:
  explicit Bias(const Array* bias) {
    if (bias != nullptr) data_ = bias->row_major ? bias->as<T>() : copy_.emplace(*bias).template as<T>();
  }
  const T* data() const { return data_; }

 private:
  std::optional<Packed> copy_;
  const T* data_ = nullptr;
};

/// The size of the fewest equal pieces of at most about `most` that cover `count`, in whole granules.
constexpr Index even_piece(Index count, Index most, Index granule = 1) {
  return count <= most ? std::max<Index>(count, 1)
                       : round_up(ceil_div(count, ceil_div(count, most)), granule);
}

/// Nanoseconds for `count` vector multiply-adds on one core.
constexpr Index multiply_time(double count) { return static_cast<Index>(std::min(count / 8, 1e15)); }

/// Copies between any strides, on this thread.
template <class T>
void copy_matrix(Matrix<const T> from, Matrix<T> to, Index rows, Index columns);

/// Sums many terms, each a dense (rows, columns) matrix, in `parts` parallel shares. Runs of terms are
/// added pairwise, so that the rounding error hardly grows with their number.
template <class T>
struct LongSum {
  Index terms, rows, columns;
  int parts;

  /// `write(run, sum)` sets `sum` to the sum of a run of terms, which may be empty.
  void operator()(T* total, FunctionRef<void(Span, T*)> write, Epilogue<T> epilogue = {}) const;
};

}  // namespace xg::kernels
