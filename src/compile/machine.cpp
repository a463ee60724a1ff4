#include "compile/machine.hpp"

#include <cstring>
#include <mutex>

#include "compile/gpu/cpu_fallback.hpp"
#include "compile/gpu/executor.hpp"
#include "graph/placement.hpp"

namespace xg::compiler {

using detail::Access;
using detail::node_of;

Machine::Machine(const Program& program)
    : program_(program),
      memory_(program),
      constant_memory_(program.constant_bytes),
      successors_(kernels::reserved<std::pair<Id, Tensor>>(program.variables.size())) {
  if (program.is_for_gpu) {
    gpu_ = std::make_unique<gpu::Executor>(program);
    return;
  }
  const auto resolve = [&](const std::vector<Stage>& stages) {
    Runners runners;
    for (const Stage& stage : stages) runners.push_back(Runner::of(program, stage, memory_));
    return runners;
  };
  constants_ = resolve(program.constants);
  early_writes_ = resolve(program.early_writes);
  body_ = resolve(program.body);
  final_writes_ = resolve(program.final_writes);

  std::vector<Ids> new_states(program.variables.size());
  for (Id id = 0; id < std::ssize(program.values); ++id) {
    const Value& value = program.values[id];
    if (value.root != id) continue;
    if (value.home == Home::arena) arena_roots_.push_back(id);
    if (value.home == Home::constant) memory_.roots[id] = constant_memory_.data() + value.position;
    if (value.home == Home::new_state) new_states[value.position].push_back(id);
  }
  for (Id variable = 0; variable < std::ssize(program.variables); ++variable) {
    const VariableUse& use = program.variables[variable];
    if (use.latest != none)
      (use.early ? early_ : late_).entries.push_back({variable, use.old_state, new_states[variable]});
  }
  for (Written* written : {&early_, &late_}) written->variables.resize(written->entries.size());
  for (const Stage& stage : program.constants) {
    for (const Instruction& instruction : stage.instructions) {
      for (const Id input : instruction.inputs) {
        const Value& root = program.root(input);
        if (root.home == Home::input && root.varies == Varies::seldom)
          folded_inputs_.emplace_back(program.root_of(input), 0);
      }
    }
  }
}

Machine::~Machine() = default;

void Machine::take_snapshots(Frame& frame) const {
  frame.snapshots.resize(frame.variables.size());
  for (std::size_t i = 0; i < frame.variables.size(); ++i) {
    if (program_.variables[i].snapshot == none) continue;
    detail::Cell& cell = Access::cell(frame.variables[i]);
    const std::scoped_lock lock(cell);
    frame.snapshots[i] = cell.value;
  }
}

void Machine::bind_offsets(const Frame& frame) { program_.add_up_shifts(frame.offsets, memory_.shifts); }

void Machine::bind(const Frame& frame, std::byte* arena) {
  // Writing an address again would take its line from the other threads' caches.
  const auto place = [&](Id root, void* data) {
    if (memory_.roots[root] != data) memory_.roots[root] = static_cast<std::byte*>(data);
  };
  if (memory_.arena != arena) {
    memory_.arena = arena;
    for (const Id root : arena_roots_) place(root, arena + program_.values[root].position);
  }
  for (std::size_t i = 0; i < frame.inputs.size(); ++i) place(program_.inputs[i], frame.inputs[i]);
  for (std::size_t i = 0; i < frame.results.size(); ++i) place(program_.result_roots[i], frame.results[i]);
  for (std::size_t i = 0; i < frame.snapshots.size(); ++i) {
    if (!frame.snapshots[i].defined()) continue;
    detail::will_read_on_host(node_of(frame.snapshots[i]));
    place(program_.variables[i].snapshot, node_of(frame.snapshots[i]).data);
  }
}

bool Machine::constants_are_stale() {
  for (auto& [root, bits] : folded_inputs_) {
    std::uint64_t now = 0;
    std::memcpy(&now, memory_.roots[root], program_.layout(root).bytes());
    if (std::exchange(bits, now) != now) has_constants_ = false;
  }
  return !has_constants_;
}

void Machine::lock(std::optional<detail::CellLocks>& locks, Written& written, const Frame& frame) {
  for (std::size_t i = 0; i < written.entries.size(); ++i)
    written.variables[i] = &frame.variables[written.entries[i].variable];
  locks.emplace(written.variables);
  for (const Written::Entry& entry : written.entries) {
    const detail::Node& value = node_of(Access::cell(frame.variables[entry.variable]).value);
    detail::will_read_on_host(value);
    memory_.roots[entry.old_state] = value.as<std::byte>();
  }
}

void Machine::write(const Written& written, const Runners& runners, Frame& frame, bool timed) {
  successors_.clear();
  for (const Written::Entry& entry : written.entries) {
    const detail::Cell& cell = Access::cell(frame.variables[entry.variable]);
    if (!frame.replaced.empty()) {
      Tensor& old = frame.replaced[entry.variable];
      if (old.defined() && detail::is_unseen(old)) old = {};
    }
    const detail::Node& target = node_of(
        cell.is_unseen() ? cell.value : successors_.emplace_back(entry.variable, cell.successor()).second);
    detail::will_write_on_host(target);
    for (const Id root : entry.new_states) memory_.roots[root] = target.as<std::byte>();
  }
  for (const auto& runner : runners) runner->run(frame, timed);
  for (auto& [variable, next] : successors_) {
    Tensor old = std::exchange(Access::cell(frame.variables[variable]).value, std::move(next));
    if (!frame.replaced.empty()) frame.replaced[variable] = std::move(old);
  }
}

void Machine::run(Frame& frame, std::byte* arena, bool timed) {
  timed_runs_ += timed ? 1 : 0;
  kernels::cuda::count(
      [](kernels::cuda::Tally& open) { ++open.calls[{"compiled program", kernels::cuda::by::cpu}]; });
  bind(frame, arena);
  if (constants_are_stale()) {
    for (const auto& runner : constants_) runner->run(frame, timed);
    has_constants_ = true;
  }
  std::optional<detail::CellLocks> locks;
  if (!early_.entries.empty()) {
    lock(locks, early_, frame);
    write(early_, early_writes_, frame, timed);
    locks.reset();
  }
  if (program_.body_reads_state) lock(locks, late_, frame);
  for (const auto& runner : body_) runner->run(frame, timed);
  if (late_.entries.empty()) return;

  // With our own hold on the old values gone, they can be written in place if nobody else has one.
  for (const Written::Entry& entry : late_.entries) frame.snapshots[entry.variable] = {};
  if (!locks) lock(locks, late_, frame);
  write(late_, final_writes_, frame, timed);
}

void Machine::run_on_gpu(Frame& frame, std::span<const Tensor> inputs, std::span<const Tensor> results,
                         bool timed) {
  timed_runs_ += timed ? 1 : 0;
  const bool is_forced = detail::chosen_device() == Device::cuda;
  if (fallback_ == nullptr || is_forced) {
    try {
      return gpu_->run(frame, memory_.shifts, inputs, results, timed);
    } catch (const kernels::cuda::DeviceError& error) {
      if (is_forced) throw;
      gpu_->release_memory();
      fallback_ = std::make_unique<gpu::CpuFallback>(program_, error.what());
    }
  }
  fallback_->run(frame, inputs, results);
}

void Machine::release_gpu_memory() {
  if (gpu_ != nullptr) gpu_->release_memory();
}

CompileReport Machine::report() const {
  std::vector<KernelTime> times;
  for (const Runners* runners : {&constants_, &early_writes_, &body_, &final_writes_}) {
    for (const auto& runner : *runners) {
      if (timed_runs_ > 0) runner->report(times);
    }
  }
  if (gpu_ != nullptr && timed_runs_ > 0) gpu_->report(times);
  for (KernelTime& time : times) time.seconds /= static_cast<double>(timed_runs_);
  const std::string placement = fallback_ != nullptr ? "on the CPU, after " + fallback_->reason() + '\n'
                                : gpu_ != nullptr    ? gpu_->describe()
                                                     : "";
  return {.text = describe(program_) + placement,
          .arena_bytes = gpu_ != nullptr ? gpu_->arena_bytes() : program_.arena_bytes,
          .times = times};
}

}  // namespace xg::compiler
