// What the layers' constructors and calls share.
#pragma once
#include <algorithm>
#include <optional>

#include "xgrad/random.hpp"
#include "xgrad/scope.hpp"

namespace xg::nn {

/// The ops' way to leave an operand out is an empty handle.
inline Tensor value_of(const std::optional<Variable>& variable) {
  return variable ? variable->value() : Tensor();
}

inline Tensor uniform_within(double bound, const Shape& shape, DType dtype) {
  return (2 * rand(shape, dtype) - 1) * bound;
}

/// PyTorch's bound for a layer's first weight and bias: 1 / sqrt(fan-in).
double default_bound(const Shape& weight);

inline void require_positive(const Scope& scope, const Shape& weight) {
  if (weight.size() == 0 || std::ranges::min(weight) < 1) {
    fail("layer", "the weight of \"", scope.name(), "\" would have shape ", weight,
         "; sizes must be positive");
  }
}

inline void require_dropout_rate(const Scope& scope, double rate) {
  if (!(rate >= 0 && rate <= 1))
    fail("layer", '"', scope.name(), "\" has a dropout of ", rate, "; it is a probability, from 0 to 1");
}

}  // namespace xg::nn
