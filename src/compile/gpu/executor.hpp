// Runs a compiled program on the GPU. A run whose addresses are those of the last one is captured as a
// CUDA Graph, and later ones replay that. An op on the host parts the graph in two.
//
// A graph holds addresses. Weights, which are written in place, keep theirs. A port that keeps moving,
// such as the batch, is given a fixed buffer instead, and is copied.
#pragma once
#include "compile/gpu/bindings.hpp"
#include "xgrad/compile.hpp"

namespace xg::compiler::gpu {

/// One thread runs it at a time.
class Executor {
 public:
  /// The program outlives it.
  explicit Executor(const Program& program) : program_(program) {}

  /// `results` are by root, and have no elements yet. If this throws, no Variable has changed.
  void run(Frame& frame, std::span<const Index> shifts, std::span<const Tensor> inputs,
           std::span<const Tensor> results, bool timed);

  /// Until the next run.
  void release_memory();

  std::string describe() const;
  Index arena_bytes() const { return translation_.plan.arena_bytes; }
  /// The totals over the timed runs.
  void report(std::vector<KernelTime>& times) const;

 private:
  struct PortState {
    std::byte* address = nullptr;
    int restlessness = 0;
    kernels::cuda::MemoryHandle stand_in{};
  };

  void prepare(const Frame& frame, std::span<const Index> shifts);
  kernels::cuda::Addresses steady(const kernels::cuda::Addresses& actual);
  void copy_stand_ins(const kernels::cuda::Addresses& actual, bool of_written) const;
  void launch(const kernels::cuda::Addresses& addresses, bool timed, std::size_t& queued_step_count);
  /// Null if that fails. The steps then run one by one.
  std::unique_ptr<kernels::cuda::Graph> capture(std::size_t first, std::size_t end);

  const Program& program_;
  const Frame* frame_ = nullptr;
  std::vector<Index> shifts_;
  std::optional<Offsets> offsets_;
  bool tf32_ = false;
  Translation translation_;

  Bindings::Room room_;
  std::vector<PortState> ports_;
  kernels::cuda::Addresses last_addresses_;
  std::vector<std::unique_ptr<kernels::cuda::Graph>> graphs_;  // By the step that each starts with.
  std::vector<std::string> refusals_;
  std::vector<double> seconds_;  // By step.
};

}  // namespace xg::compiler::gpu
