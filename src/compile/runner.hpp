// How each kind of stage runs.
#pragma once
#include "compile/step.hpp"
#include "xgrad/compile.hpp"

namespace xg::compiler {

/// Where a program's values are during one run. Its vectors never move, since steps point into them.
struct Memory {
  explicit Memory(const Program& program) : roots(program.values.size()), shifts(program.shifts.size() + 1) {}

  Address address_of(const Program& program, Id value) const {
    return {&roots[program.root_of(value)], &shifts[program.values[value].shift + 1]};
  }

  std::byte* arena = nullptr;
  std::vector<std::byte*> roots;
  std::vector<Index> shifts;  ///< In bytes, after a first that stays zero.
};

class Runner {
 public:
  virtual ~Runner() = default;
  /// With `timed`, it also adds up how long each of its kernels takes.
  virtual void run(const Frame& frame, bool timed) = 0;
  /// Appends those totals.
  virtual void report(std::vector<KernelTime>& times) const = 0;

  /// All three outlive the runner.
  static std::unique_ptr<Runner> of(const Program& program, const Stage& stage, const Memory& memory);
};

/// Adds the time from its start to its end to a total, if there is one.
class Stopwatch {
 public:
  explicit Stopwatch(double* seconds)
      : seconds_(seconds), start_(seconds != nullptr ? Clock::now() : Clock::time_point()) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() {
    if (seconds_ != nullptr) *seconds_ += std::chrono::duration<double>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  double* seconds_;
  Clock::time_point start_;
};

/// The operands of an instruction that runs whole.
Operands operands_of(const Program& program, const Instruction& instruction, const Memory& memory);

std::unique_ptr<Runner> tiled_runner(const Program& program, const Stage& stage, const Memory& memory);
std::unique_ptr<Runner> scalar_runner(const Program& program, const Stage& stage, const Memory& memory);

}  // namespace xg::compiler
