#pragma once
#include "ops/pointwise_op.hpp"

namespace xg::ops {

/// `chain(gradient, 1 / divisor)`, with one rounding.
Tensor chain_divide(const Operand& gradient, const Operand& divisor);

}  // namespace xg::ops
