#include "graph/call.hpp"

#include <algorithm>

#include "graph/cell.hpp"
#include "graph/deferral.hpp"
#include "graph/placement.hpp"
#include "kernels/cpu/copy.hpp"
#include "kernels/layout.hpp"

namespace xg::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local Watcher* Watcher::innermost_ = nullptr;

namespace {

using Written = std::span<const Variable* const>;

[[gnu::noinline]] void bring_to_host(std::initializer_list<Arrays> lists) {
  for (const Arrays arrays : lists) {
    for (Array* array : arrays) {
      if (array != nullptr) will_read_on_host(node_of(array));
    }
  }
}

/// One call, from its shape rule to its place in the recording.
class Call {
 public:
  Call(Outputs& outputs, OpHandle&& op, Arrays inputs, CallOptions options, Written variables = {})
      : outputs_(outputs),
        op_(std::move(op)),
        inputs_(inputs),
        variables_(variables),
        declared_constant_(!options.differentiable) {
    InferContext context(*op_, inputs, outputs);
    op_->infer(context);
    if (options.needs_one_output && outputs.size() != 1) {
      fail(op_->name(), "it has ", outputs.size(), " outputs, and build() returns one; use build_all()");
    }
    if (!is_recording()) return;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!is_mutable(i)) node_of(inputs[i]).note_use(Recording::current()->graphs.id);
    }
    const auto floating = [](const Array* array) { return is_differentiable(array->dtype); };
    differentiable_ = options.differentiable && op_->traits().differentiable &&
                      std::ranges::any_of(outputs.arrays(), floating) &&
                      std::ranges::any_of(inputs, floating);
  }

  const Op& op() const { return *op_; }
  bool differentiable() const { return differentiable_; }

  void run(Arrays written = {}) {
    for (Watcher* watcher = Watcher::innermost(); watcher != nullptr; watcher = watcher->outer())
      watcher->starting(*op_);
    if (outputs_.size() == 1 && outputs_[0].is_view) {
      outputs_[0].share(node_of(inputs_[0]), outputs_[0].payload);
    } else if (!calls_are_placed.load(std::memory_order_relaxed)) [[likely]] {
      compute(written);
    } else if (!runs_on_gpu(op_, inputs_, outputs_.arrays(), written)) {
      bring_to_host({inputs_});
      for (Array* next : written) {
        if (next != nullptr) will_write_on_host(node_of(next));
      }
      compute(written);
    }
    for (Watcher* watcher = Watcher::innermost(); watcher != nullptr; watcher = watcher->outer()) {
      bring_to_host({inputs_, outputs_.arrays(), written});
      watcher->finished(*op_, inputs_, outputs_.arrays(), written);
    }
  }

  void record(Arrays inputs) {
    if (differentiable_) link(inputs).settle();
  }

  void defer_to(Deferral& deferral) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (is_mutable(i)) continue;
      const Node& input = node_of(inputs_[i]);
      const bool will_exist = input.state == Node::State::ready ||
                              (input.state == Node::State::waiting && input.level != 0 && is_ours(input));
      if (!will_exist) require_elements(op_->name(), input);
    }
    if (variables_.empty()) return defer_with(deferral, inputs_);
    if (outputs_.size() == 0) return deferral.defer_write(std::move(op_), inputs_, variables_);
    kernels::PoolVector<Array*> edges(inputs_.begin(), inputs_.end());
    Tensors old_values(edges.size());
    for (std::size_t i = 0; i < edges.size(); ++i) {
      if (is_mutable(i))
        edges[i] = differentiable_ ? &node_of(old_values[i] = stop_gradient(*variables_[i])) : nullptr;
    }
    defer_with(deferral, edges);
  }

 private:
  void defer_with(Deferral& deferral, Arrays edges) {
    // A call with no outputs still needs a head to stand for it.
    Tensor head = outputs_.size() == 0 ? new_node(DType::boolean, Shape{0}) : handle_to(outputs_[0]);
    for (Node* output = &link(edges, node_of(head)); output != nullptr; output = output->next_output) {
      output->state = Node::State::waiting;
      output->level = deferral.level();
    }
    deferral.defer(std::move(head), outputs_.size(), variables_);
  }

  void compute(Arrays written) {
    if (!reuses_spare_input()) {
      for (Array* output : outputs_.arrays()) node_of(output).allocate();
    }
    for (std::size_t i = 0; i < written.size() && !op_->traits().overwrites; ++i) {
      if (written[i] != nullptr) kernels::copy(*inputs_[i], *written[i]);
    }
    ComputeContext context(*op_, inputs_, outputs_.arrays(), written);
    op_->compute(context);
  }

  bool reuses_spare_input() {
    if (inputs_.empty() || !node_of(inputs_[0]).is_spare) [[likely]]
      return false;
    Node& in = node_of(inputs_[0]);
    Node& out = outputs_[0];
    const bool fits = op_->traits().form == OpTraits::Form::pointwise && in.dtype == out.dtype &&
                      in.shape == out.shape && kernels::same_strides(in, out) &&
                      in.data == in.buffer->elements() && !in.buffer->is_shared() &&
                      !in.head->needs_own_elements() && Watcher::innermost() == nullptr;
    if (!fits) return false;
    will_write_on_host(in);
    out.share(in, 0);
    in.state = Node::State::dropped;
    return true;
  }

  bool is_mutable(std::size_t input) const { return !variables_.empty() && variables_[input] != nullptr; }

  Node& link(Arrays inputs) { return link(inputs, outputs_[0]); }

  Node& link(Arrays inputs, Node& head) {
    head.link(std::move(op_), inputs);
    head.differentiable = differentiable_;
    head.declared_constant = declared_constant_;
    head.writes = !variables_.empty();
    for (Index i = 1; i < outputs_.size(); ++i) outputs_[i - 1].add_next_output(outputs_[i]);
    return head;
  }

  Outputs& outputs_;
  OpHandle op_;
  Arrays inputs_;
  Written variables_;
  bool declared_constant_;
  bool differentiable_ = false;
};

void require_ready(const Op& op, const Node& input) {
  if (input.state != Node::State::ready) [[unlikely]]
    require_elements(op.name(), input);
}

/// Runs a call that writes. Its Variables change together, and only if `compute` returns.
void write_now(Outputs& outputs, OpHandle op, std::span<Array*> inputs, Written variables,
               CallOptions options) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (variables[i] == nullptr) require_ready(*op, node_of(inputs[i]));
  }
  const CellLocks locks(variables);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (variables[i] != nullptr) inputs[i] = &node_of(Access::cell(*variables[i]).value);
  }
  Call call(outputs, std::move(op), inputs, options, variables);

  kernels::PoolVector<Array*> edges(inputs.begin(), inputs.end());
  kernels::PoolVector<Array*> written(inputs.size());
  Tensors held(2 * inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (variables[i] == nullptr) continue;
    Cell& cell = Access::cell(*variables[i]);
    if (call.differentiable()) {
      // The rule sees the old value, as a constant: gradients do not flow through a write.
      edges[i] = &node_of(held[inputs.size() + i] = share_elements(cell.value));
    }
    // A watcher may still undo the call.
    const bool in_place =
        call.op().traits().overwrites && cell.is_unseen() && Watcher::innermost() == nullptr;
    written[i] = in_place ? inputs[i] : &node_of(held[i] = cell.successor());
  }
  call.run(written);
  call.record(edges);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (held[i].defined()) Access::cell(*variables[i]).value = std::move(held[i]);
  }
}

void require_distinct(const Op& op, Written variables) {
  auto written = kernels::reserved<std::pair<std::uint64_t, std::size_t>>(variables.size());
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (variables[i] != nullptr) written.emplace_back(variables[i]->id(), i);
  }
  std::ranges::sort(written);
  const auto twice = std::ranges::adjacent_find(written, {}, [](const auto& entry) { return entry.first; });
  if (twice != written.end()) {
    fail(op.name(), "inputs ", twice->second, " and ", std::next(twice)->second,
         " are the same Variable, and both are mutable");
  }
}

class Identity : public Op {
 public:
  explicit Identity(bool differentiable)
      : Op({.form = OpTraits::Form::linear,
            .reads = OpTraits::Reads::nothing,
            .differentiable = differentiable,
            .pure = true}) {}
  std::string_view name() const override { return traits().differentiable ? "identity" : "stop_gradient"; }
  void infer(InferContext& ctx) const override { ctx.add_view(ctx.input(0).shape, ctx.input(0).strides); }
  void compute(ComputeContext& /*ctx*/) const override {}
  void grad(GradientContext& ctx) const override { ctx.set_input_grad(0, ctx.output_grad(0)); }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return ctx.call_again({ctx.input(0)}); }
};

}  // namespace

std::vector<Tensor> Outputs::take_all() {
  std::vector<Tensor> all(count_);
  for (Index i = 0; i < size(); ++i) all[i] = take(i);
  return all;
}

[[gnu::flatten]] void call_into(Outputs& outputs, OpHandle op, Arrays inputs, CallOptions options) {
  Call call(outputs, std::move(op), inputs, options);
  if (Deferral* deferral = Deferral::claimant(inputs)) {
    call.defer_to(*deferral);
    return;
  }
  for (Array* input : inputs) require_ready(call.op(), node_of(input));
  call.run();
  call.record(inputs);
}

void call_into(Outputs& outputs, OpHandle op, std::span<const Argument> operands, CallOptions options) {
  WriteOperands all(operands.size());
  for (const Argument& operand : operands)
    operand.written != nullptr ? all.write(*operand.written) : all.read(*operand.tensor);
  const auto writes = std::ranges::count_if(operands, &Argument::written);
  if (writes == 0) return call_into(outputs, std::move(op), all.inputs(), options);
  if (writes > 1) require_distinct(*op, all.variables());
  call_into(outputs, std::move(op), all, options);
}

void call_into(Outputs& outputs, OpHandle op, WriteOperands& operands, CallOptions options) {
  if (Deferral* deferral = Deferral::claimant(operands.inputs())) {
    Call(outputs, std::move(op), operands.inputs(), options, operands.variables()).defer_to(*deferral);
  } else {
    write_now(outputs, std::move(op), operands.inputs(), operands.variables(), options);
  }
}

Tensor call(OpHandle op, Arrays inputs) {
  Outputs outputs;
  call_into(outputs, std::move(op), inputs);
  return outputs.take(0);
}

std::vector<Tensor> call_all(OpHandle op, std::span<const Tensor> inputs, CallOptions options) {
  kernels::PoolVector<Array*> operands(inputs.size());
  std::ranges::transform(inputs, operands.begin(), [](const Tensor& input) { return &node_of(input); });
  Outputs outputs;
  call_into(outputs, std::move(op), operands, options);
  return outputs.take_all();
}

Tensor identity(const Tensor& x) {
  static const Identity op(true);
  return call(static_handle(op), x);
}

}  // namespace xg::detail

xg::Tensor xg::stop_gradient(const Tensor& x) {
  static const detail::Identity op(false);
  return detail::call(detail::static_handle(op), x);
}
