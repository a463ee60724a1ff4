#pragma once
#include "ops/common.hpp"
#include "xgrad/losses.hpp"

namespace xg::ops {

Tensor reduce_losses(const Tensor& losses, Reduction reduction);

}  // namespace xg::ops
