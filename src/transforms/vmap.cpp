// `f` runs once on placeholders for one row. The calls that depend on them wait, and are then made
// again on the whole batch through the ops' batching rules, as ordinary calls that any enclosing
// transform sees.
#include "xgrad/vmap.hpp"

#include <algorithm>
#include <ranges>

#include "graph/deferral.hpp"
#include "ops/common.hpp"
#include "xgrad/creation.hpp"

namespace xg::detail {
namespace {

Leaves loop_over_rows(const Node& head, const BatchContext& ctx, Index output_count) {
  std::vector<Leaves> rows(output_count);
  Leaves inputs(ctx.input_count());
  for (Index row = 0; row < ctx.batch_size(); ++row) {
    for (Index i = 0; i < ctx.input_count(); ++i) {
      inputs[i] =
          ctx.is_batched(i) ? reshape(slice(ctx.input(i), 0, row, row + 1), ctx.row_shape(i)) : ctx.input(i);
    }
    const Leaves outputs = ctx.call_again(inputs);
    for (Index i = 0; i < output_count; ++i) rows[i].push_back(outputs[i]);
  }
  Leaves stacked(output_count);
  for (Index i = 0; i < output_count; ++i) {
    stacked[i] = ctx.batch_size() > 0
                     ? stack(rows[i])
                     : repeated_zero(Shape{0}.joined(head.output(i).shape), head.output(i).dtype);
  }
  return stacked;
}

Leaves call_on_batch(const Node& head, Index output_count, std::span<const Tensor> inputs, Index size) {
  std::optional<PausedGraphs> paused;
  if (head.declared_constant) paused.emplace();
  const BatchContext ctx(head, inputs, size);
  Leaves outputs = head.op->batch(ctx);
  if (outputs.empty()) return loop_over_rows(head, ctx, output_count);
  if (std::ssize(outputs) != output_count)
    fail(head.op->name(), "its batch rule gave ", outputs.size(), " outputs, not ", output_count);
  for (Index i = 0; i < output_count; ++i) {
    const Shape expected = Shape{size}.joined(head.output(i).shape);
    if (outputs[i].shape() != expected || outputs[i].dtype() != head.output(i).dtype) {
      fail(head.op->name(), "its batch rule gave ", outputs[i].dtype(), ' ', outputs[i].shape(), ", not ",
           head.output(i).dtype, ' ', expected);
    }
  }
  return outputs;
}

class Batching final : public Deferral {
 public:
  explicit Batching(Index size) : size_(size) {}
  Batching(const Batching&) = delete;
  Batching& operator=(const Batching&) = delete;
  ~Batching() {
    for (const Waiting& call : calls_ | std::views::reverse) abandon(node_of(call.head));
  }

  /// A value that stands for one row of `batch`.
  Tensor row_of(const Tensor& batch) {
    Tensor row = waiting_node(level(), Array(nullptr, batch.dtype(), batch.shape().sub(1, batch.rank())));
    defer(row, 1, {});
    values_.back().batch = batch;
    return row;
  }

  /// The batch of each result.
  Leaves finish(const Leaves& results) {
    set_active(false);
    const auto count_reader = [&](const Tensor& row) {
      if (holds(node_of(row))) ++value_of(row).readers;
    };
    std::ranges::for_each(results, count_reader);
    for (const Waiting& call : calls_ | std::views::reverse) {
      if (is_needed(call)) std::ranges::for_each(node_of(call.head).inputs(), count_reader);
    }

    for (const Waiting& call : calls_) {
      if (!is_needed(call)) continue;
      const Node& head = node_of(call.head);
      Tensors inputs;
      for (const Tensor& input : head.inputs())
        inputs.push_back(holds(node_of(input)) ? read_batch(input) : input);
      Leaves outputs = call_on_batch(head, call.output_count, inputs, size_);
      for (Index i = 0; i < call.output_count; ++i) values_[head.payload + i].batch = std::move(outputs[i]);
    }
    Leaves batches;
    for (const Tensor& result : results) {
      batches.push_back(holds(node_of(result)) ? read_batch(result)
                                               : broadcast_to(result, Shape{size_}.joined(result.shape())));
    }
    return batches;
  }

  void defer(Tensor head, Index output_count, std::span<const Variable* const> written) override {
    if (!written.empty()) defer_write(node_of(head).op, {}, written);
    // These nodes never have elements, so the payload is free to say where their batches are.
    node_of(head).payload = std::ssize(values_);
    values_.resize(values_.size() + output_count);
    calls_.push_back({std::move(head), output_count});
  }

  void defer_write(OpHandle op, Arrays /*inputs*/, std::span<const Variable* const> /*written*/) override {
    fail(op->name(), "under vmap it would write a different value for each row; return the value instead");
  }

  void demand(const Node& node) override {
    fail("vmap", "a value of shape ", node.shape,
         " differs from row to row, so it cannot be read here; choose with where(), or return it");
  }

  Tensor row_number() override {
    if (!row_number_.defined()) row_number_ = row_of(arange(size_));
    return row_number_;
  }

 private:
  struct Waiting {
    Tensor head;
    Index output_count;
  };
  struct Batched {
    Tensor batch;
    Index readers = 0;
  };

  bool claims(Arrays operands) const override {
    return std::ranges::any_of(operands, [&](Array* operand) { return holds(node_of(operand)); });
  }

  Batched& value_of(const Tensor& row) {
    return values_[node_of(row).head->payload + node_of(row).output_index];
  }

  /// The last reader takes the batch away, so that it is freed as it would be in a plain call.
  Tensor read_batch(const Tensor& row) {
    Batched& value = value_of(row);
    return --value.readers == 0 ? std::move(value.batch) : value.batch;
  }

  bool is_needed(const Waiting& call) const {
    const Node& head = node_of(call.head);
    if (head.op == nullptr) return false;
    const auto outputs = std::span(values_).subspan(head.payload, call.output_count);
    return !head.op->traits().pure ||
           std::ranges::any_of(outputs, [](const Batched& output) { return output.readers > 0; });
  }

  Index size_;
  kernels::PoolVector<Waiting> calls_;
  kernels::PoolVector<Batched> values_;
  Tensor row_number_;
};

}  // namespace

Leaves vmap(const TensorFunction& f, const Leaves& inputs, std::span<const std::optional<Index>> axes,
            Index out_axis) {
  Leaves arguments(inputs.size());
  std::optional<Index> size;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!axes[i]) continue;
    const Index axis = ops::axis_of("vmap", *axes[i], inputs[i]);
    arguments[i] = axis == 0 ? inputs[i] : moveaxis(inputs[i], axis, 0);
    if (size.value_or(arguments[i].size(0)) != arguments[i].size(0)) {
      fail("vmap", "Tensor ", i, " of shape ", inputs[i].shape(), " has ", arguments[i].size(0),
           " rows along axis ", axis, ", but an earlier one has ", *size);
    }
    size = arguments[i].size(0);
  }
  if (!size) fail("vmap", "no argument is batched, so there are no rows");

  Batching batching(*size);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    arguments[i] = axes[i] ? batching.row_of(arguments[i]) : identity(inputs[i]);
  Leaves results = batching.finish(f(arguments));
  for (Tensor& result : results) {
    if (ops::axis_of("vmap", out_axis, result) != 0) result = moveaxis(result, 0, out_axis);
  }
  return results;
}

}  // namespace xg::detail
