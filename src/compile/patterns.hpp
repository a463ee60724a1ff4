// What the passes know about particular ops.
#pragma once
#include "compile/program.hpp"

namespace xg::compiler {

bool is_built_in(const Op& op);

/// Whether the instruction calls the built-in op of this name, and not a user's op that shares it.
bool calls(const Instruction& instruction, std::string_view name);

/// Copies its input to an output of any dense layout.
OpHandle copy_op();

/// An op that cannot be called, with another's name and traits.
OpHandle stand_in_for(const Op& op);

/// Calls `visit(value, axis)` for each input and then each output of an instruction that has a cut.
template <class Visit>
void for_each_operand(const Instruction& instruction, const Visit& visit) {
  for (Index i = 0; i < std::ssize(instruction.inputs); ++i)
    visit(instruction.inputs[i], instruction.cut->inputs[i]);
  for (Index i = 0; i < std::ssize(instruction.outputs); ++i)
    visit(instruction.outputs[i], instruction.cut->outputs[i]);
}

/// Whether each run of rows along `axis` lies within its own stretch of the root's memory.
bool follows_memory(const Program& program, Id value, Index axis);

struct OperandBytes {
  Index cut = 0, whole = 0;
};
OperandBytes bytes_of(const Program& program, const Instruction& instruction);

/// Whether its weights are so large beside its rows that cores had better share out the weights.
bool outweighs_rows(const Program& program, const Instruction& instruction);

/// An estimate for one core, in nanoseconds.
Index time_of(const Program& program, const Instruction& instruction);

}  // namespace xg::compiler
