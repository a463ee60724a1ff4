// Pooling, resampling and their transposes, in float32 or float64. Axes are (batch, channels, depth,
// height, width). Operands may have any strides, and outputs are dense with their channels last in memory.
#pragma once
#include "kernels/window.hpp"
#include "xgrad/array.hpp"

namespace xg::kernels {

/// From `adaptive_average` on, only the input and output sizes of the window count.
enum class Pooling : std::uint8_t {
  maximum,
  average,
  average_with_padding,
  adaptive_average,
  nearest,
  nearest_exact,
  linear,
  linear_between_corners,
};

/// Lifts a quotient that should be whole back above the whole number.
inline constexpr double past_rounding = 1 + 0x1p-50;

struct Pool {
  Window window;
  Pooling kind;
  double scale_factor = 0;  ///< Output cells per input cell, or 0 to take that from the sizes.
  bool transposed = false;  ///< From the window's output back to its input.
  bool operator==(const Pool&) const = default;

  Pool transpose() const { return {window, kind, scale_factor, !transposed}; }

  /// `taps` is as wide an integer as the floats, and says which tap of each window won: the first
  /// maximum, or a NaN.
  void maximum(const Array& source, const Array& maxima, const Array& taps) const;
  /// Takes from each window the tap that `taps` names, or the transpose of that.
  void pick(const Array& source, const Array& taps, const Array& target) const;
  /// Every other kind, or its transpose.
  void weighted_sum(const Array& source, const Array& target) const;
};

}  // namespace xg::kernels
