// Rearrangements that are composed of views, slices and gathers.
#include <algorithm>

#include "ops/gather.hpp"
#include "ops/slicing.hpp"
#include "xgrad/creation.hpp"

namespace xg {

using namespace ops;

namespace {

Index modulo(Index a, Index b) { return ((a % b) + b) % b; }

/// Lays `counts[axis]` copies side by side along each axis: of the whole axis, or of each element.
Tensor multiplied(std::string_view op, const Tensor& x, const Shape& counts, bool each_element) {
  Shape before;
  Shape after;
  Shape result = x.shape();
  for (Index axis = 0; axis < x.rank(); ++axis) {
    if (counts[axis] < 0) fail(op, "the count ", counts[axis], " is negative");
    before.push_back(result[axis]);
    after.push_back(result[axis]);
    if (counts[axis] == 1) continue;
    const Index place = before.size() - (each_element ? 0 : 1);
    before.insert(place, 1);
    after.insert(place, counts[axis]);
    detail::check_shape(op, after, x.dtype());
    result[axis] *= counts[axis];
  }
  return reshape(broadcast_to(reshape(x, before), after), result);
}

/// The position that padding reads for one that may lie outside `length`.
Index source_of(PadMode mode, Index position, Index length) {
  if (mode == PadMode::edge || length == 1) return std::clamp<Index>(position, 0, length - 1);
  if (mode == PadMode::wrap) return modulo(position, length);
  const Index phase = modulo(position, 2 * (length - 1));
  return std::min(phase, (2 * (length - 1)) - phase);
}

Tensor pad_axis(const Tensor& x, Index axis, const PadWidth& width, PadMode mode) {
  const Index length = x.shape()[axis];
  if (length == 0)
    fail("pad", "axis ", axis, " of shape ", x.shape(), " is empty, so only a constant can pad it");
  const auto border = [&](Index first, Index count) {
    const Tensor sources = detail::uninitialized({count}, DType::i64);
    for (Index i = 0; i < count; ++i) sources.array().as<Index>()[i] = source_of(mode, first + i, length);
    return gather_slices({"pad", axis}, x, sources);
  };
  return concatenate({border(-width.before, width.before), x, border(length, width.after)}, axis);
}

/// Zeroes all but the elements whose column less their row is at most, or at least, `offset`.
Tensor triangle(std::string_view op, const Tensor& x, Index offset, bool lower) {
  if (x.rank() < 2) fail(op, "shape ", x.shape(), " is not a matrix; it needs at least two axes");
  common_dtype(op, x);
  offset = std::clamp(offset, -x.size(-2), x.size(-1));
  // Narrow integers compare several times faster.
  const DType dtype = x.size(-2) + x.size(-1) <= INT32_MAX ? DType::i32 : DType::i64;
  const Tensor edge = expand_dims(arange(offset, offset + x.size(-2), 1, dtype), 1);
  const Tensor column = arange(0, x.size(-1), 1, dtype);
  return where(lower ? column <= edge : column >= edge, x, false);
}

}  // namespace

Tensor squeeze(const Tensor& x, const Axes& axes) {
  const AxisSet chosen = axes_of("squeeze", axes, x);
  Shape shape;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    const Index length = x.shape()[axis];
    if (has_axis(chosen, axis) && length != 1 && axes.list())
      fail("squeeze", "axis ", axis, " of shape ", x.shape(), " has length ", length, ", not 1");
    if (!has_axis(chosen, axis) || length != 1) shape.push_back(length);
  }
  return reshape(x, shape);
}

Tensor flip(const Tensor& x, const Axes& axes) {
  const AxisSet chosen = axes_of("flip", axes, x);
  Region region = whole(x.rank());
  for (Index axis = 0; axis < x.rank(); ++axis) {
    if (!has_axis(chosen, axis) || x.shape()[axis] <= 1) continue;
    region.start[axis] = x.shape()[axis] - 1;
    region.step[axis] = -1;
  }
  return extract(x, x.shape(), region);
}

std::vector<Tensor> split(const Tensor& x, Index parts, Index axis) {
  const Index length = x.shape()[axis_of("split", axis, x)];
  if (parts < 1 || length % parts != 0 || parts > std::max<Index>(length, 1 << 16)) {
    fail("split", "axis ", axis, " of shape ", x.shape(), " does not divide into ", parts,
         " equal parts; give the positions to cut at instead");
  }
  std::vector<Tensor> results(parts);
  for (Index i = 0; i < parts; ++i) results[i] = slice(x, axis, length / parts * i, length / parts * (i + 1));
  return results;
}

std::vector<Tensor> split(const Tensor& x, std::span<const Index> positions, Index axis) {
  axis = axis_of("split", axis, x);
  std::vector<Tensor> results;
  results.reserve(positions.size() + 1);
  Index start = 0;
  for (const Index stop : positions) results.push_back(slice(x, axis, std::exchange(start, stop), stop));
  results.push_back(slice(x, axis, start, {}));
  return results;
}

std::vector<Tensor> unstack(const Tensor& x, Index axis) {
  axis = axis_of("unstack", axis, x);
  Shape row = x.shape();
  row.erase(axis);
  std::vector<Tensor> results(x.shape()[axis]);
  for (Index i = 0; i < x.shape()[axis]; ++i) results[i] = reshape(slice(x, axis, i, i + 1), row);
  return results;
}

Tensor diagonal(const Tensor& x, Index offset, Index axis1, Index axis2) {
  if (x.rank() < 2) fail("diagonal", "shape ", x.shape(), " is not a matrix; it needs at least two axes");
  const AxisSet pair = axes_of("diagonal", {axis1, axis2}, x);
  Shape order;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    if (!has_axis(pair, axis)) order.push_back(axis);
  }
  const Index rows = x.size(axis1);
  const Index columns = x.size(axis2);
  offset = std::clamp(offset, -rows, columns);
  const Index count = std::min(rows + std::min<Index>(offset, 0), columns - std::max<Index>(offset, 0));
  const Index first = offset >= 0 ? offset : -offset * columns;
  const Tensor flat = flatten(transpose(x, order.joined({axis1, axis2})), -2);
  return slice(flat, -1, first, first + (count * (columns + 1)), columns + 1);
}

Tensor roll(const Tensor& x, Index shift, std::optional<Index> axis) {
  if (!axis) return reshape(roll(flatten(x), shift, 0), x.shape());
  const Index length = x.shape()[axis_of("roll", *axis, x)];
  const Index cut = length == 0 ? 0 : length - modulo(shift, length);
  return concatenate({slice(x, *axis, cut, {}), slice(x, *axis, {}, cut)}, *axis);
}

Tensor tile(const Tensor& x, const Shape& counts) {
  const Index rank = std::max(x.rank(), counts.size());
  const auto lined_up = [&](const Shape& shape) {
    return Shape::filled(rank - shape.size(), 1).joined(shape);
  };
  return multiplied("tile", as_shape(x, lined_up(x.shape())), lined_up(counts), false);
}

Tensor repeat(const Tensor& x, Index count, std::optional<Index> axis) {
  if (!axis) return repeat(flatten(x), count, 0);
  Shape counts = Shape::filled(x.rank(), 1);
  counts[axis_of("repeat", *axis, x)] = count;
  return multiplied("repeat", x, counts, true);
}

Tensor repeat(const Tensor& x, std::span<const Index> counts, std::optional<Index> axis) {
  if (!axis) return repeat(flatten(x), counts, 0);
  const Lookup lookup{"repeat", axis_of("repeat", *axis, x)};
  if (std::ssize(counts) != x.shape()[lookup.axis])
    fail("repeat", counts.size(), " counts do not fit axis ", *axis, " of shape ", x.shape());
  Index total = 0;
  for (const Index count : counts) {
    if (count < 0) fail("repeat", "the count ", count, " is negative");
    if (__builtin_add_overflow(total, count, &total))
      fail("repeat", "the counts are too large: their sum overflows");
  }
  detail::check_shape("repeat", {total}, DType::i64);
  const Tensor sources = detail::uninitialized({total}, DType::i64);
  auto* next = sources.array().as<Index>();
  for (Index i = 0; i < std::ssize(counts); ++i) next = std::fill_n(next, counts[i], i);
  return gather_slices(lookup, x, sources);
}

Tensor pad(const Tensor& x, std::span<const PadWidth> widths, const PadOptions& options) {
  if (widths.size() != 1 && std::ssize(widths) != x.rank())
    fail("pad", widths.size(), " widths do not fit shape ", x.shape(),
         "; give one for each axis, or one for all");
  const auto width_of = [&](Index axis) { return widths[widths.size() == 1 ? 0 : axis]; };
  Shape shape = x.shape();
  Region inside = whole(x.rank());
  for (Index axis = 0; axis < x.rank(); ++axis) {
    const auto [before, after] = width_of(axis);
    if (before < 0 || after < 0)
      fail("pad", "the widths ", before, " and ", after, " include a negative one; slice instead");
    detail::check_shape("pad", {std::max(before, after)}, x.dtype());
    shape[axis] += before + after;
    inside.start[axis] = before;
  }
  detail::check_shape("pad", shape, x.dtype());
  if (options.mode == PadMode::constant || shape == x.shape())
    return paste(broadcast_to(as_dtype("pad", options.value, x.dtype()), shape), x, inside);
  Tensor padded = x;
  for (Index axis = x.rank(); axis-- > 0;) {
    if (shape[axis] != x.shape()[axis]) padded = pad_axis(padded, axis, width_of(axis), options.mode);
  }
  return padded;
}

Tensor tril(const Tensor& x, Index offset) { return triangle("tril", x, offset, true); }
Tensor triu(const Tensor& x, Index offset) { return triangle("triu", x, offset, false); }

}  // namespace xg
