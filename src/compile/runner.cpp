#include "compile/runner.hpp"

#include "kernels/cpu/isa.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"
#include "ops/update.hpp"

namespace xg::compiler {
namespace {

class PlainRunner : public Runner {
 public:
  PlainRunner(const Program& program, const Stage& stage, const Memory& memory)
      : program_(program), stage_(stage), seconds_(stage.instructions.size()) {
    for (const Instruction& instruction : stage.instructions)
      steps_.push_back(Step::resolve(instruction, operands_of(program, instruction, memory)));
  }

  void run(const Frame& frame, bool timed) override {
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const Stopwatch watch(timed ? &seconds_[i] : nullptr);
      steps_[i]->run(frame, 0);
    }
  }

  void report(std::vector<KernelTime>& times) const override {
    for (std::size_t i = 0; i < steps_.size(); ++i)
      times.push_back({describe(program_, stage_.instructions[i]), seconds_[i]});
  }

 private:
  const Program& program_;
  const Stage& stage_;
  std::vector<std::unique_ptr<Step>> steps_;
  std::vector<double> seconds_;
};

/// All of the updates, with one hand-over between threads.
class UpdateRunner : public Runner {
 public:
  UpdateRunner(const Program& program, const Stage& stage, const Memory& memory)
      : jobs_(stage.instructions.size()), shares_(stage.lanes) {
    for (const Instruction& instruction : stage.instructions) {
      for (int lane = 0; lane < stage.lanes; ++lane) {
        const kernels::Span span = share_of(program, instruction.inputs[1], lane, stage.lanes);
        if (span.size() > 0)
          shares_[lane].push_back(
              {&jobs_[updates_.size()], span, program.layout(instruction.inputs[1]).dtype});
      }
      updates_.push_back({static_cast<const ops::Update*>(instruction.op.get()),
                          operands_of(program, instruction, memory).addresses, instruction.inputs.size()});
    }
  }

  void run(const Frame& /*frame*/, bool timed) override {
    const Stopwatch watch(timed ? &seconds_ : nullptr);
    for (std::size_t i = 0; i < updates_.size(); ++i) {
      const Address* const in = updates_[i].addresses.data();
      const Address* const next = in + updates_[i].input_count;
      updates_[i].op->begin(
          jobs_[i].step, *reinterpret_cast<const double*>(in[0].at(0)),
          [&](Index k) -> void* { return *in[2 + k].root; }, [&](Index k) -> void* { return *next[k].root; });
      jobs_[i].gradient = in[1].at(0);
    }
    kernels::run_parts(static_cast<int>(shares_.size()), [&](int lane) {
      for (const Share& share : shares_[lane]) {
        kernels::with_float(share.dtype, [&]<class T> {
          const auto& [step, gradient] = *share.job;
          kernels::loops<kernels::UpdateLoops<T>>().update(step.rule, step.state,
                                                           static_cast<const T*>(gradient) + share.span.begin,
                                                           share.span.begin, share.span.size());
        });
      }
    });
  }

  void report(std::vector<KernelTime>& times) const override {
    times.push_back({std::to_string(updates_.size()) + " updates", seconds_});
  }

 private:
  struct Resolved {
    const ops::Update* op;
    std::vector<Address> addresses;
    std::size_t input_count;
  };
  struct Job {
    ops::Update::Step step;
    const void* gradient;
  };
  struct Share {
    const Job* job;
    kernels::Span span;
    DType dtype;
  };

  std::vector<Resolved> updates_;
  std::vector<Job> jobs_;
  std::vector<std::vector<Share>> shares_;  // By lane.
  double seconds_ = 0;
};

}  // namespace

Operands operands_of(const Program& program, const Instruction& instruction, const Memory& memory) {
  Operands operands;
  for (const Ids* list : {&instruction.inputs, &instruction.outputs, &instruction.written}) {
    for (const Id value : *list) {
      if (value == none) continue;
      operands.layouts.push_back(program.layout(value));
      operands.addresses.push_back(memory.address_of(program, value));
    }
  }
  return operands;
}

std::unique_ptr<Runner> Runner::of(const Program& program, const Stage& stage, const Memory& memory) {
  switch (stage.kind) {
    case Stage::Kind::tiled: return tiled_runner(program, stage, memory);
    case Stage::Kind::updates: return std::make_unique<UpdateRunner>(program, stage, memory);
    case Stage::Kind::scalars: return scalar_runner(program, stage, memory);
    default: return std::make_unique<PlainRunner>(program, stage, memory);
  }
}

}  // namespace xg::compiler
