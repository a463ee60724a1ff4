#pragma once
#include <limits>
#include <unordered_set>
#include <vector>

#include "xgrad/variable.hpp"

namespace xg::train {

/// `value`, which is at least 0 and less than `limit`.
inline double checked(std::string_view op, std::string_view setting, double value,
                      double limit = std::numeric_limits<double>::infinity()) {
  if (!(value >= 0 && value < limit))
    fail(op, setting, " is ", value, "; it must be at least 0 and less than ", limit);
  return value;
}

inline void require_positive(std::string_view op, std::string_view setting, Index value) {
  if (value < 1) fail(op, setting, " is ", value, "; it must be at least 1");
}

/// Each of some parameters once. There is at least one, and they are floats.
inline std::vector<Variable> trainable(std::string_view op, const std::vector<Variable>& parameters) {
  if (parameters.empty()) fail(op, "the list of parameters is empty");
  std::vector<Variable> distinct;
  std::unordered_set<std::uint64_t> seen;
  for (const Variable& parameter : parameters) {
    if (!is_differentiable(parameter.dtype())) {
      fail(op, "a parameter of shape ", parameter.shape(), " is ", parameter.dtype(),
           "; it must be float32 or float64");
    }
    if (seen.insert(parameter.id()).second) distinct.push_back(parameter);
  }
  return distinct;
}

}  // namespace xg::train
