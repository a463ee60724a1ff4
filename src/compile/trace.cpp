// `trace`: records the function once, and replays that program.
#include <algorithm>
#include <cstring>
#include <functional>
#include <map>

#include "compile/machine.hpp"
#include "compile/passes.hpp"
#include "compile/patterns.hpp"
#include "compile/tracing.hpp"
#include "graph/cell.hpp"
#include "kernels/cpu/parallel.hpp"
#include "ops/random.hpp"
#include "ops/settings.hpp"
#include "xgrad/shaping.hpp"

namespace xg {
namespace compiler {

using detail::Leaves;

/// A recording, with the captured tensors, ops and Variables that each replay is bound to.
class Snapshot {
 public:
  Snapshot(Program recorded, const Segment& segment, const CompileOptions& options)
      : options_(options), recorded_(std::move(recorded)), program_(recorded_), frame_(segment.frame) {
    // The very tensors, so that gradients reach them as they would through the function.
    captured_.assign(segment.inputs.begin(), segment.inputs.end());
    for (const Tensor& input : captured_) frame_.inputs.push_back(input.array().data);
    frame_.inputs.resize(program_.inputs.size());
    frame_.results.resize(program_.results.size());
    if (options.calling_thread_only) frame_.replaced.resize(frame_.variables.size());
    merge_equal_numbers();
    const std::optional<kernels::OneThread> alone = thread_limit();
    optimise(program_, options, true);
    instance_.emplace(*this);
  }

  std::span<const Id> arguments() const { return std::span(program_.inputs).subspan(captured_.size()); }
  const Program& program() const { return program_; }

  /// The operands are Arrays for a program on the CPU, and Tensors for one on the GPU.
  template <class Operand>
  void run(std::span<const Operand> inputs, std::span<const Operand> outputs) {
    const std::optional<kernels::OneThread> alone = thread_limit();
    if (busy_.exchange(true, std::memory_order_acquire)) {
      Instance(*this).run(inputs, outputs, false);  // Another thread has the one that is ready.
      return;
    }
    const std::unique_ptr<std::atomic<bool>,
                          decltype([](auto* busy) { busy->store(false, std::memory_order_release); })>
        release(&busy_);
    // A write that meets a reader needs fresh memory. A first run that holds some leaves it in the pool.
    Tensors spare;
    const bool warms = options_.calling_thread_only && !std::exchange(has_run_, true);
    for (std::size_t i = 0; warms && i < frame_.variables.size(); ++i) {
      const Variable& variable = frame_.variables[i];
      if (program_.variables[i].latest != none)
        spare.push_back(detail::uninitialized(variable.shape(), variable.dtype()));
    }
    instance_->run(inputs, outputs, options_.time_kernels);
  }

  /// Makes the recorded calls again, for a Graph or a transform to see.
  Leaves call_again(const Leaves& arguments) const {
    Leaves values(recorded_.values.size());
    for (std::size_t i = 0; i < recorded_.inputs.size(); ++i) {
      values[recorded_.inputs[i]] = i < captured_.size() ? captured_[i] : arguments[i - captured_.size()];
    }
    Tensor key;  // The last that was taken.
    for (const Instruction& call : recorded_.instructions) {
      if (call.op == nullptr) {
        values[call.outputs[0]] = frame_.variables[call.variable];
        continue;
      }
      if (drops_by_row(call, key, values)) continue;
      PoolVector<detail::Argument> operands;
      for (std::size_t i = 0; i < call.inputs.size(); ++i) {
        const bool writes = !call.written.empty() && call.written[i] != none;
        operands.push_back(writes
                               ? detail::write(frame_.variables[recorded_.values[call.written[i]].position])
                               : detail::read(values[call.inputs[i]]));
      }
      detail::Outputs outputs;
      detail::call_into(outputs, call.op, operands, {.differentiable = !call.declared_constant});
      for (Index i = 0; i < outputs.size(); ++i) values[call.outputs[i]] = outputs.take(i);
      if (calls(call, "next_key")) key = values[call.outputs[0]] = ops::key_for_row(values[call.outputs[0]]);
    }
    Leaves results;
    for (const Id result : recorded_.results) results.push_back(values[result]);
    return results;
  }

  CompileReport report() const {
    CompileReport report = instance_->machine.report();
    report.programs = 1;
    report.reason = "it was traced";
    return report;
  }

 private:
  struct Instance {
    explicit Instance(const Snapshot& snapshot)
        : machine(snapshot.program_),
          frame(snapshot.frame_),
          arena(snapshot.program_.arena_bytes),
          captured(snapshot.captured_) {
      machine.bind_offsets(frame);
    }
    void run(std::span<const Array> inputs, std::span<const Array> outputs, bool timed) {
      std::ranges::transform(inputs, frame.inputs.end() - std::ssize(inputs), &Array::data);
      std::ranges::transform(outputs, frame.results.begin(), &Array::data);
      machine.take_snapshots(frame);
      machine.run(frame, arena.data(), timed);
      frame.snapshots.clear();
    }

    void run(std::span<const Tensor> arguments, std::span<const Tensor> results, bool timed) {
      Leaves inputs = captured;
      inputs.insert(inputs.end(), arguments.begin(), arguments.end());
      machine.take_snapshots(frame);
      machine.run_on_gpu(frame, inputs, results, timed);
      frame.snapshots.clear();
    }

    Machine machine;
    Frame frame;
    kernels::Block arena;
    const Leaves& captured;
  };

  /// cuDNN cannot draw for each row of a `vmap`. There the key that was taken beside its mask stands for it.
  static bool drops_by_row(const Instruction& call, const Tensor& key, Leaves& values) {
    const auto* dropout = ops::settings_of<ops::CudnnDropout>(*call.op);
    if (dropout == nullptr ||
        !(dropout->draws ? ops::draws_by_row() : values[call.inputs[1]].dtype() == DType::i64))
      return false;
    if (dropout->draws) values[call.outputs[1]] = key;
    values[call.outputs[0]] = ops::dropout_by_key(values[call.inputs[0]], dropout->rate,
                                                  dropout->draws ? key : values[call.inputs[1]]);
    return true;
  }

  std::optional<kernels::OneThread> thread_limit() const {
    return options_.calling_thread_only ? std::optional<kernels::OneThread>(std::in_place) : std::nullopt;
  }

  /// Each number in the function was a tensor of its own.
  void merge_equal_numbers() {
    std::map<std::pair<DType, Index>, Id> seen;
    for (std::size_t i = 0; i < captured_.size(); ++i) {
      const Array& number = node_of(captured_[i]);
      if (number.rank() != 0) continue;
      Index bits = 0;
      std::memcpy(&bits, number.data, number.bytes());
      program_.replace(program_.inputs[i],
                       seen.try_emplace({number.dtype, bits}, program_.inputs[i]).first->second);
    }
  }

  CompileOptions options_;
  Program recorded_, program_;
  Leaves captured_;
  Frame frame_;
  std::optional<Instance> instance_;
  std::atomic<bool> busy_ = false;
  bool has_run_ = false;
};

namespace {

void check_layouts(const Program& program, std::string_view what, std::span<const Id> expected,
                   std::span<const Array> given) {
  if (given.size() != expected.size())
    fail("trace", "the program has ", expected.size(), ' ', what, "s, but got ", given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Array& traced = program.layout(expected[i]);
    if (given[i].shape != traced.shape || given[i].dtype != traced.dtype) {
      fail("trace", what, ' ', i, " is ", given[i].dtype, ' ', given[i].shape, ", but was traced as ",
           traced.dtype, ' ', traced.shape, "; trace again, or use compile");
    }
  }
}

bool overlap(const Array& a, const Array& b) {
  return std::less()(a.as<std::byte>(), b.as<std::byte>() + b.bytes()) &&
         std::less()(b.as<std::byte>(), a.as<std::byte>() + a.bytes());
}

}  // namespace
}  // namespace compiler

using namespace compiler;

ProgramBase::ProgramBase(const TensorFunction& f, const std::vector<Tensor>& examples,
                         const CompileOptions& options) {
  const detail::PausedGraphs paused;
  std::vector<Array> layouts;
  for (const Tensor& example : examples) layouts.emplace_back(nullptr, example.dtype(), example.shape());
  Tracing tracing("trace", "which a replay could not do; choose with where(), or use compile");
  snapshot_ = std::make_shared<Snapshot>(tracing.record(f, layouts), tracing.segment(), options);
}

std::vector<Tensor> ProgramBase::replay(std::vector<Tensor> arguments) const {
  const compiler::Program& program = snapshot_->program();
  auto inputs = kernels::reserved<Array>(arguments.size());
  for (const Tensor& argument : arguments) inputs.push_back(node_of(argument));
  check_layouts(program, "argument", snapshot_->arguments(), inputs);
  if (detail::is_recording() || detail::Deferral::innermost() != nullptr ||
      detail::Watcher::innermost() != nullptr) {
    return snapshot_->call_again(arguments);
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    detail::require_elements("trace", node_of(arguments[i]));
    if (!inputs[i].row_major) arguments[i] = contiguous(arguments[i]);
    if (!program.is_for_gpu) inputs[i] = arguments[i].array();
  }
  Leaves results(program.results.size());
  auto outputs = kernels::reserved<Array>(results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Array& layout = program.layout(program.results[i]);
    outputs.push_back(node_of(results[i] = detail::uninitialized(layout.shape, layout.dtype)));
  }
  program.is_for_gpu ? snapshot_->run<Tensor>(arguments, results) : snapshot_->run<Array>(inputs, outputs);
  return results;
}

void ProgramBase::run(std::span<const Array> inputs, std::span<const Array> outputs) const {
  const compiler::Program& program = snapshot_->program();
  check_layouts(program, "argument", snapshot_->arguments(), inputs);
  check_layouts(program, "result", program.results, outputs);
  if (detail::Deferral::innermost() != nullptr)
    fail("trace", "a program cannot run over buffers inside vmap, compile or trace; call it with Tensors");
  for (const std::span<const Array> buffers : {inputs, outputs}) {
    for (const Array& buffer : buffers) {
      if (!buffer.row_major || (buffer.data == nullptr && buffer.size > 0))
        fail("trace", "a buffer of shape ", buffer.shape, " is null or not row-major");
      for (const Array& output : outputs) {
        if (&output != &buffer && overlap(output, buffer))
          fail("trace", "the buffer for a result of shape ", output.shape,
               " overlaps another; give it its own");
      }
    }
  }
  if (!program.is_for_gpu) return snapshot_->run(inputs, outputs);
  Leaves arguments;
  Leaves results;
  for (const Array& input : inputs) arguments.push_back(borrow(input));
  for (const Array& output : outputs) results.push_back(detail::uninitialized(output.shape, output.dtype));
  snapshot_->run<Tensor>(arguments, results);
  for (std::size_t i = 0; i < results.size(); ++i) results[i].copy_to(outputs[i]);
}

CompileReport ProgramBase::report() const { return snapshot_->report(); }

}  // namespace xg
