// An optimizer's step for one weight, generic as the formulas of formulas.hpp are.
#pragma once
#include <limits>

#include "kernels/cpu/update.hpp"

namespace xg::kernels {

template <class V>
struct UpdateFactors {
  V rate, weight_decay, kept_share, first_decay, first_gain, second_decay, second_gain, second_scale, epsilon,
      smallest_normal;
  bool decays, has_momentum;
};

/// `number` turns a double into a V.
auto update_factors(const UpdateRule& rule, DType dtype, const auto& number) {
  const double smallest =
      dtype == DType::f32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  return UpdateFactors<decltype(number(0.0))>{number(rule.rate),
                                              number(rule.weight_decay),
                                              number(1 - rule.shrinkage),
                                              number(rule.first_decay),
                                              number(rule.first_gain),
                                              number(rule.second_decay),
                                              number(1 - rule.second_decay),
                                              number(rule.second_scale),
                                              number(rule.epsilon),
                                              number(smallest),
                                              rule.weight_decay != 0,
                                              rule.first_decay != 0};
}

/// `old(k)` reads, and `write(k, value)` replaces, the weight and then each of its moments.
template <class V>
[[gnu::always_inline]] inline void update_element(UpdateRule::Kind kind, const UpdateFactors<V>& f,
                                                  const V& gradient, const auto& old, const auto& write) {
  using Kind = UpdateRule::Kind;
  const auto keep = [&](int k, const V& value) {
    write(k, value);
    return value;
  };
  // A moment or an unused weight that decays for ever would stick among the subnormals, which some
  // processors take a hundred times as long over.
  const auto flushed = [&](const V& x) { return select(abs(x) < f.smallest_normal, V(0), x); };
  const auto average = [&](int k, const V& decay, const V& added) {
    return keep(k, flushed(fma(decay, old(k), added)));
  };
  const V weight = old(0);
  const V g = f.decays ? fma(f.weight_decay, weight, gradient) : gradient;
  V direction = g;
  if (kind == Kind::momentum) {
    direction = average(1, f.first_decay, g);
  } else if (kind == Kind::nesterov) {
    direction = fma(f.first_decay, average(1, f.first_decay, g), g);
  } else if (kind == Kind::adam || kind == Kind::amsgrad) {
    const V first = average(1, f.first_decay, f.first_gain * g);
    V second = average(2, f.second_decay, f.second_gain * g * g);
    if (kind == Kind::amsgrad) second = keep(3, max(old(3), second));
    direction = first / fma(sqrt(second), f.second_scale, f.epsilon);
  } else if (kind == Kind::adagrad) {
    direction = g / (sqrt(keep(1, fma(g, g, old(1)))) + f.epsilon);
  } else if (kind != Kind::sgd) {
    const bool centered = kind == Kind::centered_rmsprop;
    V second = average(1, f.second_decay, f.second_gain * g * g);
    if (centered) {
      // Rounding can take a steady gradient's variance below zero.
      const V mean = average(2, f.second_decay, f.second_gain * g);
      second = max(fnma(mean, mean, second), V(0));
    }
    direction = g / (sqrt(second) + f.epsilon);
    if (f.has_momentum) direction = average(centered ? 3 : 2, f.first_decay, direction);
  }
  write(0, flushed(fnma(f.rate, direction, f.kept_share * weight)));
}

}  // namespace xg::kernels
