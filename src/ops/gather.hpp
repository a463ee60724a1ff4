#pragma once
#include "kernels/cpu/gather.hpp"
#include "ops/common.hpp"

namespace xg::ops {

using kernels::Combine;
using kernels::Lookup;

[[noreturn]] inline void fail_symbol(Index symbol, Index count) {
  fail("embedding", "index ", symbol, " is out of range for ", count, " symbols");
}

/// `take`, for int64 indices and an axis that is in range. Errors carry the lookup's name.
Tensor gather_slices(const Lookup& lookup, const Tensor& x, const Tensor& indices);

/// A copy of `x` with `values`, which have the shape of `gather_slices`' result, combined into it.
Tensor scatter_slices(const Lookup& lookup, Combine combine, const Tensor& x, const Tensor& indices,
                      const Tensor& values);

/// `values` in the dtype of `x` and broadcast to `shape`, ready to be written into it.
Tensor values_for(std::string_view op, const Tensor& x, const Operand& values, const Shape& shape);

}  // namespace xg::ops
