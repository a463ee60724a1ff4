#pragma once
#include <array>
#include <cstdint>

#include "xgrad/array.hpp"

namespace xg::kernels {

/// Sums and products of floats accumulate in float64, and those of integers in int64.
/// `max` and `min` give NaN if they meet one.
enum class Reduction : std::uint8_t { sum, product, max, min, sum_of_squares };

/// A set of axes, one bit each.
using AxisSet = std::uint32_t;

constexpr bool has_axis(AxisSet axes, Index axis) { return (axes >> axis & 1) != 0; }

/// Reduces over `axes` into `out`, which is row-major and has the other axes. Its dtype is `in`'s,
/// or the accumulator's. A sum of floats is divided by `divisor`. Only floats have a sum of squares.
void reduce(Reduction reduction, const Array& in, AxisSet axes, const Array& out, double divisor = 1);

/// The square root of the sum of squares of floats, which overflows or underflows only if the result does.
void euclidean_norm(const Array& in, AxisSet axes, const Array& out);

/// The position of the first maximum or minimum along `axis`, or of the first NaN, as int64.
void find_extreme(Reduction reduction, const Array& in, Index axis, const Array& out);

/// Reduces `count` dense blocks of `rows` x `columns` down their rows. Rows are `stride` apart.
struct ReduceBlocks {
  const void* in;
  void* out;
  Index count, rows, columns, stride;
  double divisor;
};

struct ReduceLoops {
  using Loop = void (*)(const ReduceBlocks& blocks);
  /// By reduction and dtype. `wide` leaves its results in the accumulator's type.
  struct Pair {
    Loop narrow, wide;
  };
  std::array<std::array<Pair, 6>, 5> loops;
  /// By dtype. For each column of a dense block, the first row that holds its extreme or a NaN.
  using Find = void (*)(const void* block, const void* extremes, Index rows, Index columns, Index* positions);
  std::array<Find, 6> find_first;
};

}  // namespace xg::kernels
