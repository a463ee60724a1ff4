// `compile`: records every call of the function, and runs the program for that recording.
#include "xgrad/compile.hpp"

#include <algorithm>
#include <iomanip>
#include <ranges>

#include "compile/cache.hpp"
#include "compile/recorder.hpp"
#include "graph/placement.hpp"
#include "kernels/cpu/parallel.hpp"

namespace xg {
namespace compiler {
namespace {

using detail::Recording;

/// Past this many values, what is pending runs, so that a long loop inside `f` holds bounded memory.
constexpr std::size_t most_pending_values = std::size_t{1} << 18;

class Compilation final : public Recorder {
 public:
  explicit Compilation(Cache& cache) : Recorder(false), cache_(cache) {}

  void defer(Tensor head, Index output_count, Segment::Written written) override {
    Recorder::defer(std::move(head), output_count, written);
    if (segment_->values.size() >= most_pending_values) [[unlikely]]
      run_and_go_on();
  }

  Tensors sweep(const detail::SweepRequest& request, Sweep run_sweep) override {
    // A sweep inside a rule is part of the outer one.
    if (Recording::current()->differentiating != nullptr ||
        !change([&] { return sweeps_->add_request(request); }))
      return run_sweep({});
    if (!asked_cache_) expected_ = cache_.newest();
    asked_cache_ = true;
    if (expected_ != nullptr) {
      if (auto recalled = change([&] { return sweeps_->recall(expected_->key); }))
        return std::move(*recalled);
    }

    const Index runs_before = runs_;
    sweeps_->begin();
    Tensors gradients = run_sweep([&](const Node& head) { sweeps_->passes_through(head); });
    if (runs_ == runs_before) change([&] { sweeps_->end(gradients); });
    return gradients;
  }

  void complete_history() override {
    change([&] { sweeps_->complete(); });
  }

  void demand(const Node& /*node*/) override { run_and_go_on(); }

  /// Runs what is pending. Nothing can be recorded after it.
  void run() {
    require_whole();
    if (segment_->calls.empty()) return;
    const detail::ScopedValue no_waiting(Recording::current()->deferral, nullptr);
    std::optional<kernels::OneThread> alone;
    if (cache_.options.calling_thread_only) alone.emplace();
    const Tensors results = find_results();
    try {
      const Cache::Lease lease = cache_.lease(*segment_, *sweeps_, results);
      const Tensors history = let_go();
      execute(lease.program(), lease.machine(), results);
      for (const Tensor& head : history) node_of(head).settle();
      Recording::current()->has_finished_history |= !history.empty();
    } catch (...) {
      const auto error = std::make_shared<const std::exception_ptr>(std::current_exception());
      for (const Tensor& result : results) {
        if (node_of(result).state != Node::State::ready) node_of(result).set_failed(error);
      }
      throw;
    }
  }

 private:
  void run_and_go_on() {
    const auto restart = [&] {
      ++runs_;
      change([&] { sweeps_.emplace(segment_.emplace(level(), false)); });
    };
    try {
      run();
    } catch (...) {
      restart();
      throw;
    }
    restart();
  }

  /// The values that somebody can still ask for: through a handle or, while a Graph is open, through a rule.
  Tensors find_results() {
    Segment& segment = *segment_;
    const bool rules_may_run = Recording::current()->has_open_graphs();
    if (rules_may_run) sweeps_->complete();
    wanted_.assign(segment.values.size(), unwanted);
    Tensors results;
    for (std::size_t number = segment.values.size(); number-- > 0;) {
      if (!segment.values[number].defined()) continue;
      const Node& node = node_of(segment.values[number]);
      if (node.references() > segment.pending_readers[number] + 1) wanted_[number] = needed;
      if (rules_may_run && node.differentiable) keep_for_rule(node);
    }
    for (std::size_t number = 0; number < wanted_.size(); ++number) {
      if (wanted_[number] != needed) continue;
      results.push_back(segment.values[number]);
      segment.words.push_back(number);
    }
    segment.words.push_back((results.size() << 32) +
                            (static_cast<std::size_t>(detail::chosen_device()) << 24) + threads());
    return results;
  }

  /// If a gradient can arrive at the call, it stays as history, and so does what its rule reads.
  void keep_for_rule(const Node& head) {
    const std::span outputs = std::span(wanted_).subspan(head.payload, head.output_count());
    if (std::ranges::count(outputs, unwanted) == std::ssize(outputs)) return;
    for (std::uint8_t& output : outputs) output |= head.needs_own_elements() ? needed : in_history;
    for (const Tensor& input : head.inputs()) {
      if (holds(node_of(input)))
        wanted_[node_of(input).payload] |= head.needs_elements_of(node_of(input)) ? needed : in_history;
    }
  }

  /// An open Graph must know which Variables were used, and the nodes that stood for them are about to go.
  void note_reads() const {
    for (const Segment::Call& call : segment_->calls) {
      if (call.kind != Segment::Call::read) continue;
      detail::Access::cell(segment_->frame.variables[call.index])
          .note_use_of(node_of(segment_->values[call.first_value]));
    }
  }

  /// Frees the calls, but for those that stay as history.
  Tensors let_go() {
    const bool rules_may_run = Recording::current()->has_open_graphs();
    if (rules_may_run) note_reads();
    Tensors history;
    for (Tensors& values = segment_->values; !values.empty(); values.pop_back()) {
      if (!values.back().defined()) continue;
      Node& node = node_of(values.back());
      node.state = Node::State::dropped;
      if (rules_may_run && node.differentiable && wanted_[values.size() - 1] != unwanted) {
        history.push_back(std::move(values.back()));
      } else {
        node.forget_history();
      }
    }
    return history;
  }

  void execute(const Program& program, Machine& machine, const Tensors& results) {
    Frame& frame = segment_->frame;

    machine.take_snapshots(frame);
    machine.bind_offsets(frame);
    Tensors memory = kernels::reserved<Tensor>(program.result_roots.size());
    for (const Id root : program.result_roots) {
      Node& node = node_of(memory.emplace_back(
          detail::new_shared_node(program.layout(root).dtype, Shape{program.layout(root).size})));
      node.allocate();
      frame.results.push_back(node.data);
    }

    const auto deliver = [&](bool computed) {
      for (std::size_t i = 0; i < results.size(); ++i) {
        const Value& root = program.root(program.results[i]);
        if ((root.home == Home::result) != computed) continue;
        const Tensors& bases = computed                   ? memory
                               : root.home == Home::input ? segment_->inputs
                                                          : frame.snapshots;
        node_of(results[i]).share(node_of(bases[root.position]), machine.offset_of(program.results[i]));
        node_of(results[i]).state = Node::State::ready;
      }
    };
    deliver(false);  // First, so that a view of a Variable's old value keeps it from being written in place.
    if (program.is_for_gpu) {
      machine.run_on_gpu(frame, segment_->inputs, memory, cache_.options.time_kernels);
    } else {
      frame.inputs.reserve(segment_->inputs.size());
      for (const Tensor& input : segment_->inputs) {
        detail::will_read_on_host(node_of(input));
        frame.inputs.push_back(node_of(input).data);
      }
      const kernels::Block arena(program.arena_bytes);
      machine.run(frame, arena.data(), cache_.options.time_kernels);
    }
    deliver(true);
  }

  Cache& cache_;
  std::shared_ptr<const Cache::Entry> expected_;
  bool asked_cache_ = false;
  std::optional<Sweeps> sweeps_{std::in_place, *segment_};
  Index runs_ = 0;

  enum Wanted : std::uint8_t { unwanted = 0, in_history = 1, needed = 3 };
  PoolVector<std::uint8_t> wanted_;  // By number.
};

}  // namespace
}  // namespace compiler

detail::Compiler::Compiler(const CompileOptions& options)
    : cache_(std::make_shared<compiler::Cache>(options)) {}

void detail::Compiler::run(void (*call)(void*), void* context) const {
  // Inside another transform its calls are that one's to record, and a watcher must see each one.
  if (Deferral::innermost() != nullptr || Watcher::innermost() != nullptr) return call(context);
  compiler::Compilation compilation(*cache_);
  try {
    call(context);
  } catch (...) {
    compilation.run();
    throw;
  }
  compilation.run();
}

CompileReport detail::Compiler::report() const { return cache_->report(); }

std::ostream& operator<<(std::ostream& out, const CompileReport& report) {
  out << report.programs << " program(s) built; the last one run was needed because " << report.reason
      << ".\n"
      << "Its arena takes " << report.arena_bytes << " bytes.\n"
      << report.text;
  for (const KernelTime& time : report.times) {
    std::ostringstream microseconds;
    microseconds << std::fixed << std::setprecision(2) << std::setw(10) << time.seconds * 1e6;
    out << microseconds.str() << " us  " << time.kernel << '\n';
  }
  return out;
}

}  // namespace xg
