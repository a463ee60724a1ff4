// What matmul and convolution need beside the tile: dot products, and moving rows.
#include <utility>

#include "kernels/cpu/matrix/loops.hpp"
#include "kernels/cpu/vector/shuffle.hpp"

namespace xg::kernels {
namespace {

/// All the rows of `Columns` columns.
template <class T, Index Rows, Index Columns>
[[gnu::flatten]] void dot_columns(Matrix<const T> a, Matrix<const T> b, Matrix<const T> addend, Matrix<T> c,
                                  Index rows, Index depth) {
  for (Index first = 0; first < rows; first += Rows) {
    const Index height = std::min(Rows, rows - first);
    std::array<const T*, Rows> row;  // Past the end, the last row is repeated and its sums dropped.
    std::array<Vec<T>, Rows * Columns> sums;
#pragma GCC unroll 8
    for (Index r = 0; r < Rows; ++r) row[r] = a.from(first + std::min(r, height - 1), 0).data;
#pragma GCC unroll 16
    for (Vec<T>& sum : sums) sum = Vec<T>(0);
    for_each_vector<T>(depth, [&](Index k, auto count) {
      std::array<Vec<T>, Columns> column;
#pragma GCC unroll 4
      for (Index j = 0; j < Columns; ++j) column[j] = load(b.from(0, j).data + k, count);
#pragma GCC unroll 8
      for (Index r = 0; r < Rows; ++r) {
        Vec<T> value = load(row[r] + k, count);
#pragma GCC unroll 4
        for (Index j = 0; j < Columns; ++j) {
          sums[(r * Columns) + j] = xsimd::fma(value, column[j], sums[(r * Columns) + j]);
        }
      }
    });
    const auto totals = merge_lanes<T>(sums, std::plus<>{});
    for (Index r = 0; r < height; ++r) {
#pragma GCC unroll 4
      for (Index j = 0; j < Columns; ++j) {
        *c.from(first + r, j).data = totals[(r * Columns) + j] + *addend.from(first + r, j).data;
      }
    }
  }
}

template <class T>
void dots(const Matrix<const T>& a, const Matrix<const T>& b, const Matrix<const T>& addend,
          const Matrix<T>& c, const ProductSize& size) {
  if (size.rows < size.columns) {
    dots(b.transposed(), a.transposed(), addend.transposed(), c.transposed(),
         {size.columns, size.rows, size.depth});
    return;
  }
  constexpr Index wide = this_isa == Isa::avx512 ? 4 : 2;
  constexpr Index band = 16;  // Rows that stay in the cache while the columns pass.
  const Index step = size.columns == 1 ? size.rows : band;
  for (Index i = 0; i < size.rows; i += step) {
    const Index rows = std::min(step, size.rows - i);
    Index j = 0;
    for (; j + wide <= size.columns; j += wide) {
      dot_columns<T, 4, wide>(a.from(i, 0), b.from(0, j), addend.from(i, j), c.from(i, j), rows, size.depth);
    }
    for (; j < size.columns; ++j) {
      dot_columns<T, 8, 1>(a.from(i, 0), b.from(0, j), addend.from(i, j), c.from(i, j), rows, size.depth);
    }
  }
}

template <class T>
void copy_rows(const T* from, Index from_stride, T* to, Index to_stride, Index rows, Index columns) {
  for (Index row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    for_each_vector<T>(columns, [&](Index i, auto count) { store(to + i, load(from + i, count), count); });
  }
}

template <class T>
void add_column(const T* column, T* to, Index to_stride, Index rows, Index columns) {
  for (Index row = 0; row < rows; ++row, to += to_stride) {
    const Vec<T> value(column[row]);
    for_each_vector<T>(columns,
                       [&](Index i, auto count) { store(to + i, load(to + i, count) + value, count); });
  }
}

template <class T>
void add(const T* from, T* to, Index size) {
  for_each_vector<T>(
      size, [&](Index i, auto count) { store(to + i, load(to + i, count) + load(from + i, count), count); });
}

template <class T>
constexpr MatrixLoops<T> matrix_loops{dots<T>, copy_rows<T>, add_column<T>, add<T>};

}  // namespace

template <>
MatrixLoops<float> make_loops<this_isa>() {
  return matrix_loops<float>;
}

template <>
MatrixLoops<double> make_loops<this_isa>() {
  return matrix_loops<double>;
}

}  // namespace xg::kernels
