#pragma once
#include "kernels/cpu/matrix/tile.hpp"

namespace xg::kernels {

/// How one thread computes a product of two matrices, a block of the output at a time.
template <class T>
class Product {
 public:
  Product() = default;
  /// For products up to `size`. Only the strides of `a` and `b` are used.
  Product(ProductSize size, Matrix<const T> a, Matrix<const T> b, Index c_stride);

  /// The most rows and columns of one call, and the depth that it takes at a time.
  ProductSize block() const {
    return swapped_ ? ProductSize{block_.columns, block_.rows, block_.depth} : block_;
  }

  /// `c = a @ b + bias`. `c` has contiguous rows, and `bias` may be null.
  void operator()(const ProductSize& size, const T* a, const T* b, const T* bias, const Matrix<T>& c) const;

  /// An estimate for one core, in nanoseconds.
  static Index time(ProductSize size, Matrix<const T> a, Matrix<const T> b);

 private:
  void plan_tiles(ProductSize size, Index c_stride);
  void run_tiles(const ProductSize& size, const T* a, const T* b, const T* bias, const Matrix<T>& c) const;

  bool dots_ = false;
  bool swapped_ = false;  // The tile computes the transpose; the members below describe that product.
  bool packs_a_ = false, packs_b_ = false;
  Matrix<const T> a_{}, b_{};
  ProductSize block_{};
  Index panel_ = 0;  // The columns of one tile call.
  Index packed_a_stride_ = 0, packed_b_stride_ = 0;
  Tile<T> tile_;
};

}  // namespace xg::kernels
