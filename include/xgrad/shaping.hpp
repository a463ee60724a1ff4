// Ops that rearrange elements. Those before `contiguous` share storage when they can.
#pragma once
#include <optional>
#include <span>

#include "xgrad/reductions.hpp"

namespace xg {

/// One size may be -1, for whatever is left.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Merges the axes from `first` to `last`.
Tensor flatten(const Tensor& x, Index first = 0, Index last = -1);
Tensor expand_dims(const Tensor& x, Index axis);
/// Drops these axes, which have length one, or by default all such axes.
Tensor squeeze(const Tensor& x, const Axes& axes = {});

/// Reverses the order of the axes.
Tensor transpose(const Tensor& x);
/// Axis `i` of the result is axis `axes[i]` of `x`.
Tensor transpose(const Tensor& x, const Shape& axes);
Tensor swapaxes(const Tensor& x, Index a, Index b);
Tensor moveaxis(const Tensor& x, Index source, Index destination);

Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// Python's `start:stop:step` along one axis. Leave an end out with `std::nullopt`.
Tensor slice(const Tensor& x, Index axis, std::optional<Index> start, std::optional<Index> stop,
             Index step = 1);

Tensor flip(const Tensor& x, const Axes& axes = {});

/// Cuts an axis into parts of equal length.
std::vector<Tensor> split(const Tensor& x, Index parts, Index axis = 0);
/// Cuts an axis before each of these positions.
std::vector<Tensor> split(const Tensor& x, std::span<const Index> positions, Index axis = 0);
inline std::vector<Tensor> split(const Tensor& x, std::initializer_list<Index> positions, Index axis = 0) {
  return split(x, std::span(positions.begin(), positions.size()), axis);
}
/// Undoes `stack`.
std::vector<Tensor> unstack(const Tensor& x, Index axis = 0);

/// The two axes give way to a last one along the diagonal. A positive `offset` is above the main one.
Tensor diagonal(const Tensor& x, Index offset = 0, Index axis1 = 0, Index axis2 = 1);

/// A row-major copy, which holds on to nothing else.
Tensor contiguous(const Tensor& x);

Tensor concatenate(std::span<const Tensor> parts, Index axis = 0);
inline Tensor concatenate(std::initializer_list<Tensor> parts, Index axis = 0) {
  return concatenate(std::span(parts.begin(), parts.size()), axis);
}

/// Joins along a new axis.
Tensor stack(std::span<const Tensor> parts, Index axis = 0);
inline Tensor stack(std::initializer_list<Tensor> parts, Index axis = 0) {
  return stack(std::span(parts.begin(), parts.size()), axis);
}

/// Moves elements `shift` places on, and around the end. With no axis, in row-major order.
Tensor roll(const Tensor& x, Index shift, std::optional<Index> axis = {});
/// Repeats the whole: [p, q] to [p, q, p, q]. `counts` lines up with the last axes.
Tensor tile(const Tensor& x, const Shape& counts);
/// Repeats each element: [p, q] to [p, p, q, q]. With no axis, `x` is flattened first.
Tensor repeat(const Tensor& x, Index count, std::optional<Index> axis = {});
/// With a count for each position along the axis.
Tensor repeat(const Tensor& x, std::span<const Index> counts, std::optional<Index> axis = {});

struct PadWidth {
  Index before = 0, after = 0;
};
enum class PadMode : std::uint8_t { constant, reflect, edge, wrap };
struct PadOptions {
  PadMode mode = PadMode::constant;
  double value = 0;
};
/// Takes a width for each axis, or one for all: `pad(x, {{0, 0}, {1, 2}})`.
Tensor pad(const Tensor& x, std::span<const PadWidth> widths, const PadOptions& options = {});
inline Tensor pad(const Tensor& x, std::initializer_list<PadWidth> widths, const PadOptions& options = {}) {
  return pad(x, std::span(widths.begin(), widths.size()), options);
}

/// Zeroes what is above, or below, diagonal `offset` of the last two axes.
Tensor tril(const Tensor& x, Index offset = 0);
Tensor triu(const Tensor& x, Index offset = 0);

}  // namespace xg
