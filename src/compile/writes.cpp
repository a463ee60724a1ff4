// When a program writes its Variables: before its body, or after it and in place.
#include <algorithm>
#include <unordered_map>

#include "compile/passes.hpp"
#include "compile/patterns.hpp"
#include "graph/call.hpp"

namespace xg::compiler {
namespace {

void make_new_state(Program& program, const Instruction& write) {
  for (const Id version : write.written) {
    if (version != none) program.values[version].home = Home::new_state;
  }
}

/// Lets final writes read a number that another overwrites, such as a scheduled learning rate, from a copy.
void copy_overwritten_inputs(Program& program, Stage& last) {
  std::unordered_map<Id, Id> copies;
  for (Instruction& write : last.instructions) {
    for (Id& input : write.inputs) {
      if (!is_overwritten(program, input)) continue;
      const auto [copy, is_new] = copies.try_emplace(input, none);
      if (is_new) {
        const Array layout(nullptr, program.layout(input).dtype, program.layout(input).shape);
        copy->second = program.add_root(layout);
        program.instructions.push_back({.op = copy_op(), .inputs = {input}, .outputs = {copy->second}});
      }
      input = copy->second;
    }
  }
}

/// A Variable is written early if each write of it reads nothing else, and only the next write reads the
/// result.
void find_early_variables(Program& program, const Ids& readers) {
  for (VariableUse& use : program.variables) use.early = use.latest != none && !program.is_for_gpu;
  for (const Instruction& write : program.instructions) {
    for (const Id version : write.written) {
      if (version == none) continue;
      VariableUse& use = program.variables[program.values[version].position];
      use.early &= write.op->traits().overwrites && !write.has_effects() && write.inputs.size() == 1 &&
                   readers[version] == (version == use.latest ? 0 : 1);
    }
  }
}

}  // namespace

bool is_overwritten(const Program& program, Id value) {
  const Value& root = program.root(value);
  return root.home == Home::snapshot && program.variables[root.position].latest != none;
}

void place_writes(Program& program) {
  const Ids readers = reader_counts(program);
  find_early_variables(program, readers);
  Stage early;
  Stage last;
  std::erase_if(program.instructions, [&](const Instruction& write) {
    if (write.written.empty()) return false;
    const auto is_last = [&](Id version) { return version == none || readers[version] == 0; };
    const bool is_early =
        write.written[0] != none && program.variables[program.values[write.written[0]].position].early;
    const bool is_final = write.op->traits().overwrites && !write.has_effects() && write.outputs.empty() &&
                          std::ranges::all_of(write.written, is_last) &&
                          std::ranges::none_of(write.inputs, [&](Id input) {
                            return is_overwritten(program, input) && program.layout(input).size != 1;
                          });
    if (!is_early && !is_final) {
      program.body_reads_state = true;
      return false;
    }
    make_new_state(program, write);
    (is_early ? early : last).instructions.push_back(write);
    return true;
  });
  copy_overwritten_inputs(program, last);
  // The other writes go to the arena, and are copied to their Variables if the run succeeds.
  for (Id variable = 0; variable < std::ssize(program.variables); ++variable) {
    const VariableUse& use = program.variables[variable];
    if (use.latest == none || program.values[use.latest].home == Home::new_state) continue;
    const Id next = program.add_root(Array(program.layout(use.latest)), Home::new_state, variable);
    last.instructions.push_back(
        {.op = detail::assign_op(), .inputs = {use.old_state, use.latest}, .written = {next, none}});
  }
  if (!early.instructions.empty()) program.early_writes.push_back(std::move(early));
  if (!last.instructions.empty()) program.final_writes.push_back(std::move(last));
}

}  // namespace xg::compiler
