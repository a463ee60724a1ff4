#include "kernels/cpu/matrix/tile.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/cpu/matrix/blocks.hpp"
#include "kernels/cpu/matrix/xsmm.hpp"

namespace xg::kernels {
namespace {

/// A longer depth goes in pieces, which keeps `b` in the cache and rounding errors small.
constexpr Index longest_depth = 512;

Index neighbours(const Offsets& offsets) {
  Index group = 4;
  for (Index i = 1; i < std::ssize(offsets); ++i) {
    if (offsets[i] != offsets[i - 1] + 1) group = std::gcd(group, i);
  }
  return group;
}

/// The longest runs that two tables fall into, such that all runs of each have one step.
struct Runs {
  Index length;
  Index first_step, second_step;

  Runs(const Offsets& first, const Offsets& second)
      : first_step(first[1] - first[0]), second_step(second[1] - second[0]) {
    length = std::ssize(first);
    for (Index i = 1; i < std::ssize(first); ++i) {
      if (first[i] - first[i - 1] != first_step || second[i] - second[i - 1] != second_step) {
        length = std::gcd(length, i);
      }
    }
  }
};

}  // namespace

Offsets evenly_spaced(Index count, Index step) {
  Offsets offsets(count);
  for (Index i = 0; i < count; ++i) offsets[i] = i * step;
  return offsets;
}

Offsets nested(const Offsets& outer, const Offsets& inner) {
  Offsets offsets;
  offsets.reserve(outer.size() * inner.size());
  for (const Index first : outer) {
    for (const Index second : inner) offsets.push_back(first + second);
  }
  return offsets;
}

template <class T>
Tile<T>::Tile(TileShape shape)
    : shape_(std::move(shape)),
      row_group_(neighbours(shape_.a_rows)),
      depth_group_(neighbours(shape_.a_depths)),
      loops_(&loops<TileLoops<T>>()) {
  if (!shape_.lanewise && rows() > 1 && depth() > 1) generate();
}

// LIBXSMM's code starts sooner than ours and needs no tables, so it takes what it can express, except
// where ours is clearly faster or more accurate:
// - a bias or an accumulation, which would cost it another pass over `c` or one long running sum;
// - one vector of columns over some depth, where ours needs half the loads or fewer;
// - short runs of rows or depth, which leave its registers or its inner loop nearly empty.
template <class T>
void Tile<T>::generate() {
  if (depth() > (shape_.columns <= loops_->lanes ? 48 : longest_depth)) return;
  const Runs row_runs(shape_.a_rows, shape_.c_rows);
  const Runs depth_runs(shape_.a_depths, shape_.b_depths);
  if (row_runs.length < std::min<Index>(rows(), 8) || depth_runs.length < std::min<Index>(depth(), 8)) return;
  const bool transposed = depth_runs.first_step != 1;
  if (transposed && row_runs.first_step != 1) return;
  generated_.code = xsmm_code({.element_bytes = sizeof(T),
                               .rows = row_runs.length,
                               .columns = shape_.columns,
                               .depth = depth_runs.length,
                               .a_stride = transposed ? depth_runs.first_step : row_runs.first_step,
                               .b_stride = depth_runs.second_step,
                               .c_stride = row_runs.second_step * shape_.c_stride,
                               .a_transposed = transposed});
  generated_.rows = row_runs.length;
  for (Index k = 0; k < depth(); k += depth_runs.length) {
    generated_.a_bytes.push_back(shape_.a_depths[k] * Index{sizeof(T)});
    generated_.b_bytes.push_back(shape_.b_depths[k] * Index{sizeof(T)});
  }
}

template <class T>
void Tile<T>::operator()(const TileCall<T>& call) const {
  const ProductSize& size = call.size;
  if (size.depth == 0) [[unlikely]] {
    for (Index i = 0; i < size.rows; ++i) {
      T* const row = call.c + (shape_.c_rows[i] * call.c_stride);
      for (Index j = 0; j < size.columns; ++j) {
        row[j] = (call.accumulate ? row[j] : 0) + (call.bias != nullptr ? call.bias[j] : 0);
      }
    }
    return;
  }
  if (generated_.code && call.bias == nullptr && !call.accumulate && size.depth == depth() &&
      size.columns == shape_.columns && call.c_stride == shape_.c_stride &&
      size.rows % generated_.rows == 0) {
    const Index count = std::ssize(generated_.a_bytes);
    for (Index i = 0; i < size.rows; i += generated_.rows) {
      reinterpret_cast<XsmmFunction*>(generated_.code.get())(
          call.b, call.a + shape_.a_rows[i], call.c + (shape_.c_rows[i] * call.c_stride), &count,
          generated_.b_bytes.data(), generated_.a_bytes.data());
    }
    return;
  }
  const auto multiply = shape_.lanewise ? loops_->multiply_lanewise : loops_->multiply;
  TileTables tables{
      shape_.a_rows.data(), shape_.a_depths.data(), shape_.b_depths.data(), shape_.c_rows.data(), row_group_,
      depth_group_};
  if (size.depth > longest_depth) {
    TileCall<T> piece = call;
    for (Index left = size.depth; left > 0; left -= piece.size.depth) {
      piece.size.depth = even_piece(left, longest_depth, depth_group_);
      multiply(tables, piece);
      tables.a_depths += piece.size.depth;
      tables.b_depths += piece.size.depth;
      piece.bias = nullptr;
      piece.accumulate = true;
    }
  } else if (size.depth <= 32 && size.columns > loops_->panel && !shape_.lanewise) {
    // Over a short depth the stores are the limit. Bands of rows keep them close to memory order.
    constexpr Index band = 12;
    TileCall<T> piece = call;
    for (Index left = size.rows; left > 0;
         left -= band, tables.a_rows += piece.size.rows, tables.c_rows += piece.size.rows) {
      piece.size.rows = std::min(left, band);
      multiply(tables, piece);
    }
  } else {
    multiply(tables, call);
  }
}

template class Tile<float>;
template class Tile<double>;

}  // namespace xg::kernels
