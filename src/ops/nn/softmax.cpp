#include "kernels/cpu/nn/softmax.hpp"

#include <algorithm>

#include "ops/cuts.hpp"
#include "ops/nn/softmax.hpp"
#include "xgrad/activations.hpp"

namespace xg {
namespace ops {
namespace {

Tensor sum_of_rows(const Tensor& x) { return sum(x, -1, {.keepdims = true}); }

std::optional<Cut> between_rows(const ComputeContext& ctx) {
  return ctx.input_array(0).rank() > 1 ? cut_first_axes(ctx) : std::nullopt;
}

constexpr OpTraits backward_traits{.reads = Reads::inputs, .pure = true};

/// Takes the gradient and then the result. The setting says whether the result is a logarithm.
class SoftmaxBackward : public OpWith<bool, backward_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return settings ? "log_softmax_backward" : "softmax_backward"; }
  void compute(ComputeContext& ctx) const override {
    kernels::softmax_backward(ctx.input_array(0), ctx.input_array(1), ctx.output_array(0), settings);
  }
  void grad(GradientContext& ctx) const override {
    const Tensor& g = ctx.input(0);
    const Tensor& y = ctx.input(1);
    const Tensor& h = ctx.output_grad(0);
    const Tensor weighted = h * (settings ? exp(y) : y);
    if (settings) {
      if (ctx.needs_grad(0)) ctx.set_input_grad(0, h - sum_of_rows(weighted));
      if (ctx.needs_grad(1)) ctx.set_input_grad(1, -weighted * sum_of_rows(g));
    } else {
      if (ctx.needs_grad(0)) ctx.set_input_grad(0, softmax_backward(h, y));
      if (ctx.needs_grad(1)) ctx.set_input_grad(1, h * (g - sum_of_rows(g * y)) - g * sum_of_rows(weighted));
    }
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
  std::optional<Cut> cut(const ComputeContext& ctx) const override { return between_rows(ctx); }
};

constexpr OpTraits forward_traits{.reads = Reads::outputs, .pure = true};

class Softmax : public OpWith<bool, forward_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return settings ? "log_softmax" : "softmax"; }
  void compute(ComputeContext& ctx) const override {
    kernels::softmax(ctx.input_array(0), ctx.output_array(0), settings);
  }
  void grad(GradientContext& ctx) const override {
    ctx.set_input_grad(0, call(make_op<SoftmaxBackward>(settings), ctx.output_grad(0), ctx.output(0)));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
  std::optional<Cut> cut(const ComputeContext& ctx) const override { return between_rows(ctx); }
};

Tensor softmax_along(std::string_view op, const Tensor& x, Index axis, bool logarithm) {
  const Index position = axis_among(op, axis, std::max<Index>(x.rank(), 1), x.shape());
  if (x.rank() == 0) return reshape(softmax_along(op, flatten(x), 0, logarithm), {});
  if (position != x.rank() - 1)
    return moveaxis(softmax_along(op, moveaxis(x, position, -1), -1, logarithm), -1, position);
  return call(make_op<Softmax>(logarithm), as_float(op, x));
}

}  // namespace

Tensor softmax_backward(const Tensor& g, const Tensor& y) {
  return call(make_op<SoftmaxBackward>(false), g, y);
}

}  // namespace ops

Tensor softmax(const Tensor& x, Index axis) { return ops::softmax_along("softmax", x, axis, false); }
Tensor log_softmax(const Tensor& x, Index axis) { return ops::softmax_along("log_softmax", x, axis, true); }

}  // namespace xg
