// Finds the stages that scalar_runner.cpp runs.
#include <algorithm>
#include <unordered_map>

#include "compile/passes.hpp"
#include "ops/pointwise_op.hpp"

namespace xg::compiler {
namespace {

/// The dtype of an instruction on single floats of one type, and otherwise bool.
DType scalar_type(const Program& program, const Instruction& instruction) {
  if (dynamic_cast<const ops::Pointwise*>(instruction.op.get()) == nullptr) return DType::boolean;
  const Array& out = program.layout(instruction.outputs[0]);
  const bool alike = std::ranges::all_of(instruction.inputs,
                                         [&](Id input) { return program.layout(input).dtype == out.dtype; });
  return out.size == 1 && alike && is_differentiable(out.dtype) ? out.dtype : DType::boolean;
}

}  // namespace

void separate_scalars(Program& program, const Ids& readers) {
  constexpr Index shortest_run = 6;
  std::vector<Stage> stages;
  for (Stage& stage : program.body) {
    if (stage.kind != Stage::Kind::plain) {
      stages.push_back(std::move(stage));
      continue;
    }
    for (auto first = stage.instructions.begin(); first != stage.instructions.end();) {
      const DType dtype = scalar_type(program, *first);
      const auto last = std::find_if(first, stage.instructions.end(), [&](const Instruction& next) {
        return scalar_type(program, next) != dtype;
      });
      const auto kind =
          dtype != DType::boolean && last - first >= shortest_run ? Stage::Kind::scalars : Stage::Kind::plain;
      if (stages.empty() || stages.back().kind != Stage::Kind::plain || kind != Stage::Kind::plain)
        stages.push_back({.kind = kind});
      std::move(std::exchange(first, last), last, std::back_inserter(stages.back().instructions));
    }
  }
  for (Stage& stage : stages) {
    if (stage.kind != Stage::Kind::scalars) continue;
    std::unordered_map<Id, Id> readers_here;
    for (const Instruction& instruction : stage.instructions) {
      for (const Id input : instruction.inputs) ++readers_here[program.root_of(input)];
    }
    for (const Instruction& instruction : stage.instructions) {
      if (readers[instruction.outputs[0]] > readers_here[instruction.outputs[0]])
        stage.escaping.push_back(instruction.outputs[0]);
    }
  }
  program.body = std::move(stages);
}

}  // namespace xg::compiler
