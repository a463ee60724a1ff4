#pragma once
#include "compile/machine.hpp"

namespace xg::compiler::gpu {

/// Runs on the CPU a program that was optimised for the GPU, after the GPU has failed.
class CpuFallback {
 public:
  CpuFallback(const Program& gpu_program, std::string reason);

  /// Takes the arguments of `Executor::run`.
  void run(const Frame& gpu_frame, std::span<const Tensor> inputs, std::span<const Tensor> results);
  const std::string& reason() const { return reason_; }

 private:
  Program program_;
  Machine machine_;
  std::string reason_;
};

}  // namespace xg::compiler::gpu
