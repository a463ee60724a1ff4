// Kernels want dense outputs, so an output is only ever cut along its slowest axis in memory.
#pragma once
#include "xgrad/op.hpp"

namespace xg::ops {

/// The slowest axis in memory that is longer than one, or `Cut::whole`.
Index slowest_axis(const Array& array);

/// For an op with one output, against which its inputs broadcast. It gives nothing unless the axis to cut
/// is before `limit`, from where on the op mixes elements.
std::optional<Cut> cut_as_broadcast(const ComputeContext& ctx, Index limit = max_rank);

/// Every operand along its first axis, if they agree in its length.
std::optional<Cut> cut_first_axes(const ComputeContext& ctx);

}  // namespace xg::ops
