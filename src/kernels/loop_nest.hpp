#pragma once
#include <algorithm>
#include <array>
#include <cstddef>

#include "kernels/layout.hpp"

namespace xg::kernels {

/// Loops over one shape for `N` operands, in the first operand's memory order, with axes of length
/// one dropped and neighbours merged wherever every operand allows it. It has at least two axes:
/// a kernel gets a block of rows, and the nest walks the rest.
template <std::size_t N>
struct LoopNest {
  using Offsets = std::array<Index, N>;

  Shape shape;
  std::array<Strides, N> strides;

  LoopNest(const Shape& extents, const std::array<Strides, N>& steps) {
    for (const Index axis : memory_order(extents, steps[0])) {
      if (extents[axis] == 1) continue;
      bool merges = !shape.empty();
      for (std::size_t k = 0; k < N && merges; ++k)
        merges = strides[k].back() == steps[k][axis] * extents[axis];
      if (!merges) push_axis();
      shape.back() *= extents[axis];
      for (std::size_t k = 0; k < N; ++k) strides[k].back() = steps[k][axis];
    }
    while (shape.size() < 2) {
      shape.insert(0, 1);
      for (Strides& operand : strides) operand.insert(0, 0);
    }
  }

  Index length() const { return shape.back(); }
  Index step(std::size_t operand) const { return strides[operand].back(); }
  Index row_step(std::size_t operand) const { return strides[operand][shape.size() - 2]; }

  /// Covers the elements from `begin` to `end`, in loop order, with calls to `block(offsets, rows, length)`.
  template <class Block>
  void for_each_block(Index begin, Index end, const Block& block) const {
    const Index row_axis = shape.size() - 2;
    while (begin < end) {
      Offsets offsets{};
      Index column = 0;
      Index row = 0;
      Index sheet = 0;
      for (Index axis = shape.size(), rest = begin; rest > 0; rest /= shape[axis]) {
        const Index position = rest % shape[--axis];
        if (axis > row_axis) column = position;
        if (axis == row_axis) row = position;
        if (axis == row_axis - 1) sheet = position;
        for (std::size_t k = 0; k < N; ++k) offsets[k] += position * strides[k][axis];
      }
      const Index run = std::min(length() - column, end - begin);
      const Index rows = run < length() ? 1 : std::min(shape[row_axis] - row, (end - begin) / run);
      // Whole blocks follow each other along the next axis, with no need to divide again.
      const bool whole = row_axis > 0 && rows == shape[row_axis] && run == length();
      for (;;) {
        block(offsets, rows, run);
        begin += rows * run;
        if (!whole || ++sheet == shape[row_axis - 1] || end - begin < rows * run) break;
        for (std::size_t k = 0; k < N; ++k) offsets[k] += strides[k][row_axis - 1];
      }
    }
  }

 private:
  void push_axis() {
    shape.push_back(1);
    for (Strides& operand : strides) operand.push_back(0);
  }
};

}  // namespace xg::kernels
