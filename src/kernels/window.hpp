#pragma once
#include <array>

#include "xgrad/shape.hpp"

namespace xg::kernels {

/// How a convolution's or a pool's window moves along one axis. Tap `t` of output `o` reads input
/// `o * stride + t * dilation - pad_before`; positions outside the input are padding.
struct WindowAxis {
  Index input = 1, output = 1, taps = 1, stride = 1, dilation = 1, pad_before = 0, pad_after = 0;
  bool operator==(const WindowAxis&) const = default;
};

/// Depth, height and width. Fewer dimensions leave the first ones at their defaults.
using Window = std::array<WindowAxis, 3>;

}  // namespace xg::kernels
