#include "ops/update.hpp"

#include <cmath>

namespace xg::ops {

namespace {

/// 1 - decay^steps. Squaring is several times quicker than std::pow, which a small model would feel.
double bias_correction(double decay, Index steps) {
  double power = 1;
  for (; steps > 0 && decay > 0x1p-60; steps /= 2, decay *= decay) power *= steps % 2 != 0 ? decay : 1;
  return steps > 0 ? 1 : 1 - power;
}

/// What Adam multiplies its two moments' terms by at one step.
struct Corrections {
  double first_decay = 0, second_decay = 0;
  Index steps = 0;
  double first = 1, second = 1;
};

/// A model's parameters nearly always share their betas and their count, so the last answer is kept.
const Corrections& corrections(const kernels::UpdateRule& rule, Index steps) {
  static constinit thread_local Corrections last;
  if (last.steps != steps || last.first_decay != rule.first_decay || last.second_decay != rule.second_decay) {
    last = {rule.first_decay, rule.second_decay, steps, 1 / bias_correction(rule.first_decay, steps),
            1 / std::sqrt(bias_correction(rule.second_decay, steps))};
  }
  return last;
}

}  // namespace

std::string_view Update::name() const {
  constexpr std::array by_kind{"sgd", "sgd", "sgd", "adam", "adam", "adagrad", "rmsprop", "rmsprop"};
  return by_kind[static_cast<std::size_t>(settings.kind)];
}

void Update::infer(InferContext& ctx) const {
  for (Index i = 1; i < ctx.input_count(); i += 1 + written_per_parameter()) {
    const Array& gradient = ctx.input(i);
    const Array& parameter = ctx.input(i + 1);
    if (gradient.shape != parameter.shape || gradient.dtype != parameter.dtype) {
      fail(name(), "a parameter is ", parameter.dtype, ' ', parameter.shape, " but its gradient is ",
           gradient.dtype, ' ', gradient.shape, "; sum per-sample gradients over the batch first");
    }
  }
}

void Update::set_factors(kernels::UpdateRule& rule, double rate, Index taken) const {
  rule = settings;
  rule.rate = rate;
  rule.shrinkage *= rate;
  if (settings.kind == kernels::UpdateRule::Kind::adagrad) {
    rule.rate /= 1 + (static_cast<double>(taken) * settings.rate_decay);
  } else if (settings.counts_steps()) {
    const Corrections& now = corrections(settings, taken + 1);
    rule.rate *= now.first;
    rule.second_scale = now.second;
  }
}

Update::Step Update::begin(const ComputeContext& ctx, Index gradient) const {
  Step step;
  begin(
      step, *ctx.input_array(0).as<double>(), [&](Index k) { return ctx.input_array(gradient + 1 + k).data; },
      [&](Index k) { return ctx.input_mut_array(gradient + 1 + k).data; });
  return step;
}

void Update::compute(ComputeContext& ctx) const {
  for (Index i = 1; i < ctx.input_count(); i += 1 + written_per_parameter()) {
    const auto [rule, state] = begin(ctx, i);
    kernels::update(rule, state, ctx.input_array(i));
  }
}

}  // namespace xg::ops
