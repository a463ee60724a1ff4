// The inner loops under matmul and convolution. All of them run on the calling thread.
#pragma once
#include "kernels/cpu/isa.hpp"
#include "xgrad/shape.hpp"

namespace xg::kernels {

template <class T>
struct Matrix {
  T* data;
  Index row_step;
  Index column_step = 1;

  Matrix from(Index row, Index column) const {
    return {data + (row * row_step) + (column * column_step), row_step, column_step};
  }
  Matrix transposed() const { return {data, column_step, row_step}; }
  /// With the first `rows` rows, and the first `columns` columns too, in the opposite order.
  Matrix reversed(Index rows) const { return {from(rows - 1, 0).data, -row_step, column_step}; }
  Matrix reversed(Index rows, Index columns) const {
    return reversed(rows).transposed().reversed(columns).transposed();
  }
  Matrix<const T> read_only() const { return {data, row_step, column_step}; }
};

/// The sizes of a product: (rows, depth) times (depth, columns).
struct ProductSize {
  Index rows, columns, depth;
  bool operator==(const ProductSize&) const = default;
};

/// One call of a Tile; see tile.hpp.
template <class T>
struct TileCall {
  ProductSize size;
  const T* a;
  const T* b;
  T* c;
  Index c_stride;
  const T* bias = nullptr;  ///< One value per column.
  bool accumulate = false;  ///< Adds to what `c` holds.
};

struct TileTables {
  const Index *a_rows, *a_depths, *b_depths, *c_rows;
  Index row_group, depth_group;  ///< `a_rows` and `a_depths` come in runs of this many neighbours: 1, 2 or 4.
};

template <class T>
struct TileLoops {
  using Multiply = void (*)(const TileTables&, const TileCall<T>&);
  Multiply multiply, multiply_lanewise;
  Index lanes;
  Index panel;  ///< The columns that one pass over `a` serves.
};

template <class T>
struct MatrixLoops {
  /// `c = a @ b + addend`, as dot products: `a`'s rows and `b`'s columns are contiguous.
  void (*dots)(const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<const T>& addend,
               const Matrix<T>& c, const ProductSize&);
  /// `to = from`, where both have contiguous rows.
  void (*copy_rows)(const T* from, Index from_stride, T* to, Index to_stride, Index rows, Index columns);
  /// Adds `column[i]` to all of row `i`.
  void (*add_column)(const T* column, T* to, Index to_stride, Index rows, Index columns);
  void (*add)(const T* from, T* to, Index count);
};

}  // namespace xg::kernels
