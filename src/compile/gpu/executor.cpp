#include "compile/gpu/executor.hpp"

#include <algorithm>

#include "compile/runner.hpp"
#include "graph/cell.hpp"
#include "kernels/cuda/gpu.hpp"

namespace xg::compiler::gpu {

namespace cuda = kernels::cuda;
using detail::node_of;

namespace {

std::string label_of(const cuda::Plan::Step& step) {
  std::string label = std::string(step.runner) + ':';
  for (const std::string& op : step.ops) label += ' ' + op;
  if (step.algorithm_id) label += " (algorithm " + std::to_string(*step.algorithm_id) + ')';
  return step.ops.empty() ? label + " the rest of that" : label;
}

}  // namespace

void Executor::prepare(const Frame& frame, std::span<const Index> shifts) {
  frame_ = &frame;
  const auto is_same = [&](const auto& entry) { return entry.second->same_as(*frame.ops[entry.first]); };
  const bool ops_hold =
      offsets_ && tf32_ == cuda::tf32_is_allowed && std::ranges::all_of(translation_.built_in_ops, is_same);
  if (ops_hold && std::ranges::equal(shifts, shifts_)) return;
  Offsets offsets(program_, shifts);
  const std::optional<Offsets> before = std::exchange(offsets_, std::nullopt);
  if (!ops_hold || !before || before->of_values != offsets.of_values) {
    tf32_ = cuda::tf32_is_allowed;
    release_memory();
    translation_ = translate(program_, offsets, {.fuses = program_.fuses, .frame = &frame_});
    ports_.resize(translation_.ports.size());
    seconds_.assign(translation_.plan.steps.size(), 0);
  }
  shifts_.assign(shifts.begin(), shifts.end());
  offsets_ = std::move(offsets);
}

cuda::Addresses Executor::steady(const cuda::Addresses& actual) {
  // Moving twice within some thirty runs earns a port a stand-in, and staying put for a while loses it.
  constexpr int per_move = 32;
  cuda::Addresses addresses = actual;
  for (std::size_t i = 0; i < ports_.size(); ++i) {
    const Port& port = translation_.ports[i];
    auto& [address, restlessness, stand_in] = ports_[i];
    std::byte* const before = std::exchange(address, actual.bases[port.memory]);
    restlessness =
        std::clamp(restlessness + (before != nullptr && before != address ? per_move : -1), 0, 8 * per_move);
    if (restlessness == 0) stand_in = nullptr;
    if (restlessness > per_move && stand_in == nullptr)
      stand_in = cuda::stream().allocate(offsets_.value().used[port.root].bytes());
    if (stand_in == nullptr) continue;
    cuda::stream().will_write(*stand_in);
    addresses.bases[port.memory] = stand_in->data;
  }
  return addresses;
}

void Executor::copy_stand_ins(const cuda::Addresses& actual, bool of_written) const {
  for (std::size_t i = 0; i < ports_.size(); ++i) {
    const Port& port = translation_.ports[i];
    if (ports_[i].stand_in == nullptr || port.is_written() != of_written) continue;
    std::array ends{ports_[i].stand_in->data, actual.bases[port.memory]};
    cuda::stream().copy(ends[of_written ? 1 : 0], ends[of_written ? 0 : 1],
                        offsets_.value().used[port.root].bytes());
  }
}

std::unique_ptr<cuda::Graph> Executor::capture(std::size_t first, std::size_t end) {
  const cuda::Plan& plan = translation_.plan;
  std::vector<std::vector<int>> after(end - first);
  for (std::size_t i = first; i < end; ++i) {
    for (const int earlier : plan.after[i]) {
      if (std::cmp_greater_equal(earlier, first))
        after[i - first].push_back(earlier - static_cast<int>(first));
    }
  }
  try {
    return cuda::stream().capture(after, [&](std::size_t i) { plan.steps[first + i].run(last_addresses_); });
  } catch (const Error& error) {
    // A capture cannot release cached memory, so the next attempt gets it now.
    refusals_.emplace_back(error.what());
    cuda::backend()->release_cached_memory();
    return nullptr;
  }
}

void Executor::launch(const cuda::Addresses& addresses, bool timed, std::size_t& queued_step_count) {
  const cuda::Plan& plan = translation_.plan;
  // Running step by step first makes the kernels, plans and handles, which a capture should not.
  const bool is_repeat = addresses == last_addresses_ && !timed;
  if (!is_repeat) graphs_.clear();
  graphs_.resize(plan.steps.size());
  last_addresses_ = addresses;
  const auto is_on_host = [](const cuda::Plan::Step& step) { return step.runner == cuda::by::cpu; };
  for (std::size_t& i = queued_step_count; i < plan.steps.size();) {
    std::size_t end = i + 1;
    if (is_on_host(plan.steps[i])) {
      plan.require_success();
    } else {
      end = std::find_if(plan.steps.begin() + static_cast<Index>(i), plan.steps.end(), is_on_host) -
            plan.steps.begin();
      if (is_repeat && graphs_[i] == nullptr && refusals_.size() < 2) graphs_[i] = capture(i, end);
    }
    if (graphs_[i] != nullptr) {
      cuda::stream().replay(*graphs_[i]);
      i = end;
      cuda::count([](cuda::Tally& open) { ++open.graph_launches; });
    }
    while (i < end) {
      const Stopwatch watch(timed ? &seconds_[i] : nullptr);
      plan.steps[i].run(addresses);
      ++i;
      if (timed) cuda::stream().synchronize();
    }
  }
}

void Executor::release_memory() {
  graphs_.clear();
  room_ = {};
  last_addresses_ = {};
  ports_.assign(translation_.ports.size(), {});
}

void Executor::run(Frame& frame, std::span<const Index> shifts, std::span<const Tensor> inputs,
                   std::span<const Tensor> results, bool timed) {
  prepare(frame, shifts);
  std::vector<const Variable*> written(frame.variables.size());
  for (std::size_t i = 0; i < written.size(); ++i)
    written[i] = program_.variables[i].latest != none ? &frame.variables[i] : nullptr;
  const detail::CellLocks locks(written);
  const auto cell = [&](Index variable) -> detail::Cell& {
    return detail::Access::cell(frame.variables[variable]);
  };

  Bindings bindings(translation_, room_);
  detail::Tensors successors(written.size());
  for (const Port& port : translation_.ports) {
    const Index number = port.position;
    if (port.home == Home::result) {
      bindings.write(port, node_of(results[number]), false);
    } else if (port.home == Home::new_state) {
      // With our own hold on the old value gone, it can be written in place if nobody else has one.
      Tensor& snapshot = frame.snapshots[number];
      if (snapshot.defined() && &node_of(snapshot) == &node_of(cell(number).value)) snapshot = {};
      const bool in_place = cell(number).is_unseen();
      bindings.write(port,
                     node_of(in_place ? cell(number).value : successors[number] = cell(number).successor()),
                     in_place);
    } else {
      const bool is_snapshot = port.home == Home::snapshot && frame.snapshots[number].defined();
      const Tensor& value = port.home == Home::input ? inputs[number]
                            : is_snapshot            ? frame.snapshots[number]
                                                     : cell(number).value;
      bindings.read(port, node_of(value), offsets_.value().used[port.root]);
    }
  }
  bindings.send(true);
  const cuda::Addresses addresses = steady(bindings.addresses);
  copy_stand_ins(bindings.addresses, false);
  bindings.run([&](std::size_t& queued_step_count) { launch(addresses, timed, queued_step_count); },
               [&] { copy_stand_ins(bindings.addresses, true); });
  for (Index i = 0; i < std::ssize(successors); ++i) {
    if (successors[i].defined()) cell(i).value = std::move(successors[i]);
  }
  translation_.plan.count_steps();
}

std::string Executor::describe() const {
  std::string text = "on the GPU:\n";
  for (const cuda::Plan::Step& step : translation_.plan.steps) text += "  " + label_of(step) + '\n';
  for (const std::string& refusal : refusals_) text += "A graph could not be captured: " + refusal + '\n';
  return text;
}

void Executor::report(std::vector<KernelTime>& times) const {
  for (std::size_t i = 0; i < seconds_.size(); ++i)
    times.push_back({label_of(translation_.plan.steps[i]), seconds_[i]});
}

}  // namespace xg::compiler::gpu
