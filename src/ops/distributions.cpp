// Distributions as functions of uniform, normal and gamma draws.
#include <cmath>

#include "ops/random.hpp"
#include "ops/require.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/index.hpp"

namespace xg {

using namespace ops;
using kernels::Distribution;

namespace {

/// A call of a distribution, whose shape and dtype take in those of its parameters.
struct Request {
  Request(std::string_view name, const Shape& given_shape, DType given_dtype, const Operand& first,
          const Operand& second = 0)
      : op(name), shape(given_shape), dtype(std::max(given_dtype, common_dtype(op, first, second))) {
    if (!is_differentiable(given_dtype)) fail(op, "it makes float32 or float64, not ", given_dtype);
    detail::check_shape(op, shape, dtype);
    for (const Tensor* parameter : {first.tensor(), second.tensor()}) {
      if (parameter != nullptr) shape = broadcast_shapes(op, shape, parameter->shape());
    }
  }

  Tensor parameter(const Operand& given) const { return as_dtype(op, given, dtype); }
  Tensor spread(const Operand& given) const {
    const Tensor x = parameter(given);
    return require(op, x, x >= 0, "scales and deviations must not be negative");
  }
  Tensor standard(Distribution distribution, const Generator& generator) const {
    return draw(op, distribution, shape, dtype, generator);
  }

  std::string_view op;
  Shape shape;
  DType dtype;
};

Tensor normal_draw(const Request& request, const Operand& mean, const Operand& deviation,
                   const Generator& generator) {
  const Tensor spread = request.spread(deviation);
  return mean + (spread * request.standard(Distribution::normal, generator));
}

/// How a gamma variate `x` moves with its concentration `a` while its quantile stays. With t = x e^s, that is
/// x times the integral of (log t - digamma(a)) exp(a s - x (e^s - 1)) from s = 0 to either infinity.
/// The side on which the integrand falls is summed by the double-exponential rule. As that takes only
/// public ops, it has derivatives of every order.
Tensor gamma_slope(const Tensor& concentration, const Tensor& variate) {
  constexpr double step = 0.125;
  const Tensor a = expand_dims(as_dtype(concentration, DType::f64), -1);
  const Tensor x = expand_dims(as_dtype(variate, DType::f64), -1);
  const Tensor t = arange(-3.25, 13, step, DType::f64);
  const Tensor width = stop_gradient(where(x < a + 1, -1, 1) / (abs(x - a) + sqrt(x)));
  const Tensor s = width * exp(t - exp(-t));
  const Tensor density = exp((a * s) - (x * expm1(minimum(s, 50))));
  return sum(x * (log(x) + s - digamma(a)) * density * (s * (step * (1 + exp(-t)))), -1);
}

/// Takes random bits.
class Shuffle : public Op {
 public:
  Shuffle() : Op(constant_traits) {}
  std::string_view name() const override { return "permutation"; }
  void compute(ComputeContext& ctx) const override {
    kernels::shuffle_positions(ctx.input_array(0), ctx.output_array(0));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
};

/// Takes concentrations and keys.
class Gamma : public Op {
 public:
  Gamma() : Op({.form = Form::pointwise, .pure = true}) {}
  std::string_view name() const override { return "gamma"; }
  void compute(ComputeContext& ctx) const override {
    kernels::fill_gamma(ctx.input_array(0), ctx.input_array(1), ctx.output_array(0));
  }
  void grad(GradientContext& ctx) const override {
    const Tensor& g = ctx.output_grad(0);
    ctx.set_input_grad(0, chain(g, as_dtype(gamma_slope(ctx.input(0), ctx.output(0)), g.dtype())));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
};

}  // namespace

Tensor uniform(const Operand& low, const Operand& high, const Shape& shape, DType dtype,
               const Generator& generator) {
  const Request request("uniform", shape, dtype, low, high);
  const Tensor width = request.parameter(high) - low;
  const Tensor checked = require(request.op, width, width >= 0, "values of high - low must not be negative");
  return low + (checked * request.standard(Distribution::uniform, generator));
}

Tensor normal(const Operand& mean, const Operand& deviation, const Shape& shape, DType dtype,
              const Generator& generator) {
  return normal_draw({"normal", shape, dtype, mean, deviation}, mean, deviation, generator);
}

Tensor lognormal(const Operand& mean, const Operand& deviation, const Shape& shape, DType dtype,
                 const Generator& generator) {
  return exp(normal_draw({"lognormal", shape, dtype, mean, deviation}, mean, deviation, generator));
}

Tensor exponential(const Operand& scale, const Shape& shape, DType dtype, const Generator& generator) {
  const Request request("exponential", shape, dtype, scale);
  const Tensor negated = -request.spread(scale);
  return negated * log1p(-request.standard(Distribution::uniform, generator));
}

Tensor gamma(const Operand& concentration, const Operand& scale, const Shape& shape, DType dtype,
             const Generator& generator) {
  const Request request("gamma", shape, dtype, concentration, scale);
  const Tensor given = request.parameter(concentration);
  const Tensor a =
      require(request.op, given, (given > 0) * isfinite(given), "concentrations must be positive and finite");
  const Tensor spread = request.spread(scale);
  return spread * call(the_op<Gamma>(), broadcast_to(a, request.shape), next_key(generator));
}

Tensor bernoulli(const Operand& probability, const Shape& shape, DType dtype, const Generator& generator) {
  // In float32 no event could be rarer than 1 in 2^24.
  const Request request("bernoulli", shape, DType::f64, probability);
  const Tensor given = request.parameter(probability);
  const Tensor p =
      require(request.op, given, (given >= 0) * (given <= 1), "probabilities must be from 0 to 1");
  return as_dtype(request.standard(Distribution::uniform, generator) < p, dtype);
}

Tensor randint(Index low, Index high, const Shape& shape, DType dtype, const Generator& generator) {
  constexpr std::string_view op = "randint";
  Index count = 0;
  if (low >= high) fail(op, "there are no integers from ", low, " up to ", high, "; high must be above low");
  if (__builtin_sub_overflow(high, low, &count))
    fail(op, "the range from ", low, " to ", high, " is wider than int64 holds");
  for (const Index end : {low, high - 1}) as_dtype(op, end, dtype);
  return as_dtype(low + remainder(draw(op, Distribution::bits, shape, DType::i64, generator), count), dtype);
}

Tensor permutation(Index count, const Generator& generator) {
  return call(the_op<Shuffle>(), draw("permutation", Distribution::bits, {count}, DType::i64, generator));
}

Tensor permutation(const Tensor& x, const Generator& generator) {
  return take(x, permutation(x.shape()[axis_of("permutation", 0, x)], generator), 0);
}

Tensor categorical(const Tensor& logits, const Shape& samples, const Generator& generator) {
  constexpr std::string_view op = "categorical";
  if (logits.rank() == 0 || logits.size(-1) == 0)
    fail(op, "logits of shape ", logits.shape(), " have no classes along a last axis");
  const Tensor x = as_float(op, stop_gradient(logits));
  const Tensor top = max(x, -1, {.keepdims = true});
  const Tensor shift = require(op, top, isfinite(top), "the largest logit of each row must be finite");
  const Tensor totals = cumsum(as_dtype(exp(x - shift), DType::f64), -1);
  const Tensor fraction = draw(op, Distribution::uniform, samples.joined(top.shape()), DType::f64, generator);
  return sum(totals <= fraction * slice(totals, -1, -1, {}), -1);
}

}  // namespace xg
