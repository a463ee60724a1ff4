#include "graph/placement.hpp"
#include "ops/cudnn_dropout.hpp"
#include "ops/cuts.hpp"
#include "ops/random.hpp"

namespace xg {

using namespace ops;

namespace {

/// For one key this is linear, and its own transpose.
class Dropout : public OpWith<double, linear_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "dropout"; }
  void compute(ComputeContext& ctx) const override {
    const Array& keys = ctx.input_array(1);
    const Array& y = ctx.output_array(0);
    const Index start = keys.rank() > 0 || ctx.first_row() == 0 ? 0 : ctx.first_row() * y.strides[0];
    kernels::dropout(ctx.input_array(0), keys, settings, y, start);
  }
  void grad(GradientContext& ctx) const override {
    ctx.set_input_grad(0, call(make_op<Dropout>(settings), ctx.output_grad(0), ctx.input(1)));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    if (ctx.input_array(1).rank() > 0) return cut_first_axes(ctx);
    return cut_as_broadcast(ctx, 1);
  }
};

}  // namespace

OpHandle ops::make_dropout_op(double rate) { return make_op<Dropout>(rate); }

Tensor ops::dropout_by_key(const Tensor& x, double rate, const Tensor& key) {
  return call(make_dropout_op(rate), x, key);
}

Tensor dropout(const Tensor& x, double rate, Mode mode, const Generator& generator) {
  if (!(rate >= 0 && rate <= 1)) fail("dropout", "the rate is ", rate, "; it is a probability, from 0 to 1");
  if (!is_differentiable(x.dtype()))
    fail("dropout", "it takes float32 or float64, not ", x.dtype(), "; cast first");
  if (mode == Mode::eval || rate == 0) return identity(x);
  // The key is taken either way, so that later draws are the same on every device.
  const Tensor key = next_key(generator);
  try {
    const std::optional<Variable> states = suits_cudnn(x, rate) ? generator.cudnn_states() : std::nullopt;
    if (states) return cudnn_dropout(x, rate, *states);
  } catch (const kernels::cuda::DeviceError&) {
    if (detail::chosen_device() == Device::cuda) throw;
  }
  return dropout_by_key(x, rate, key);
}

}  // namespace xg
