#pragma once
#include "compile/runner.hpp"
#include "graph/cell.hpp"

namespace xg::compiler {

namespace gpu {
class CpuFallback;
class Executor;
}  // namespace gpu

/// A program with its kernels resolved, and all that changes while it runs. One thread runs it at a time.
class Machine {
 public:
  /// The program outlives the machine.
  explicit Machine(const Program& program);
  ~Machine();

  /// Reads the Variables that the program reads.
  void take_snapshots(Frame& frame) const;
  /// `arena` has room for the program. If this throws, only the early writes have taken effect.
  void run(Frame& frame, std::byte* arena, bool timed);

  /// For a program that is for the GPU. `results` are by root. If the GPU fails and was not forced, this
  /// run and later ones use the CPU.
  void run_on_gpu(Frame& frame, std::span<const Tensor> inputs, std::span<const Tensor> results, bool timed);
  void release_gpu_memory();

  /// After `bind_offsets`: how far into its root a value starts, in elements.
  Index offset_of(Id value) const {
    return *memory_.address_of(program_, value).shift / size_of(program_.layout(value).dtype);
  }
  void bind_offsets(const Frame& frame);

  /// Its text, arena and times, which are the mean over the timed runs.
  CompileReport report() const;

 private:
  using Runners = std::vector<std::unique_ptr<Runner>>;

  /// Some of the Variables that the program writes, and the roots that stand for their memory.
  struct Written {
    struct Entry {
      Id variable, old_state;
      Ids new_states;
    };
    std::vector<Entry> entries;
    std::vector<const Variable*> variables;
  };

  void bind(const Frame& frame, std::byte* arena);
  bool constants_are_stale();
  void lock(std::optional<detail::CellLocks>& locks, Written& written, const Frame& frame);
  void write(const Written& written, const Runners& runners, Frame& frame, bool timed);

  const Program& program_;
  Memory memory_;
  Runners constants_, early_writes_, body_, final_writes_;
  Written early_, late_;
  Ids arena_roots_;
  kernels::PoolVector<std::byte> constant_memory_;
  std::vector<std::pair<Id, std::uint64_t>>
      folded_inputs_;  // With the bits that the constants were made from.
  bool has_constants_ = false;
  PoolVector<std::pair<Id, Tensor>> successors_;  // For the Variables that cannot be written in place.
  std::unique_ptr<gpu::Executor> gpu_;
  std::unique_ptr<gpu::CpuFallback> fallback_;
  Index timed_runs_ = 0;
};

}  // namespace xg::compiler
