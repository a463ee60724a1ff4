#pragma once
#include <functional>

#include "xgrad/optimizers.hpp"

namespace xg {

/// From the number of steps taken to the factor for the learning rates. Both are float64 tensors, so that
/// a compiled or traced step can move along it.
using RateCurve = std::function<Tensor(const Tensor& steps)>;

/// Multiplies by `gamma` after every `period` steps.
RateCurve step_decay(Index period, double gamma = 0.1);
/// From 1 to `end` over `steps`, along half a cosine or a straight line. It then stays there.
RateCurve cosine_decay(Index steps, double end = 0);
RateCurve linear_decay(Index steps, double end = 0);
/// Rises in a straight line from 1 / `steps` to 1, and then follows `then` from its start, or stays at 1.
RateCurve warm_up(Index steps, RateCurve then = {});

/// Sets each learning rate of an optimizer to the one that it has now, times a RateCurve.
class Schedule {
 public:
  /// Sets the rates for the first step.
  Schedule(const Optimizer& optimizer, RateCurve curve);

  /// Counts a step, and sets the rates for the next. Call it after the optimizer's, or once an epoch.
  void step() const;
  Index steps_taken() const { return steps_.value().item<Index>(); }

  /// "step", and "initial_rate.0" for each group. The current rates are in the optimizer's state.
  State state() const;

 private:
  void set_rates(const Tensor& steps) const;

  RateCurve curve_;
  std::vector<Variable> rates_, initial_rates_;
  Variable steps_;
};

struct PlateauOptions {
  double factor = 0.1;
  Index patience = 10;      ///< How many steps in a row may fail to improve before the rates fall.
  double threshold = 1e-4;  ///< The share of the best score by which a better one must differ.
  Index cooldown = 0;       ///< Steps after a fall that do not count.
  double min_rate = 0;
  bool maximize = false;  ///< For a score such as accuracy.
};

/// Lowers an optimizer's learning rates when a score stops improving: PyTorch's ReduceLROnPlateau.
class Plateau {
 public:
  explicit Plateau(const Optimizer& optimizer, const PlateauOptions& options = {});

  void step(const Tensor& score) const;
  void step(double score) const { step(scalar(score)); }

  State state() const { return {{"best", best_}, {"bad_steps", bad_steps_}, {"cooldown", cooldown_}}; }

 private:
  PlateauOptions options_;
  std::vector<Variable> rates_;
  Variable best_;  // The lowest so far, of scores that are negated to maximise them.
  Variable bad_steps_, cooldown_;
};

}  // namespace xg
