#pragma once
#include "xgrad/custom_gradient.hpp"

namespace xg::detail {

/// As GradientRule, and told which of the gradients are wanted.
using SelectiveRule = std::function<Leaves(const Leaves& cotangents, const Leaves& outputs,
                                           const Leaves& inputs, const std::vector<bool>& wanted)>;

/// `outputs` again, as a call whose gradients by `inputs` the rule gives. `name` outlives it.
Leaves with_rule(std::string_view name, Leaves outputs, const Leaves& inputs, SelectiveRule rule);

/// `stop_gradient` of each.
Leaves constants(Leaves values);

}  // namespace xg::detail
