#include "ops/nn/geometry.hpp"

#include <algorithm>

#include "kernels/layout.hpp"

namespace xg::ops {
namespace {

using kernels::Window;
using kernels::WindowAxis;

/// Low enough that no product of two settings overflows.
constexpr Index largest_setting = Index{1} << 30;
constexpr std::array<std::string_view, 3> axis_names{"depth", "height", "width"};

Index extent_of(const WindowAxis& axis) { return ((axis.taps - 1) * axis.dilation) + 1; }

void check_range(std::string_view op, std::string_view setting, const Shape& values, Index lowest) {
  for (const Index value : values) {
    if (value < lowest || value > largest_setting)
      fail(op, "the ", setting, " is ", values, "; each must be from ", lowest, " to ", largest_setting);
  }
}

void check_count(std::string_view op, std::string_view setting, Index given, Index dimensions) {
  if (given != 0 && given != dimensions)
    fail(op, "the ", setting, " has ", given, " numbers, for ", dimensions, " spatial axes");
}

}  // namespace

Shape per_axis(std::string_view op, std::string_view setting, const PerAxis& values, Index dimensions,
               Index lowest) {
  check_count(op, setting, values.axes, dimensions);
  Shape list = Shape{values.z, values.y, values.x}.sub(3 - dimensions, 3);
  check_range(op, setting, list, lowest);
  return list;
}

WindowSettings::WindowSettings(std::string_view op, Index dimensions, const Shape& taps,
                               const PerAxis& stride, const PerAxis& dilation, const Padding& padding,
                               PaddingStyle style)
    : op_(op), dimensions_(dimensions), style_(style) {
  if (style > PaddingStyle::same_lower)
    fail(op, "there is no padding style number ", static_cast<int>(style));
  check_range(op, "window's size", taps, 1);
  const Shape strides = per_axis(op, "stride", stride, dimensions, 1);
  const Shape dilations = per_axis(op, "dilation", dilation, dimensions, 1);
  const Index unused = 3 - dimensions;
  Shape before = Shape::filled(3, 0);
  Shape after = before;
  if (style == PaddingStyle::given) {
    check_count(op, "padding", padding.axes, dimensions);
    before = {padding.front, padding.top, padding.left};
    after = {padding.back, padding.bottom, padding.right};
    check_range(op, "padding before each axis", before.sub(unused, 3), 0);
    check_range(op, "padding after each axis", after.sub(unused, 3), 0);
    for (Index i = 0; i < unused && padding.by_side; ++i) {
      if (before[i] != 0 || after[i] != 0)
        fail(op, "there is padding for the ", axis_names[i], ", but no such axis");
    }
  }
  for (Index i = 0; i < dimensions; ++i) {
    window_[unused + i] = {.taps = taps[i],
                           .stride = strides[i],
                           .dilation = dilations[i],
                           .pad_before = before[unused + i],
                           .pad_after = after[unused + i]};
  }
}

void WindowSettings::pad_evenly(WindowAxis& axis, Index total) const {
  if (style_ != PaddingStyle::same && style_ != PaddingStyle::same_lower) return;
  total = std::max<Index>(total, 0);
  axis.pad_before = style_ == PaddingStyle::same ? total / 2 : total - (total / 2);
  axis.pad_after = total - axis.pad_before;
}

Window WindowSettings::over(const Shape& input, bool ceil_mode) const {
  Window window = window_;
  for (Index i = 3 - dimensions_; i < 3; ++i) {
    WindowAxis& axis = window[i];
    axis.input = input[input.size() - 3 + i];
    pad_evenly(axis, ((kernels::ceil_div(axis.input, axis.stride) - 1) * axis.stride) + extent_of(axis) -
                         axis.input);
    const Index padded = axis.input + axis.pad_before + axis.pad_after;
    const Index slack = padded - extent_of(axis) + (ceil_mode ? axis.stride - 1 : 0);
    if (slack < 0) {
      fail(op_, "the window spans ", extent_of(axis), " cells in ", axis_names[i],
           ", but the input has only ", padded, " with its padding; pad more, or use a smaller window");
    }
    axis.output = (slack / axis.stride) + 1;
    // As in PyTorch, a last window that would start past the input is dropped.
    if (ceil_mode && (axis.output - 1) * axis.stride >= axis.input + axis.pad_before) --axis.output;
  }
  return window;
}

Window WindowSettings::producing(const Shape& output, const PerAxis& extra) const {
  const Shape extras = per_axis(op_, "output padding", extra, dimensions_, 0);
  Window window = window_;
  for (Index i = 3 - dimensions_; i < 3; ++i) {
    WindowAxis& axis = window[i];
    axis.output = output[output.size() - 3 + i];
    const Index added = extras[dimensions_ - 3 + i];
    if (added >= std::max(axis.stride, axis.dilation)) {
      fail(op_, "the output padding in ", axis_names[i], " is ", added,
           "; it must be less than the stride or the dilation");
    }
    detail::check_shape(op_, {axis.output, axis.stride}, DType::u8);
    const bool same = style_ == PaddingStyle::same || style_ == PaddingStyle::same_lower;
    if (same && added != 0)
      fail(op_, "padding style same fixes the output's size; leave the output padding at 0");
    pad_evenly(axis, extent_of(axis) - axis.stride);
    axis.input =
        same ? axis.output * axis.stride
             : ((axis.output - 1) * axis.stride) + extent_of(axis) - axis.pad_before - axis.pad_after + added;
    if (axis.input < 1 || axis.output < 1) {
      fail(op_, "an input of ", axis.output, " cells in ", axis_names[i], " gives ", axis.input,
           " after the padding is taken off; pad less");
    }
  }
  return window;
}

Tensor channels_first(std::string_view op, const Tensor& x, Index dimensions, DataLayout layout) {
  if (x.rank() != dimensions + 2) {
    fail(op, "the input has shape ", x.shape(), "; it needs ", dimensions + 2, " axes: batch, channels and ",
         dimensions, " spatial");
  }
  return layout == DataLayout::ndhwc ? moveaxis(x, -1, 1) : x;
}

Tensor in_layout(const Tensor& x, DataLayout layout) {
  return layout == DataLayout::ndhwc ? moveaxis(x, 1, -1) : x;
}

Shape spatial_shape(const Shape& leading, const Window& window, Index dimensions,
                    Index WindowAxis::* member) {
  Shape shape = leading;
  for (Index i = 3 - dimensions; i < 3; ++i) shape.push_back(window[i].*member);
  return shape;
}

Strides channels_last(const Shape& shape) {
  Shape order{0};
  for (Index axis = 2; axis < shape.size(); ++axis) order.push_back(axis);
  order.push_back(1);
  return kernels::strides_in_order(shape, order);
}

Array as_volume(const Array& array) {
  Array volume = array;
  while (volume.rank() < 5) {
    volume.strides.insert(2, volume.strides[2] * volume.shape[2]);
    volume.shape.insert(2, 1);
  }
  return volume;
}

}  // namespace xg::ops
