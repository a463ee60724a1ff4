#pragma once
#include "kernels/cpu/matrix/blocks.hpp"
#include "kernels/cpu/matrix/product.hpp"
#include "kernels/loop_nest.hpp"

namespace xg::kernels {

/// A `matmul` with every choice made, for these shapes and strides and the present thread count.
/// Any number of threads may run one plan at once.
template <class T>
class MatmulPlan {
 public:
  /// The operands' data is not used.
  MatmulPlan(const Array& a, const Array& b, const Shape& out);

  /// `bias` is null or contiguous. The epilogue's rows count through the leading axes too. With an
  /// epilogue `out` may be null: a block then lives in scratch memory until the epilogue returns.
  void run(const T* a, const T* b, const T* bias, T* out, Epilogue<T> epilogue = {}) const;

 private:
  enum class Split : std::uint8_t { batch, rows, columns, depth };
  struct Operands {
    const T *a, *b, *bias;
    T* out;
    Epilogue<T> epilogue;
    Index first_row = 0;  // Of this matrix, among all of the output's rows.
  };

  double crossing_elements(Split split) const;
  void choose_split();
  void run_blocks(const Operands& operands, Span rows, Span columns, Index depth) const;
  void run_share(const Operands& operands, int part) const;
  void run_long_sum(const Operands& operands) const;

  ProductSize size_;
  Matrix<const T> a_, b_;  // Only their strides.
  LoopNest<3> batch_;      // Steps through the output's rows, `a` and `b`.
  Index matrices_;
  Split split_ = Split::batch;
  int parts_ = 1;
  bool is_one_block_ = false;
  Index depth_granule_ = 0;  // The depth of one term of a LongSum.
  Product<T> product_;
};

}  // namespace xg::kernels
