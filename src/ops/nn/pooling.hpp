#pragma once
#include "kernels/cpu/nn/pool.hpp"
#include "ops/nn/geometry.hpp"

namespace xg::ops {

/// Any pool but the maximum, of a floating-point `x` (batch, channels, spatial...).
Tensor weighted_pool(const kernels::Pool& pool, const Tensor& x);

}  // namespace xg::ops
