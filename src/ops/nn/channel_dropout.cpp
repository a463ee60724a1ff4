#include "xgrad/channel_dropout.hpp"

#include "ops/nn/geometry.hpp"

namespace xg {

using namespace ops;

namespace {

Tensor drop_channels(std::string_view op, Index dimensions, const Tensor& x, double rate, Mode mode,
                     const ChannelDropoutOptions& options) {
  if (!(rate >= 0 && rate <= 1)) fail(op, "the rate is ", rate, "; it is a probability, from 0 to 1");
  const Tensor input = channels_first(op, x, dimensions, options.data_layout);
  if (mode == Mode::eval || rate == 0 || !is_differentiable(x.dtype())) return dropout(x, rate, mode);
  const Shape channels = input.shape().sub(0, 2).joined(Shape::filled(dimensions, 1));
  const Tensor factors =
      dropout(broadcast_to(as_dtype(op, 1, x.dtype()), channels), rate, mode, options.generator);
  return in_layout(chain(factors, input), options.data_layout);
}

}  // namespace

Tensor dropout1d(const Tensor& x, double rate, Mode mode, const ChannelDropoutOptions& options) {
  return drop_channels("dropout1d", 1, x, rate, mode, options);
}

Tensor dropout2d(const Tensor& x, double rate, Mode mode, const ChannelDropoutOptions& options) {
  return drop_channels("dropout2d", 2, x, rate, mode, options);
}

Tensor dropout3d(const Tensor& x, double rate, Mode mode, const ChannelDropoutOptions& options) {
  return drop_channels("dropout3d", 3, x, rate, mode, options);
}

}  // namespace xg
