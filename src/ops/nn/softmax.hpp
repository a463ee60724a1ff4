#pragma once
#include "ops/common.hpp"

namespace xg::ops {

/// The gradient of `x`, from the gradient `g` of `y = softmax(x)` along the last axis.
Tensor softmax_backward(const Tensor& g, const Tensor& y);

}  // namespace xg::ops
