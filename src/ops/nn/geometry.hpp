// The geometry that convolutions, transposed convolutions and pools share. Inside, tensors are
// (batch, channels, spatial...) whatever the user's layout, and windows always have three axes.
#pragma once
#include "kernels/window.hpp"
#include "ops/common.hpp"
#include "xgrad/window.hpp"

namespace xg::ops {

/// A user's settings for a window in `dimensions` dimensions, checked.
class WindowSettings {
 public:
  WindowSettings(std::string_view op, Index dimensions, const Shape& taps, const PerAxis& stride,
                 const PerAxis& dilation, const Padding& padding, PaddingStyle style);

  /// The window as it moves over `input`, which is (batch, channels, spatial...).
  kernels::Window over(const Shape& input, bool ceil_mode = false) const;
  /// The window that has `output` as its output, with `extra` more cells of input than it needs.
  kernels::Window producing(const Shape& output, const PerAxis& extra) const;

 private:
  /// Shares out `total` cells between the two sides, if the style asks for that.
  void pad_evenly(kernels::WindowAxis& axis, Index total) const;

  std::string_view op_;
  Index dimensions_;
  PaddingStyle style_;
  kernels::Window window_;
};

/// One value for each of `dimensions` axes, each at least `lowest`.
Shape per_axis(std::string_view op, std::string_view setting, const PerAxis& values, Index dimensions,
               Index lowest);

/// Checks the rank of a user's tensor, and moves its channels to axis 1.
Tensor channels_first(std::string_view op, const Tensor& x, Index dimensions, DataLayout layout);
Tensor in_layout(const Tensor& x, DataLayout layout);

/// `leading` and then one member of each of the window's last `dimensions` axes.
Shape spatial_shape(const Shape& leading, const kernels::Window& window, Index dimensions,
                    Index kernels::WindowAxis::* member);

/// Dense strides with the channels last in memory, where the kernels are fastest.
Strides channels_last(const Shape& shape);
inline void add_channels_last_output(InferContext& ctx, const Shape& shape, DType dtype) {
  ctx.add_output(shape, dtype, channels_last(shape));
}

/// The same memory with five axes.
Array as_volume(const Array& array);

}  // namespace xg::ops
