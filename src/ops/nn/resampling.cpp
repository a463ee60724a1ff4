// The pools that are given the size of their result.
#include <cmath>

#include "ops/nn/pooling.hpp"
#include "xgrad/pooling.hpp"

namespace xg {

using namespace ops;
using kernels::Pooling;

namespace {

Tensor resample(std::string_view op, const Tensor& x, const Shape& size, Pooling kind,
                double scale_factor = 0) {
  kernels::Pool pool{{}, kind, scale_factor};
  for (Index i = 0; i < size.size(); ++i) {
    kernels::WindowAxis& axis = pool.window[3 - size.size() + i];
    axis = {.input = x.size(2 + i), .output = size[i]};
    if (axis.input == 0) fail(op, "the input has shape ", x.shape(), ", and so no cell to take a value from");
    detail::check_shape(op, {axis.input, axis.output}, DType::i64);
  }
  detail::check_shape(op, x.shape().sub(0, 2).joined(size), DType::f64);
  return weighted_pool(pool, as_float(op, x));
}

Tensor adaptive_avg_pool(std::string_view op, Index dimensions, const Tensor& x, const PerAxis& given,
                         DataLayout layout) {
  const Tensor input = channels_first(op, x, dimensions, layout);
  const Shape size = per_axis(op, "size", given, dimensions, 1);
  if (size == Shape::filled(dimensions, 1) && input.size() > 0)
    return in_layout(mean(input, Shape{2, 3, 4}.sub(0, dimensions), {.keepdims = true}), layout);
  return in_layout(resample(op, input, size, Pooling::adaptive_average), layout);
}

Shape scaled_size(std::string_view op, const Shape& cells, double factor) {
  Shape size;
  for (const Index length : cells) {
    const double scaled = std::floor(static_cast<double>(length) * factor);
    if (!(scaled >= 1 && scaled <= 0x1p30))
      fail(op, "a scale factor of ", factor, " turns ", length, " cells into ", scaled,
           "; there must be 1 to 2^30");
    size.push_back(static_cast<Index>(scaled));
  }
  return size;
}

}  // namespace

Tensor adaptive_avg_pool1d(const Tensor& x, const PerAxis& size, const AdaptivePoolOptions& options) {
  return adaptive_avg_pool("adaptive_avg_pool1d", 1, x, size, options.data_layout);
}

Tensor adaptive_avg_pool2d(const Tensor& x, const PerAxis& size, const AdaptivePoolOptions& options) {
  return adaptive_avg_pool("adaptive_avg_pool2d", 2, x, size, options.data_layout);
}

Tensor adaptive_avg_pool3d(const Tensor& x, const PerAxis& size, const AdaptivePoolOptions& options) {
  return adaptive_avg_pool("adaptive_avg_pool3d", 3, x, size, options.data_layout);
}

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  constexpr std::string_view op = "interpolate";
  const Index dimensions = x.rank() - 2;
  if (dimensions < 1 || dimensions > 3)
    fail(op, "the input has shape ", x.shape(), "; it needs batch, channels and 1 to 3 spatial axes");
  if (options.size.has_value() == options.scale_factor.has_value())
    fail(op, "give either a size or a scale factor");
  Pooling kind = options.mode == Interpolation::nearest ? Pooling::nearest : Pooling::nearest_exact;
  if (options.mode == Interpolation::linear) {
    kind = options.align_corners ? Pooling::linear_between_corners : Pooling::linear;
  } else if (options.align_corners) {
    fail(op, "align_corners applies only to the linear mode");
  }
  const Tensor input = channels_first(op, x, dimensions, options.data_layout);
  const Shape size = options.size ? per_axis(op, "size", *options.size, dimensions, 1)
                                  : scaled_size(op, input.shape().sub(2, x.rank()), *options.scale_factor);
  return in_layout(resample(op, input, size, kind, options.scale_factor.value_or(0)), options.data_layout);
}

}  // namespace xg
