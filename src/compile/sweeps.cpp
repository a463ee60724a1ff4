#include "compile/sweeps.hpp"

#include <algorithm>
#include <cstring>

#include "compile/patterns.hpp"
#include "graph/cell.hpp"

namespace xg::compiler {

using detail::Recording;

Extent::Extent(const Segment& segment)
    : words(segment.words.size()),
      compared(segment.compared.size()),
      operands(segment.operands.size()),
      values(segment.values.size()),
      inputs(segment.inputs.size()),
      offsets(segment.frame.offsets.size()),
      ops(segment.frame.ops.size()) {}

bool KnownKey::starts_with(const Segment& segment, std::size_t checked_words, std::size_t checked_ops) const {
  const std::span new_words = std::span(segment.words).subspan(checked_words);
  const auto same = [](const Op* a, const OpHandle& b) { return a == b.get() || b->same_as(*a); };
  return words.size() >= segment.words.size() && compared.size() >= segment.compared.size() &&
         std::memcmp(new_words.data(), words.data() + checked_words, new_words.size_bytes()) == 0 &&
         std::equal(segment.compared.begin() + checked_ops, segment.compared.end(),
                    compared.begin() + checked_ops, same);
}

bool Sweeps::add_request(const detail::SweepRequest& request) {
  const auto code_of = [&](const Tensor& tensor) -> Id {
    const Node& node = node_of(tensor);
    if (segment_.holds(node)) return (4 * static_cast<Id>(node.payload)) + Segment::made_here;
    const Id input = segment_.find_input(node);
    return input == none ? none : (4 * input) + Segment::from_outside;
  };
  const auto is_unknown = [&](const detail::Target& x) {
    return x.tensor != nullptr && code_of(*x.tensor) == none;
  };
  if (segment_.has_outside_history || !segment_.holds(node_of(request.y)) ||
      std::ranges::any_of(request.xs, is_unknown))
    return false;

  const std::uint64_t since = std::max(request.since, Recording::current()->graphs.first_order - 1);
  const auto first_call = std::ranges::upper_bound(segment_.calls, since, {}, &Segment::Call::order);
  if (first_call == segment_.calls.end()) return false;
  segment_.words.push_back((request.xs.size() << 32) + (2 * first_call->first_value) +
                           (detail::is_recording() ? 1 : 0));
  segment_.words.push_back(code_of(request.y));
  for (const detail::Target& x : request.xs) {
    const Id code = x.tensor != nullptr ? code_of(*x.tensor)
                                        : (4 * segment_.number_of(*x.variable)) + Segment::mutable_variable;
    segment_.words.push_back(code);
  }
  return true;
}

Tensor Sweeps::new_value(const SweepRecord& record, Id number, std::uint64_t first_order) const {
  const SweepRecord::Made& made = record.values[number - record.begin.values];
  Tensor value = detail::waiting_node(segment_.level, made.layout);
  node_of(value).payload = number;
  node_of(value).order = first_order + (number - record.begin.values);
  return value;
}

std::optional<Tensors> Sweeps::recall(const KnownKey& expected) {
  Segment& segment = segment_;
  if (sweeps_.size() >= expected.sweeps.size() || !expected.sweeps[sweeps_.size()]) return std::nullopt;
  const SweepRecord& record = *expected.sweeps[sweeps_.size()];
  if (record.begin.words != segment.words.size() ||
      !expected.starts_with(segment, checked_words_, checked_ops_))
    return std::nullopt;
  for (std::size_t i = 0; i < record.path_views.size(); ++i) {
    // A view with no op yet is from an earlier recalled sweep, and so is the same as it was.
    const Tensor& view = segment.values[record.path_views[i]];
    if (view.defined() && node_of(view).op != nullptr && !node_of(view).op->same_as(*record.view_ops[i]))
      return std::nullopt;
  }

  segment.words.insert(segment.words.end(), &expected.words[record.begin.words],
                       expected.words.data() + record.end.words);
  for (std::size_t i = record.begin.compared; i < record.end.compared; ++i)
    segment.compared.push_back(expected.compared[i].get());
  checked_words_ = record.end.words;
  checked_ops_ = record.end.compared;
  for (const Tensor& input : record.inputs)
    segment.add_input(node_of(input), input.rank() == 0 ? Varies::seldom : Varies::freely);
  segment.frame.offsets.insert(segment.frame.offsets.end(), record.offsets.begin(), record.offsets.end());
  segment.frame.ops.insert(segment.frame.ops.end(), record.bound_ops.begin(), record.bound_ops.end());
  segment.operands.insert(segment.operands.end(), record.operands.begin(), record.operands.end());
  segment.values.resize(record.end.values);
  segment.pending_readers.resize(record.end.values);

  const std::uint64_t first_order = Recording::current()->skip_orders(record.values.size());
  segment.calls.push_back({.kind = Segment::Call::recalled,
                           .index = static_cast<Id>(sweeps_.size()),
                           .first_value = static_cast<Id>(record.begin.values),
                           .operands_end = static_cast<std::uint32_t>(record.end.operands),
                           .order = first_order});
  sweeps_.push_back({.ran = nullptr,
                     .recalled = &record,
                     .graph = detail::is_recording() ? Recording::current()->graphs.id : 0});
  is_complete_ = false;

  Tensors gradients(record.gradients.size());
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const Id number = record.gradients[i];
    if (number == none) continue;
    if (!segment.values[number].defined()) segment.values[number] = new_value(record, number, first_order);
    gradients[i] = segment.values[number];
  }
  return gradients;
}

void Sweeps::begin() {
  sweeps_.emplace_back();
  running_.emplace(SweepRecord{Extent(segment_), Extent(segment_), {}, {}});
}

void Sweeps::passes_through(const Node& head) {
  // Users' rules always run. A call that is not pure, such as a hook's, may differ while its key does not.
  if (!head.op->traits().pure || !is_built_in(*head.op)) running_.reset();
  if (running_ && head.is_view) running_->path_views.push_back(static_cast<Id>(head.payload));
}

void Sweeps::end(const Tensors& gradients) {
  if (!running_) return;
  running_->end = Extent(segment_);
  for (const Tensor& gradient : gradients) {
    if (gradient.defined() && (!segment_.holds(node_of(gradient)) ||
                               std::cmp_less(node_of(gradient).payload, running_->begin.values)))
      return;
    running_->gradients.push_back(gradient.defined() ? static_cast<Id>(node_of(gradient).payload) : none);
  }
  sweeps_.back().ran = std::make_unique<SweepRecord>(std::move(*running_));
}

void Sweeps::make_calls(const Sweep& sweep, std::uint64_t first_order, PoolVector<Segment::Call>& calls) {
  const SweepRecord& record = *sweep.recalled;
  std::size_t next_operand = record.begin.operands;
  for (Segment::Call call : record.calls) {
    PoolVector<Array*> inputs;
    for (; next_operand < call.operands_end; ++next_operand) {
      const Id code = segment_.operands[next_operand];
      const bool is_pending = code % 4 == Segment::made_here;
      if (is_pending) ++segment_.pending_readers[code / 4];
      node_of(inputs.emplace_back(&node_of((is_pending ? segment_.values : segment_.inputs)[code / 4])))
          .note_use(sweep.graph);
    }
    for (Id number = call.first_value; number < call.first_value + call.output_count; ++number) {
      Tensor& value = segment_.values[number];
      if (!value.defined()) value = new_value(record, number, first_order);
      if (number > call.first_value) node_of(segment_.values[number - 1]).add_next_output(node_of(value));
    }
    const SweepRecord::Made& made = record.values[call.first_value - record.begin.values];
    Node& head = node_of(segment_.values[call.first_value]);
    head.link(made.op, inputs);
    head.is_view = made.is_view;
    head.has_offset = made.has_offset;
    head.differentiable = made.differentiable;
    call.order = head.order;
    calls.push_back(call);
  }
}

void Sweeps::complete() {
  if (std::exchange(is_complete_, true)) return;
  PoolVector<Segment::Call> calls;
  for (const Segment::Call& call : segment_.calls) {
    if (call.kind == Segment::Call::recalled) {
      make_calls(sweeps_[call.index], call.order, calls);
    } else {
      calls.push_back(call);
    }
  }
  segment_.calls = std::move(calls);
}

void Sweeps::fill(SweepRecord& record) const {
  const Segment& segment = segment_;
  const auto copy = [&](auto& to, const auto& from, std::size_t Extent::* list) {
    to.assign(from.begin() + record.begin.*list, from.begin() + record.end.*list);
  };
  copy(record.operands, segment.operands, &Extent::operands);
  copy(record.offsets, segment.frame.offsets, &Extent::offsets);
  copy(record.bound_ops, segment.frame.ops, &Extent::ops);
  copy(record.inputs, segment.inputs, &Extent::inputs);
  for (Tensor& input : record.inputs) input = detail::share_elements(input);
  for (const Id view : record.path_views) record.view_ops.push_back(node_of(segment.values[view]).op);
  for (auto call = std::ranges::upper_bound(segment.calls, record.begin.words, {}, &Segment::Call::words_end);
       call != segment.calls.end() && call->words_end <= record.end.words; ++call) {
    record.calls.push_back(*call);
  }
  for (std::size_t number = record.begin.values; number < record.end.values; ++number) {
    const Node& node = node_of(segment.values[number]);
    record.values.push_back({node, node.op, node.is_view, node.has_offset, node.differentiable});
  }
}

KnownKey Sweeps::known_key() const {
  KnownKey key{.words = {segment_.words.begin(), segment_.words.end()}, .compared = {}, .sweeps = {}};
  for (const Segment::Call& call : segment_.calls) {
    const OpHandle& op = call.kind == Segment::Call::write ? segment_.write_ops[call.index]
                                                           : node_of(segment_.values[call.first_value]).op;
    if (key.compared.size() < segment_.compared.size() && op.get() == segment_.compared[key.compared.size()])
      key.compared.push_back(op);
  }
  for (const Sweep& sweep : sweeps_) {
    std::optional<SweepRecord>& record = key.sweeps.emplace_back();
    if (sweep.recalled != nullptr) record = *sweep.recalled;
    if (sweep.ran != nullptr) fill(record.emplace(*sweep.ran));
  }
  return key;
}

}  // namespace xg::compiler
