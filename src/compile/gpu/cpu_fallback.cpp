#include "compile/gpu/cpu_fallback.hpp"

#include <map>

#include "compile/passes.hpp"
#include "compile/patterns.hpp"
#include "graph/residence.hpp"
#include "ops/random.hpp"
#include "ops/settings.hpp"

namespace xg::compiler::gpu {
namespace {

/// Replaces each of cuDNN's dropout masks with the mask of the key that was taken just before it.
void replace_cudnn_dropout(Program& program, const std::string& reason) {
  std::map<Id, Id> keys_by_mask;
  Id key = none;
  std::vector<Instruction> rewritten;
  for (Instruction& instruction : program.instructions) {
    if (calls(instruction, "next_key")) key = instruction.outputs[0];
    const auto* dropout = ops::settings_of<ops::CudnnDropout>(*instruction.op);
    if (dropout == nullptr) {
      rewritten.push_back(std::move(instruction));
      continue;
    }
    const Id mask = program.root_of(dropout->draws ? instruction.outputs[1] : instruction.inputs[1]);
    if (dropout->draws && program.values[mask].home == Home::arena) {
      keys_by_mask[mask] = key;
      const Id states = instruction.inputs[1];
      rewritten.push_back({.op = copy_op(), .inputs = {states}, .outputs = {instruction.written[1]}});
    }
    if (!keys_by_mask.contains(mask))
      fail("dropout", "a mask of cuDNN's outlives this call and needs the GPU, which failed: ", reason);
    rewritten.push_back({.op = ops::make_dropout_op(dropout->rate),
                         .inputs = {instruction.inputs[0], keys_by_mask[mask]},
                         .outputs = {instruction.outputs[0]}});
  }
  program.instructions = std::move(rewritten);
}

/// The literals become inputs, after the others.
Program schedule_for_cpu(Program program, const std::string& reason) {
  replace_cudnn_dropout(program, reason);
  const Index first_literal = std::ssize(program.inputs);
  program.inputs.resize(first_literal + program.literals.size());
  for (Id id = 0; id < std::ssize(program.values); ++id) {
    Value& value = program.values[id];
    if (value.home != Home::constant) continue;
    value.home = Home::input;
    value.position += first_literal;
    program.inputs[value.position] = id;
  }
  program.is_for_gpu = false;
  schedule(program, program.fuses);
  plan_memory(program, true);
  return program;
}

}  // namespace

CpuFallback::CpuFallback(const Program& gpu_program, std::string reason)
    : program_(schedule_for_cpu(gpu_program, reason)), machine_(program_), reason_(std::move(reason)) {}

void CpuFallback::run(const Frame& gpu_frame, std::span<const Tensor> inputs,
                      std::span<const Tensor> results) {
  Frame frame{.inputs = {},
              .results = {},
              .offsets = gpu_frame.offsets,
              .ops = gpu_frame.ops,
              .variables = gpu_frame.variables,
              .snapshots = {},
              .replaced = {}};
  for (const std::span<const Tensor> tensors : {inputs, std::span<const Tensor>(program_.literals)}) {
    for (const Tensor& input : tensors) frame.inputs.push_back(input.array().data);
  }
  for (const Tensor& result : results) {
    detail::will_write_on_host(detail::node_of(result));
    frame.results.push_back(detail::node_of(result).data);
  }
  machine_.take_snapshots(frame);
  machine_.bind_offsets(frame);
  const kernels::Block arena(program_.arena_bytes);
  machine_.run(frame, arena.data(), false);
}

}  // namespace xg::compiler::gpu
