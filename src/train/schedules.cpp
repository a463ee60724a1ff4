#include "xgrad/schedules.hpp"

#include <numbers>

#include "train/settings.hpp"
#include "xgrad/pointwise.hpp"
#include "xgrad/shaping.hpp"

namespace xg {

using train::checked;
using train::require_positive;

namespace {

/// From 1 to `end`, as `remaining` takes the share of the steps that is done from 1 to 0.
RateCurve decay(std::string_view op, Index steps, double end, Tensor (*remaining)(const Tensor& done)) {
  require_positive(op, "steps", steps);
  checked(op, "end", end);
  return [=](const Tensor& taken) { return end + (1 - end) * remaining(minimum(taken / steps, 1)); };
}

Tensor one_number(std::string_view op, std::string_view what, const Tensor& x) {
  if (x.size() != 1) fail(op, what, " has shape ", x.shape(), "; it must have one element");
  return cast(reshape(x, {}), DType::f64);
}

}  // namespace

RateCurve step_decay(Index period, double gamma) {
  require_positive("step_decay", "period", period);
  checked("step_decay", "gamma", gamma);
  return [=](const Tensor& taken) { return pow(gamma, floor_divide(taken, period)); };
}

RateCurve cosine_decay(Index steps, double end) {
  return decay("cosine_decay", steps, end,
               [](const Tensor& done) { return (1 + cos(std::numbers::pi * done)) / 2; });
}

RateCurve linear_decay(Index steps, double end) {
  return decay("linear_decay", steps, end, [](const Tensor& done) { return 1 - done; });
}

RateCurve warm_up(Index steps, RateCurve then) {
  require_positive("warm_up", "steps", steps);
  return [steps, then = std::move(then)](const Tensor& taken) {
    const Tensor ramp = minimum((taken + 1) / steps, 1);
    return then ? ramp * then(maximum(taken - steps, 0)) : ramp;
  };
}

Schedule::Schedule(const Optimizer& optimizer, RateCurve curve)
    : curve_(std::move(curve)), rates_(optimizer.learning_rates()), steps_(scalar(Index{0})) {
  if (!curve_) fail("Schedule", "the curve is empty");
  for (const Variable& rate : rates_) initial_rates_.push_back(rate.clone());
  set_rates(steps_);
}

void Schedule::step() const {
  const Tensor steps = steps_ + 1;
  set_rates(steps);
  steps_.assign(steps);
}

void Schedule::set_rates(const Tensor& steps) const {
  const Tensor factor = one_number("Schedule", "the curve's result", curve_(cast(steps, DType::f64)));
  for (std::size_t i = 0; i < rates_.size(); ++i) rates_[i].assign(initial_rates_[i] * factor);
}

State Schedule::state() const {
  State all("step", steps_);
  for (std::size_t i = 0; i < rates_.size(); ++i)
    all.add({"initial_rate." + std::to_string(i), initial_rates_[i]});
  return all;
}

Plateau::Plateau(const Optimizer& optimizer, const PlateauOptions& options)
    : options_(options),
      rates_(optimizer.learning_rates()),
      best_(scalar(std::numeric_limits<double>::max())),
      bad_steps_(scalar(Index{0})),
      cooldown_(scalar(Index{0})) {
  checked("Plateau", "factor", options.factor, 1);
  checked("Plateau", "threshold", options.threshold, 1);
  checked("Plateau", "min_rate", options.min_rate);
  checked("Plateau", "patience", static_cast<double>(options.patience));
  checked("Plateau", "cooldown", static_cast<double>(options.cooldown));
}

void Plateau::step(const Tensor& score) const {
  const Tensor cost = one_number("Plateau", "the score", score) * (options_.maximize ? -1 : 1);
  const Tensor improved = cost < best_ - options_.threshold * abs(best_);
  const Tensor bad_steps = where(logical_or(improved, cooldown_ > 0), 0, bad_steps_ + 1);
  const Tensor falls = bad_steps > options_.patience;
  best_.assign(where(improved, cost, best_));
  bad_steps_.assign(where(falls, 0, bad_steps));
  cooldown_.assign(where(falls, options_.cooldown, maximum(cooldown_ - 1, 0)));
  constexpr double least_fall = 1e-8;  // As in PyTorch.
  for (const Variable& rate : rates_) {
    const Tensor lowered = maximum(rate * options_.factor, options_.min_rate);
    rate.assign(where(logical_and(falls, rate - lowered > least_fall), lowered, rate));
  }
}

}  // namespace xg
