// From a program to a plan for the GPU.
#pragma once
#include "compile/frame.hpp"
#include "compile/program.hpp"
#include "kernels/cuda/plan.hpp"

namespace xg::compiler::gpu {

/// Memory that each run supplies: an input, a result, or one of a Variable's values.
struct Port {
  Home home;
  Index position;
  Id root;
  int memory;
  bool is_written() const { return home == Home::result || home == Home::new_state; }
};

/// Where the views of a program lie during one run.
struct Offsets {
  /// `shifts` are as `Memory` has them.
  Offsets(const Program& program, std::span<const Index> shifts);

  /// By root, for those that runs supply: the part that the program uses. A port starts there.
  std::vector<kernels::Extent> used;
  /// By value, in bytes from the start of its memory. A plan serves every run for which these are the same.
  std::vector<Index> of_values;
};

struct Translation {
  kernels::cuda::Plan plan;
  std::vector<Port> ports;  ///< Those that are written come first.
  /// The ops of one run whose settings are built into the plan, and their places in the frame.
  std::vector<std::pair<Id, OpHandle>> built_in_ops;
  bool uses_host = false;
};

struct TranslateOptions {
  bool fuses = true;
  /// By input: it is the single number 1.
  std::vector<bool> is_one{};
  /// Where to find the frame of the run that is under way, for its ops. It outlives the plan.
  const Frame* const* frame = nullptr;
};

/// The program has no stages but its final writes. An op with no lowering runs on the host.
Translation translate(const Program& program, const Offsets& offsets, const TranslateOptions& options);

}  // namespace xg::compiler::gpu
