// Reductions that need care for their range.
#include <cmath>
#include <limits>

#include "ops/arithmetic.hpp"
#include "ops/reductions.hpp"
#include "xgrad/creation.hpp"

namespace xg {

using namespace ops;

namespace {

class EuclideanNorm : public OpWith<Reduced, general_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "norm"; }
  void infer(InferContext& ctx) const override {
    ctx.add_output(settings.shape_of(ctx.input(0).shape), ctx.input(0).dtype);
  }
  void compute(ComputeContext& ctx) const override {
    kernels::euclidean_norm(ctx.input_array(0), settings.axes, ctx.output_array(0));
  }
  void grad(GradientContext& ctx) const override {
    const Tensor& x = ctx.input(0);
    const Tensor length = where(ctx.output(0) == 0, std::numeric_limits<double>::infinity(), ctx.output(0));
    ctx.set_input_grad(
        0, chain(settings.lined_up(ctx.output_grad(0), x.shape()), x / settings.lined_up(length, x.shape())));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {call(make_op<EuclideanNorm>(settings.batched()), ctx.input(0))};
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override { return settings.cut(ctx); }
};

/// Differences from the mean, and what their sum of squares is divided by.
struct Spread {
  Spread(std::string_view op, const Tensor& x, const Axes& axes, const VarianceOptions& options)
      : divisor(
            std::max(static_cast<double>(reduced(op, x, axes, {}).count(x.shape())) - options.ddof, 0.0)) {
    const Tensor values = as_float(op, x);
    differences = values - mean(values, axes, {.keepdims = true});
  }
  double divisor;
  Tensor differences;
};

}  // namespace

Tensor var(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  const Spread spread("var", x, axes, options);
  return sum(square(spread.differences), axes, {options.keepdims}) / spread.divisor;
}

Tensor std(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  const Spread spread("std", x, axes, options);
  return norm(spread.differences, axes, {.keepdims = options.keepdims}) / std::sqrt(spread.divisor);
}

Tensor norm(const Tensor& x, const Axes& axes, const NormOptions& options) {
  const double ord = options.ord;
  if (std::isnan(ord)) fail("norm", "ord is NaN; give a number or an infinity");
  const ReduceOptions as_asked{options.keepdims};
  const Reduced over = reduced("norm", x, axes, as_asked);
  const Tensor values = as_float("norm", x);
  if (ord == 2) return call(make_op<EuclideanNorm>(over), values);
  if (ord == 0) return cast(sum(values != 0, axes, as_asked), values.dtype());
  const Tensor sizes = abs(values);
  if (ord == 1 || (ord > 0 && x.size() == 0)) return sum(sizes, axes, as_asked);

  if (ord < 0 && over.count(x.shape()) == 0)
    fail("norm", "shape ", x.shape(),
         " has no elements along the reduced axes, so a negative ord has no value");
  const Tensor extreme = (ord > 0 ? max : min)(sizes, axes, as_asked);
  if (std::isinf(ord)) return extreme;
  // Powers of sizes relative to the extreme cannot overflow.
  const Tensor usual = (extreme > 0) * isfinite(extreme);
  const Tensor scale = where(usual, stop_gradient(extreme), 1);
  const Tensor total = sum(pow(sizes / over.lined_up(scale, x.shape()), ord), axes, as_asked);
  return where(usual, scale * pow(total, 1 / ord), extreme);
}

Tensor logsumexp(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const Reduced over = reduced("logsumexp", x, axes, options);
  const Tensor values = as_float("logsumexp", x);
  if (x.size() == 0) return log(sum(values, axes, options));
  const Tensor largest = max(stop_gradient(values), axes, options);
  const Tensor shift = where(isfinite(largest), largest, 0);
  return log(sum(exp(values - over.lined_up(shift, x.shape())), axes, options)) + shift;
}

}  // namespace xg
