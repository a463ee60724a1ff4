#pragma once
#include "ops/common.hpp"

namespace xg::ops {

/// The axes that a reduction takes away.
struct Reduced {
  AxisSet axes;
  bool keepdims;
  bool operator==(const Reduced&) const = default;

  Shape shape_of(const Shape& input) const;
  /// How many elements go into each result.
  Index count(const Shape& input) const;
  /// A result, shaped to broadcast against the input.
  Tensor lined_up(const Tensor& result, const Shape& input) const;
  /// Along the input's slowest axis, if that is kept and is the result's slowest too.
  std::optional<Cut> cut(const ComputeContext& ctx) const;
  /// The same axes behind a batch axis.
  Reduced batched() const { return {axes << 1, keepdims}; }
};

/// Checks a reduction's arguments.
Reduced reduced(std::string_view op, const Tensor& x, const Axes& axes, const ReduceOptions& options);

}  // namespace xg::ops
