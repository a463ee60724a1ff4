#include "ops/cuts.hpp"

#include "kernels/layout.hpp"

namespace xg::ops {

Index slowest_axis(const Array& array) {
  for (const Index axis : kernels::memory_order(array.shape, array.strides)) {
    if (array.shape[axis] > 1) return axis;
  }
  return Cut::whole;
}

std::optional<Cut> cut_as_broadcast(const ComputeContext& ctx, Index limit) {
  const Array& out = ctx.output_array(0);
  const Index axis = slowest_axis(out);
  if (axis == Cut::whole || axis >= limit || out.size == 0) return std::nullopt;
  Cut cut{{}, {axis}};
  for (const Array* input : ctx.input_arrays()) {
    const Index own = axis - (out.rank() - input->rank());
    cut.inputs.push_back(own >= 0 && input->shape[own] > 1 ? own : Cut::whole);
  }
  return cut;
}

std::optional<Cut> cut_first_axes(const ComputeContext& ctx) {
  const Array& out = ctx.output_array(0);
  if (slowest_axis(out) != 0 || ctx.input_count() > max_rank) return std::nullopt;
  for (const Array* input : ctx.input_arrays()) {
    if (input->rank() == 0 || input->shape[0] != out.shape[0]) return std::nullopt;
  }
  return Cut{Shape::filled(ctx.input_count(), 0), Shape::filled(ctx.output_count(), 0)};
}

}  // namespace xg::ops
