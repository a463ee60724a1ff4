#include "xgrad/op.hpp"

#include <limits>

#include <mutex>

#include "graph/call.hpp"
#include "graph/cell.hpp"
#include "kernels/layout.hpp"

namespace xg {

using detail::Node;

void detail::fail_position(const Op& op, std::string_view what, Index position, Index count) {
  fail(op.name(), "it asked for ", what, ' ', position, ", but has ", count, ' ', what,
       count == 1 ? "" : "s");
}

void Op::infer(InferContext& ctx) const { ctx.add_output(ctx.input(0).shape, ctx.input(0).dtype); }

void Op::grad(GradientContext& /*ctx*/) const {
  fail(name(), "it has no derivative; give it a grad, or build it with set_differentiable(false)");
}

std::vector<Tensor> Op::batch(const BatchContext& /*ctx*/) const { return {}; }

namespace {

void check_output(const Op& op, detail::Outputs& outputs, const Shape& shape, DType dtype) {
  if (!shape.empty()) detail::check_shape(op.name(), shape, dtype);
  if (outputs.size() == 0) return;
  if (outputs[0].is_view) fail(op.name(), "a view must be an op's only output");
  constexpr Index most = std::numeric_limits<decltype(Node::output_index)>::max();
  if (outputs.size() == most) fail(op.name(), "an op has at most ", most, " outputs");
}

}  // namespace

[[gnu::flatten]] void InferContext::add_output(const Shape& shape, DType dtype) {
  check_output(op_, outputs_, shape, dtype);
  outputs_.add(detail::new_node(dtype, shape));
}

void InferContext::add_output(const Shape& shape, DType dtype, const Strides& strides) {
  check_output(op_, outputs_, shape, dtype);
  outputs_.add(detail::new_node(dtype, shape, strides));
  if (!kernels::is_dense(outputs_[outputs_.size() - 1]))
    fail(op_.name(), "strides ", strides, " are not dense for shape ", shape);
}

void InferContext::add_view(const Shape& shape, const Strides& strides) {
  if (outputs_.size() > 0) fail(op_.name(), "a view must be an op's only output");
  detail::check_shape(op_.name(), shape, input(0).dtype);
  outputs_.add(detail::new_node(input(0).dtype, shape, strides));
  outputs_[0].is_view = true;
}

void InferContext::add_view(const Shape& shape, const Strides& strides, Index offset) {
  add_view(shape, strides);
  outputs_[0].has_offset = true;
  outputs_[0].payload = offset;
}

const Array& ComputeContext::input_mut_array(Index i) const {
  input_array(i);
  if (written_.empty() || written_[i] == nullptr)
    fail(op_.name(), "input ", i, " is immutable; pass Input::mut(variable) to write it");
  return *written_[i];
}

const Array& ComputeContext::pack_input(Index i) const {
  const Array& input = input_array(i);
  if (input.row_major) return input;
  // `compute` may call this from several threads. The copy is made outside the lock.
  static constinit std::mutex mutex;
  std::unique_lock lock(mutex);
  packed_inputs_.resize(inputs_.size());
  Tensor& packed = packed_inputs_[i];
  if (!packed.defined()) {
    lock.unlock();
    Tensor copy = detail::share_elements(tensor(input));
    lock.lock();
    if (!packed.defined()) packed = std::move(copy);
  }
  return detail::node_of(packed);
}

Index GradientContext::input_count() const { return static_cast<const Node&>(node_).input_count; }

const Tensor& GradientContext::input(Index i) const {
  const Node& node = static_cast<const Node&>(node_);
  if (i < 0 || i >= node.input_count) detail::fail_position(*node.op, "input", i, node.input_count);
  return node.inputs()[i];
}

Tensor GradientContext::output(Index i) const {
  return detail::handle_to(static_cast<const Node&>(node_).output(i));
}

bool GradientContext::has_output_grad(Index i) const {
  return output_grads_[static_cast<const Node&>(node_).output(i).output_index].defined();
}

const Tensor& GradientContext::output_grad(Index i) {
  if (!has_output_grad(i)) {
    const Node& output = static_cast<const Node&>(node_).output(i);
    output_grads_[i] = detail::repeated_zero(output.shape, output.dtype);
  }
  return output_grads_[i];
}

bool GradientContext::needs_grad(Index i) const {
  input(i);
  return slots_[i] >= 0;
}

void GradientContext::set(Index i, Tensor gradient, const Region* part) {
  if (!needs_grad(i)) return;
  if (!gradient.defined())
    fail(static_cast<const Node&>(node_).op->name(), "its grad gave an empty Tensor for input ", i);
  deliver(i, std::move(gradient), part);
}

}  // namespace xg
