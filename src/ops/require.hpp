#pragma once
#include "ops/common.hpp"

namespace xg::ops {

/// A copy of `x`, or when it is computed an Error that quotes an element where `holds` is false.
/// This is how a composed op checks values. The texts must outlive the op.
Tensor require(std::string_view op, const Tensor& x, const Tensor& holds, std::string_view demand);

}  // namespace xg::ops
