// The tile wants contiguous rows of `b` and fills whole vectors of columns. Where that is wasteful,
// it computes the transposed product instead, or dot products take its place.
#include "kernels/cpu/matrix/product.hpp"

#include <cstdlib>
#include <limits>

#include "kernels/cpu/matrix/blocks.hpp"

namespace xg::kernels {
namespace {

constexpr ProductSize transposed(ProductSize size) { return {size.columns, size.rows, size.depth}; }

/// What each method takes, in vector multiply-adds or their worth of other work.
template <class T>
struct Costs {
  double direct, swapped, dots = std::numeric_limits<double>::infinity();

  Costs(ProductSize size, Matrix<const T> a, Matrix<const T> b)
      : direct(of_tiles(size, b)),
        swapped(of_tiles(transposed(size), a.transposed()) + 200 + of_transposing(size.rows, size.columns)) {
    if (a.column_step == 1 && b.row_step == 1 && size.depth > 0) {
      dots = 1.0 * round_up(std::max(size.rows, size.columns), 4) * std::min(size.rows, size.columns) *
             ((1.2 * vectors(size.depth)) + 6);
    }
  }

  double least() const { return std::min({direct, swapped, dots}); }

 private:
  static double vectors(Index count) { return ceil_div(count, loops<TileLoops<T>>().lanes); }

  static double of_transposing(Index rows, Index columns) {
    return 6 * vectors(rows) * (std::min(rows, columns) == 1 ? 1 : loops<TileLoops<T>>().lanes) *
           vectors(columns);
  }

  static double of_tiles(ProductSize size, Matrix<const T> b) {
    // A last panel of half a vector costs half, and fewer than eight sums wait on each other.
    const TileLoops<T>& tile = loops<TileLoops<T>>();
    const bool half = (size.columns - 1) % tile.panel < tile.lanes / 2;
    const double per_step = std::max(8.0, size.rows * (vectors(size.columns) - (half ? 0.4 : 0)));
    const double packing = b.column_step == 1 ? 0 : of_transposing(size.depth, size.columns);
    return (per_step * (size.depth + 2)) + packing;
  }
};

}  // namespace

template <class T>
Index Product<T>::time(ProductSize size, Matrix<const T> a, Matrix<const T> b) {
  const double elements = (1.0 * (size.rows + size.columns) * size.depth) + (1.0 * size.rows * size.columns);
  return multiply_time(std::max(Costs<T>(size, a, b).least(), elements * sizeof(T) / 16));
}

template <class T>
Product<T>::Product(ProductSize size, Matrix<const T> a, Matrix<const T> b, Index c_stride) : a_(a), b_(b) {
  const Costs<T> costs(size, a, b);
  if (costs.dots == costs.least()) {
    dots_ = true;
    block_ = {even_piece(size.rows, 256, 8), even_piece(size.columns, 64, 8),
              even_piece(size.depth, 2048, 16)};
    return;
  }
  swapped_ = costs.swapped < costs.direct;
  if (swapped_) {
    a_ = b.transposed();
    b_ = a.transposed();
  }
  plan_tiles(swapped_ ? transposed(size) : size, c_stride);
}

template <class T>
void Product<T>::plan_tiles(ProductSize size, Index c_stride) {
  const Index lanes = loops<TileLoops<T>>().lanes;
  const Index panel = loops<TileLoops<T>>().panel;
  constexpr Index kilobyte = 1024 / sizeof(T);
  // A block of `a` and one of the output share the second-level cache.
  block_ = {even_piece(size.rows, 288, 24), even_piece(size.columns, 2 * kilobyte, panel),
            even_piece(size.depth, kilobyte, lanes)};

  // Rows that lie far apart crowd into a few cache sets and pages. Packing pays if they are reused.
  const Index a_span = (block_.rows * std::abs(a_.row_step)) + (block_.depth * std::abs(a_.column_step));
  const bool b_is_spread = block_.depth * std::abs(b_.row_step) > 256 * kilobyte;
  packs_a_ = a_span > 512 * kilobyte && size.columns >= 4 * panel;
  packs_b_ = b_.column_step != 1 || (b_is_spread && size.rows > 24);
  // Where a panel is one cache line wide, each step of the depth needs a new line, and at some strides they
  // all fall into a few sets.
  const auto crowds = [&](Index step) {
    return panel * sizeof(T) <= cache_line && step % (kilobyte / 2) == 0 && step != 0 && block_.depth >= 48;
  };
  packs_a_ |= crowds(a_.column_step) && size.columns >= 4 * panel;
  packs_b_ |= crowds(b_.row_step) && size.rows > 24;
  if (b_is_spread && !packs_b_) {
    // Read only once, `b` comes fastest as a few long streams.
    block_.depth = std::min<Index>(block_.depth, 12);
    block_.columns = even_piece(size.columns, std::max(16 * kilobyte / size.rows, kilobyte), panel);
  }
  // A packed part of `b` fits the first-level cache, unless it is a single panel.
  const Index panels = std::max<Index>(16 * kilobyte / (block_.depth * panel), 1);
  panel_ = packs_b_ ? std::min(panels * panel, block_.columns) : block_.columns;
  packed_a_stride_ = round_up(block_.depth, lanes) + lanes;
  packed_b_stride_ = round_up(panel_, lanes);

  tile_ = Tile<T>({.a_rows = evenly_spaced(block_.rows, packs_a_ ? packed_a_stride_ : a_.row_step),
                   .a_depths = evenly_spaced(block_.depth, packs_a_ ? 1 : a_.column_step),
                   .b_depths = evenly_spaced(block_.depth, packs_b_ ? packed_b_stride_ : b_.row_step),
                   .c_rows = evenly_spaced(block_.rows, 1),
                   .columns = panel_,
                   .c_stride = swapped_ ? block_.columns : c_stride});
}

template <class T>
void Product<T>::run_tiles(const ProductSize& size, const T* a, const T* b, const T* bias,
                           const Matrix<T>& c) const {
  const Scratch<T> packed_a(packs_a_ ? block_.rows * packed_a_stride_ : 0);
  const Scratch<T> packed_b(packs_b_ ? block_.depth * packed_b_stride_ : 0);
  for (Index k = 0; k == 0 || k < size.depth; k += block_.depth) {
    const Index depth = std::min(block_.depth, size.depth - k);
    const Matrix<const T> left{a + (k * a_.column_step), a_.row_step, a_.column_step};
    if (packs_a_) copy_matrix(left, {packed_a.data(), packed_a_stride_}, size.rows, depth);
    for (Index j = 0; j < size.columns; j += panel_) {
      const Index columns = std::min(panel_, size.columns - j);
      const auto right = Matrix<const T>{b, b_.row_step, b_.column_step}.from(k, j);
      if (packs_b_) copy_matrix(right, {packed_b.data(), packed_b_stride_}, depth, columns);
      tile_({.size = {size.rows, columns, depth},
             .a = packs_a_ ? packed_a.data() : left.data,
             .b = packs_b_ ? packed_b.data() : right.data,
             .c = c.data + j,
             .c_stride = c.row_step,
             .bias = k == 0 && bias != nullptr ? bias + j : nullptr,
             .accumulate = k > 0});
    }
  }
}

template <class T>
void Product<T>::operator()(const ProductSize& size, const T* a, const T* b, const T* bias,
                            const Matrix<T>& c) const {
  if (dots_) {
    const T zero = 0;
    const Matrix<const T> start =
        bias != nullptr ? Matrix<const T>{bias, 0, 1} : Matrix<const T>{&zero, 0, 0};
    for (Index k = 0; k < size.depth; k += block_.depth) {
      loops<MatrixLoops<T>>().dots({a + k, a_.row_step, 1}, {b + k, 1, b_.column_step},
                                   k == 0 ? start : c.read_only(), c,
                                   {size.rows, size.columns, std::min(block_.depth, size.depth - k)});
    }
  } else if (swapped_) {
    const Scratch<T> memory(size.columns * block_.columns);
    const Matrix<T> transpose{memory.data(), block_.columns};
    run_tiles(transposed(size), b, a, nullptr, transpose);
    if (bias != nullptr)
      loops<MatrixLoops<T>>().add_column(bias, transpose.data, transpose.row_step, size.columns, size.rows);
    copy_matrix(transpose.transposed().read_only(), c, size.rows, size.columns);
  } else if (!packs_a_ && !packs_b_ && size.depth <= block_.depth) {
    tile_({.size = size, .a = a, .b = b, .c = c.data, .c_stride = c.row_step, .bias = bias});
  } else {
    run_tiles(size, a, b, bias, c);
  }
}

template class Product<float>;
template class Product<double>;

}  // namespace xg::kernels
