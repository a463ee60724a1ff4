#pragma once
#include <optional>

#include "xgrad/tensor.hpp"
#include "xgrad/window.hpp"

namespace xg {

struct PoolOptions {
  std::optional<PerAxis> stride{};  ///< By default, the window's size.
  PerAxis dilation = 1;
  Padding padding = 0;
  PaddingStyle padding_style = PaddingStyle::given;
  bool ceil_mode = false;         ///< Keeps a last window that hangs over the end.
  bool count_include_pad = true;  ///< Whether an average counts the padding in its window.
  DataLayout data_layout = DataLayout::ncdhw;
};

/// Padding never wins, and NaN always does. The first of equal maxima gets the gradient.
Tensor max_pool1d(const Tensor& x, const PerAxis& window, const PoolOptions& options = {});
Tensor max_pool2d(const Tensor& x, const PerAxis& window, const PoolOptions& options = {});
Tensor max_pool3d(const Tensor& x, const PerAxis& window, const PoolOptions& options = {});

Tensor avg_pool1d(const Tensor& x, const PerAxis& window, const PoolOptions& options = {});
Tensor avg_pool2d(const Tensor& x, const PerAxis& window, const PoolOptions& options = {});
Tensor avg_pool3d(const Tensor& x, const PerAxis& window, const PoolOptions& options = {});

struct AdaptivePoolOptions {
  DataLayout data_layout = DataLayout::ncdhw;
};

/// Averages over windows that cover the input and give a result of `size`.
Tensor adaptive_avg_pool1d(const Tensor& x, const PerAxis& size, const AdaptivePoolOptions& options = {});
Tensor adaptive_avg_pool2d(const Tensor& x, const PerAxis& size, const AdaptivePoolOptions& options = {});
Tensor adaptive_avg_pool3d(const Tensor& x, const PerAxis& size, const AdaptivePoolOptions& options = {});

enum class Interpolation : std::uint8_t {
  nearest,        ///< The cell in which the output cell starts.
  nearest_exact,  ///< The cell in which its centre lies.
  linear,         ///< Along each axis, so also bilinear and trilinear.
};

/// Give either `size` or `scale_factor`.
struct InterpolateOptions {
  std::optional<PerAxis> size{};
  std::optional<double> scale_factor{};  ///< For every axis. Sizes are rounded down.
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;  ///< For `linear`: the corner cells' centres coincide, not their outer edges.
  DataLayout data_layout = DataLayout::ncdhw;
};

/// Resamples the one, two or three spatial axes of `x`.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

}  // namespace xg
