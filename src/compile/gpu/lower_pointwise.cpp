// Formulas, and the ops that only move elements.
#include <algorithm>

#include "compile/gpu/lowering.hpp"
#include "kernels/cuda/modes.hpp"
#include "ops/pointwise_op.hpp"
#include "ops/slicing.hpp"

namespace xg::compiler::gpu {

void Lowering::copy(const Place& from, const Place& to, bool is_part) const {
  Kernel kernel(to.shape);
  kernel.store(to, kernel.load(from), is_part);
  planner.add(std::move(kernel));
}

Place Lowering::laid_out(const Place& x, const Strides& strides) const {
  const Array wanted(nullptr, x.dtype, x.shape, strides);
  if (kernels::same_strides(x, wanted)) return x.viewed(x.shape, strides);
  Place result = planner.scratch(wanted);
  copy(x, result);
  return result;
}

namespace {

/// cuDNN takes float32 operands that lie just as the result does.
std::optional<PointwiseMode> mode_for(const Lowering& call) {
  const std::optional<PointwiseMode> mode = mode_named(call.op.name());
  const Place& out = call.out[0];
  if (!mode || out.dtype != DType::f32 || out.size < pointwise_row_length || out.size > INT32_MAX)
    return std::nullopt;
  for (std::size_t i = 0; i < call.in.size(); ++i) {
    const bool fits = i < arity_of(*mode)
                          ? call.in[i].shape == out.shape && kernels::same_strides(call.in[i], out)
                          : call.is_one[i];
    if (!fits) return std::nullopt;
  }
  return mode;
}

Place part_of(const Place& x, const Shape& shape, const Region& region) {
  const auto [strides, offset] = ops::locate(x, region);
  return x.viewed(shape, strides, offset);
}

void embed(const Lowering& call, const ops::EmbedSettings& settings) {
  const Place& out = call.out[0];
  if (!settings.tiles) {
    Kernel zeros(out.shape);
    zeros.store(out, 0);
    call.planner.add(std::move(zeros));
  }
  for (std::size_t i = 0; i < call.in.size(); ++i) {
    const Place target = part_of(out, call.in[i].shape, settings.regions[i]);
    Kernel kernel(target.shape);
    const Symbol part = kernel.load(call.in[i]);
    kernel.store(target, settings.tiles || i == 0 ? part : kernel.load(target) + part, settings.tiles);
    call.planner.add(std::move(kernel));
  }
}

}  // namespace

bool lower_pointwise(const Lowering& call) {
  if (dynamic_cast<const ops::Pointwise*>(&call.op) == nullptr ||
      !has_formula(call.op.name(), call.in.back().dtype))
    return false;
  Kernel kernel(call.out[0].shape);
  std::vector<Symbol> operands(call.in.size());
  std::ranges::transform(call.in, operands.begin(),
                         [&](const Place& operand) { return kernel.load(operand); });
  kernel.store(call.out[0], formula(call.op.name(), operands));
  if (const std::optional<PointwiseMode> mode = mode_for(call)) {
    std::vector<Place> arrays(call.in.begin(), call.in.begin() + static_cast<Index>(arity_of(*mode)));
    arrays.push_back(call.out[0]);
    call.planner.add(std::move(kernel), *mode, std::move(arrays));
  } else {
    call.planner.add(std::move(kernel));
  }
  return true;
}

bool lower_copies(const Lowering& call) {
  const std::string_view name = call.op.name();
  if (name == "cast" || name == "contiguous" || name == "copy" || name == "recompute_from" ||
      name == "checkpoint" || name == "custom_gradient") {
    for (std::size_t i = 0; i < call.out.size(); ++i) call.copy(call.in[i], call.out[i]);
  } else if (name == "reshape") {
    call.copy(call.in[0], call.out[0].viewed(call.in[0].shape, kernels::row_major_strides(call.in[0].shape)));
  } else if (name == "assign") {
    call.copy(call.in[1], call.next[0]);
  } else if (const auto* parts = call.settings<ops::EmbedSettings>()) {
    embed(call, *parts);
  } else if (const auto* region = call.settings<Region>()) {
    call.copy(call.in[0], call.out[0]);
    call.copy(call.in[1], part_of(call.out[0], call.in[1].shape, *region));
  } else {
    return false;
  }
  return true;
}

}  // namespace xg::compiler::gpu
