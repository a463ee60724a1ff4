// The passes, in the order in which `optimise` runs them. Each keeps what the program computes.
#pragma once
#include "compile/program.hpp"
#include "xgrad/compile.hpp"

namespace xg::compiler {

/// Gives each parameter of an optimizer's step an instruction of its own.
void split_updates(Program& program);

/// Views need no instruction: a value already says where its elements are.
void remove_views(Program& program);

/// Merges pure instructions that do the same to the same operands.
void merge_duplicates(Program& program);

/// Rewrites that save work and change no result, such as pooling before a relu rather than after.
void simplify(Program& program);

/// Removes instructions that no result, write or effect depends on.
void remove_dead_code(Program& program);

/// Gives a tensor that several convolutions would each turn channels-last one shared copy.
void choose_layouts(Program& program);

/// Moves writes to the start or the end of the run. At the end they can be in place.
void place_writes(Program& program);
/// Whether a value is what a Variable held before the program wrote it, and so may be overwritten at the end.
bool is_overwritten(const Program& program, Id value);

/// Applies a large weight's update to each block of its gradient as the product finishes it, and
/// groups the other updates.
void fuse_updates(Program& program);

/// Says which roots hold the results. With `exact`, each result is a row-major root of its own.
void place_results(Program& program, bool exact);

/// Sets aside what depends only on inputs that seldom change.
void fold_constants(Program& program);

/// Turns the instructions into stages. With `fuse`, those that can be cut alike share a tiled one.
void schedule(Program& program, bool fuse);
/// Its last step: takes long runs of arithmetic on single floats out of the plain stages. `readers` are the
/// `reader_counts` from before there were stages.
void separate_scalars(Program& program, const Ids& readers);

/// Gives every root that has no home yet an offset. With `reuse`, those that are never live together share.
void plan_memory(Program& program, bool reuse);

void optimise(Program& program, const CompileOptions& options, bool exact_results);

}  // namespace xg::compiler
