#include "compile/gpu/choice.hpp"

#include <algorithm>

#include "compile/patterns.hpp"
#include "graph/placement.hpp"
#include "ops/matmul.hpp"
#include "ops/nn/conv.hpp"
#include "ops/settings.hpp"

namespace xg::compiler::gpu {

Index multiply_adds(const Op& op, detail::Arrays inputs, detail::Arrays outputs) {
  const auto times = [](Index a, Index b) {
    return static_cast<Index>(std::min(static_cast<double>(a) * static_cast<double>(b), 0x1p48));
  };
  if (const auto* matmul = dynamic_cast<const ops::MatMul*>(&op))
    return times(outputs[0]->size, matmul->left(*inputs[0]).shape.back());
  if (const auto* conv = ops::settings_of<ops::ConvSettings>(op)) {
    const auto of = [&](ops::ConvSettings::Role role) {
      return role == conv->result ? outputs[0] : inputs[role < conv->result ? role : role - 1];
    };
    const Shape& filters = of(ops::ConvSettings::w)->shape;
    return times(of(ops::ConvSettings::y)->size, filters.sub(1, filters.size()).product());
  }
  const std::string_view name = op.traits().pure && is_built_in(op) ? op.name() : "";
  if (name.starts_with("attention"))
    return times(2 * inputs[0]->size, inputs[1]->shape[inputs[1]->rank() - 2]);
  if (name.starts_with("lstm") || name.starts_with("gru"))
    return times(inputs[0]->shape.sub(0, 2).product(), inputs[1]->size + inputs[2]->size);
  return 0;
}

bool needs_gpu(const Op& op) { return ops::settings_of<ops::CudnnDropout>(op) != nullptr; }

bool has_region(const Op& op) {
  return ops::settings_of<ops::EmbedSettings>(op) != nullptr || ops::settings_of<Region>(op) != nullptr;
}

bool belongs_on_gpu(const Program& program, bool must_stay) {
  if (!detail::calls_are_placed.load(std::memory_order_relaxed)) return false;
  // An element that an op writes takes a core about as long as this many multiply-adds.
  constexpr Index per_element = 16;
  // Each op may cost a launch, so a long program of small ones is quicker where it is.
  constexpr Index least_per_op = 1 << 15;
  Index work = 0;
  Index ops = 0;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.is_view) continue;
    if (needs_gpu(*instruction.op)) return true;
    const Layouts layouts(program, instruction);
    work += multiply_adds(*instruction.op, layouts.inputs(), layouts.outputs());
    if (instruction.op->traits().pure && is_built_in(*instruction.op))
      for_each_made(program, instruction, [&](Id root) { work += per_element * program.layout(root).size; });
    ++ops;
  }
  const Device device = must_stay ? Device::cpu : detail::chosen_device();
  return device == Device::cuda ||
         (device == Device::automatic && work >= std::max(least_work, ops * least_per_op) && has_gpu());
}

}  // namespace xg::compiler::gpu
