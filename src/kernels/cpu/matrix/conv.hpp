// The three directions of a convolution, in float32 or float64. Axes are always in the order
//   x: (batch, channels, depth, height, width)
//   y: (batch, filters, depth, height, width)
//   w: (filters, channels / groups, depth, height, width).
// Operands may have any strides. A written x or y is dense with its channels last in memory, and a
// written w is row-major. Any size may be zero, except a window's. Padding is zeros that take part
// in the sums, so a weight that is not finite also gives NaN at the rim of y and of dx.
#pragma once
#include "kernels/window.hpp"
#include "xgrad/array.hpp"

namespace xg::kernels {

struct ConvGeometry {
  Window window;
  Index groups = 1;
  bool operator==(const ConvGeometry&) const = default;
};

/// `bias` is null or (filters).
void conv_forward(const ConvGeometry& geometry, const Array& x, const Array& w, const Array* bias,
                  const Array& y);
void conv_backward_data(const ConvGeometry& geometry, const Array& dy, const Array& w, const Array& dx);
void conv_backward_filter(const ConvGeometry& geometry, const Array& x, const Array& dy, const Array& dw);

}  // namespace xg::kernels
