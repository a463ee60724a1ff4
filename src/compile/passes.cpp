// The order of the passes, and those that are a few lines long.
#include "compile/passes.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "compile/gpu/choice.hpp"
#include "compile/gpu/decompose.hpp"
#include "compile/patterns.hpp"
#include "kernels/layout.hpp"
#include "ops/nn/conv.hpp"

namespace xg::compiler {

void remove_views(Program& program) {
  std::erase_if(program.instructions, std::mem_fn(&Instruction::is_view));
}

void merge_duplicates(Program& program) {
  std::unordered_multimap<std::size_t, Id> seen;
  std::vector<Instruction> kept;
  for (Instruction& instruction : program.instructions) {
    if (instruction.op->traits().pure && instruction.written.empty()) {
      std::size_t hash = std::hash<std::string_view>()(instruction.op->name());
      for (const Id input : instruction.inputs)
        hash = (((hash * 31) + program.root_of(input)) * 31) + program.values[input].shift;
      const auto [first, last] = seen.equal_range(hash);
      // Calls that differ only in their settings share a hash, so looking at them all could take quadratic
      // time.
      auto candidates = std::ranges::subrange(first, last) | std::views::values | std::views::take(16);
      const auto twin = std::ranges::find_if(candidates, [&](Id earlier) {
        return kept[earlier].op->same_as(*instruction.op) &&
               std::ranges::equal(kept[earlier].inputs, instruction.inputs,
                                  [&](Id a, Id b) { return program.same(a, b); });
      });
      if (twin != candidates.end()) {
        for (std::size_t i = 0; i < instruction.outputs.size(); ++i)
          program.replace(instruction.outputs[i], kept[*twin].outputs[i]);
        continue;
      }
      if (std::ranges::distance(candidates) < 16) seen.emplace(hash, static_cast<Id>(kept.size()));
    }
    kept.push_back(std::move(instruction));
  }
  program.instructions = std::move(kept);
}

void remove_dead_code(Program& program) {
  std::vector<bool> live(program.values.size());
  for (const Id result : program.results) live[program.root_of(result)] = true;
  for (Instruction& instruction : program.instructions | std::views::reverse) {
    const auto is_live = [&](Id output) { return live[program.root_of(output)]; };
    if (instruction.has_effects() || !instruction.written.empty() ||
        std::ranges::any_of(instruction.outputs, is_live)) {
      for (const Id input : instruction.inputs) live[program.root_of(input)] = true;
    } else {
      instruction.op = nullptr;
    }
  }
  std::erase_if(program.instructions,
                [](const Instruction& instruction) { return instruction.op == nullptr; });
}

void choose_layouts(Program& program) {
  struct Use {
    Id value;
    Index readers = 0;
    Id copy = none;
  };
  std::unordered_map<Id, Use> uses;  // By root.
  const auto for_each_misfit = [&](Instruction& instruction, const auto& visit) {
    const auto* conv = ops::settings_of<ops::ConvSettings>(*instruction.op);
    for (int i = 0; conv != nullptr && i < (conv->result == ops::ConvSettings::w ? 2 : 1); ++i) {
      Id& input = instruction.inputs[i];
      if (program.layout(input).shape[1] == 1 || program.layout(input).strides[1] == 1) continue;
      Use& use = uses.try_emplace(program.root_of(input), input).first->second;
      if (program.same(use.value, input)) visit(input, use);
    }
  };
  for (Instruction& instruction : program.instructions)
    for_each_misfit(instruction, [](Id, Use& use) { ++use.readers; });

  std::vector<Instruction> rewritten;
  for (Instruction& instruction : program.instructions) {
    for_each_misfit(instruction, [&](Id& input, Use& use) {
      if (use.readers < 2) return;
      if (use.copy == none) {
        const Array& x = program.layout(input);
        use.copy = program.add_root(Array(nullptr, x.dtype, x.shape, ops::channels_last(x.shape)));
        rewritten.push_back({.op = copy_op(), .inputs = {input}, .outputs = {use.copy}});
      }
      input = use.copy;
    });
    rewritten.push_back(std::move(instruction));
  }
  program.instructions = std::move(rewritten);
}

void place_results(Program& program, bool exact) {
  for (Id& result : program.results) {
    const Array layout = program.layout(result);
    const Value& root = program.root(result);
    const bool fills_root =
        layout.row_major && layout.size == root.layout.size && program.values[result].shift == none;
    if (exact && (root.home != Home::arena || !fills_root)) {
      const Id copy = program.add_root(Array(nullptr, layout.dtype, layout.shape));
      program.instructions.push_back({.op = copy_op(), .inputs = {result}, .outputs = {copy}});
      result = copy;
    }
    if (Value& home = program.values[program.root_of(result)]; home.home == Home::arena) {
      home.home = Home::result;
      home.position = std::ssize(program.result_roots);
      program.result_roots.push_back(program.root_of(result));
    }
  }
}

void fold_constants(Program& program) {
  // A constant never shares its memory, and a large one is made again faster than it is fetched.
  constexpr Index largest = 256 << 10;
  Stage stage;
  std::erase_if(program.instructions, [&](Instruction& instruction) {
    const auto is_steady = [&](Id input) {
      return program.root(input).varies != Varies::freely && program.values[input].shift == none;
    };
    const auto can_stay = [&](Id output) {
      return program.root(output).home == Home::arena && program.layout(output).bytes() <= largest;
    };
    if (!instruction.op->traits().pure || !instruction.written.empty() ||
        !std::ranges::all_of(instruction.inputs, is_steady) ||
        !std::ranges::all_of(instruction.outputs, can_stay)) {
      return false;
    }
    for_each_made(program, instruction, [&](Id id) {
      Value& root = program.values[id];
      root.home = Home::constant;
      root.varies = Varies::seldom;
      root.position = program.constant_bytes;
      program.constant_bytes += kernels::round_up(root.layout.bytes(), kernels::cache_line);
    });
    stage.instructions.push_back(instruction);
    return true;
  });
  if (!stage.instructions.empty()) program.constants.push_back(std::move(stage));
}

void optimise(Program& program, const CompileOptions& options, bool exact_results) {
  split_updates(program);
  program.is_for_gpu = gpu::belongs_on_gpu(program, options.calling_thread_only);
  if (program.is_for_gpu) gpu::decompose(program);
  remove_views(program);
  if (options.merge_duplicates) merge_duplicates(program);
  if (options.remove_dead_code) remove_dead_code(program);
  if (options.simplify) simplify(program);
  if (options.simplify && options.remove_dead_code) remove_dead_code(program);
  if (options.choose_layouts) choose_layouts(program);
  place_writes(program);
  if (options.fuse && !program.is_for_gpu) fuse_updates(program);
  place_results(program, exact_results);
  program.fuses = options.fuse;
  if (program.is_for_gpu) return;  // The rest is the GPU's planner's.
  if (options.fold_constants) fold_constants(program);
  schedule(program, options.fuse);
  plan_memory(program, options.reuse_memory);
}

}  // namespace xg::compiler
