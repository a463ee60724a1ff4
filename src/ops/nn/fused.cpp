#include "ops/nn/fused.hpp"

#include "ops/batching.hpp"
#include "ops/cuts.hpp"
#include "xgrad/derivatives.hpp"

namespace xg::ops {
namespace {

Index count_before(BackwardSignature::Positions positions, Index i) {
  return static_cast<Index>((positions << (positions.size() - i)).count());
}

/// The gradients of `f` by the `chosen` arguments. An empty seed stands for zeros.
TensorList pull_back(const Composition& f, const TensorList& arguments, const Shape& chosen,
                     const TensorList& seeds) {
  TensorList varied;
  for (const Index i : chosen) varied.push_back(arguments[i]);
  const auto of_chosen = [&](const TensorList& given) {
    TensorList all = arguments;
    for (Index i = 0; i < chosen.size(); ++i) all[chosen[i]] = given[i];
    return f(all);
  };
  return vjp(of_chosen, varied, seeds).second;
}

}  // namespace

void BackwardSignature::call_for(GradientContext& ctx, OpHandle backward, Index first_saved) const {
  if (arrived.none()) {
    for (Index i = 0; i < inputs; ++i) ctx.set_zero_grad(i);
    return;
  }
  auto operands = kernels::reserved<Tensor>(inputs + saved + arrived.count());
  for (Index i = 0; i < inputs; ++i) operands.push_back(ctx.input(i));
  for (Index i = 0; i < saved; ++i) operands.push_back(ctx.output(first_saved + i));
  for (Index i = 0; i < results; ++i) {
    if (arrived[i]) operands.push_back(ctx.output_grad(i));
  }
  auto nodes = kernels::reserved<Array*>(operands.size());
  for (const Tensor& operand : operands) nodes.push_back(&detail::node_of(operand));
  detail::Outputs gradients;
  detail::call_into(gradients, std::move(backward), nodes);
  for (Index i = 0; i < inputs; ++i) {
    if (wanted[i]) ctx.set_input_grad(i, gradients.take(count_before(wanted, i)));
  }
}

TensorList BackwardSignature::by_composition(const TensorList& operands, const Composition& compose) const {
  Shape chosen;
  for (Index i = 0; i < inputs; ++i) {
    if (wanted[i]) chosen.push_back(i);
  }
  TensorList seeds(results);
  for (Index i = 0; i < std::ssize(seeds); ++i) {
    if (arrived[i]) seeds[i] = operands[inputs + saved + count_before(arrived, i)];
  }
  return pull_back(compose, {operands.begin(), operands.begin() + inputs}, chosen, seeds);
}

void BackwardSignature::differentiate(GradientContext& ctx, const Composition& compose) const {
  TensorList operands;
  Shape chosen;
  for (Index i = 0; i < ctx.input_count(); ++i) {
    operands.push_back(ctx.input(i));
    if (i >= inputs && i < inputs + saved) {
      ctx.set_zero_grad(i);
    } else if (ctx.needs_grad(i)) {
      chosen.push_back(i);
    }
  }
  if (chosen.empty()) return;
  TensorList seeds(wanted.count());
  for (Index i = 0; i < std::ssize(seeds); ++i) {
    if (ctx.has_output_grad(i)) seeds[i] = ctx.output_grad(i);
  }
  const TensorList gradients = pull_back(
      [&](const TensorList& given) { return by_composition(given, compose); }, operands, chosen, seeds);
  for (Index i = 0; i < chosen.size(); ++i) ctx.set_input_grad(chosen[i], gradients[i]);
}

TensorList BackwardSignature::batch(const BatchContext& ctx, const Composition& compose) const {
  return by_composition(batched_inputs(ctx), compose);
}

std::optional<Cut> BackwardSignature::cut(std::optional<Cut> of_layer) const {
  if (!of_layer) return std::nullopt;
  Cut cut{of_layer->inputs.joined(Shape::filled(saved + count_before(arrived, results), 0)), {}};
  for (Index i = 0; i < inputs; ++i) {
    if (wanted[i]) cut.outputs.push_back(cut.inputs[i]);
  }
  return cut;
}

std::optional<Cut> if_dense(const ComputeContext& ctx, std::optional<Cut> cut) {
  for (Index i = 0; cut && i < ctx.output_count(); ++i) {
    if (cut->outputs[i] != Cut::whole && cut->outputs[i] != slowest_axis(ctx.output_array(i)))
      return std::nullopt;
  }
  return cut;
}

const Array* BackwardCall::result_grad(Index i) const {
  if (!signature_.arrived[i]) return nullptr;
  return &saved(signature_.saved + count_before(signature_.arrived, i));
}

const Array* BackwardCall::input_grad(Index i) const {
  return signature_.wanted[i] ? &ctx_.output_array(count_before(signature_.wanted, i)) : nullptr;
}

TensorList batch_by_composition(const BatchContext& ctx, const Composition& compose, Index outputs) {
  TensorList results = compose(batched_inputs(ctx));
  for (Index i = std::ssize(results); i < outputs; ++i) {
    results.push_back(detail::repeated_zero(with_batch(ctx, ctx.output_row_shape(i)), results[0].dtype()));
  }
  return results;
}

Tensor operand_or(std::string_view op, std::string_view what, const Tensor& given, const Shape& shape,
                  DType dtype, int usual) {
  if (!given.defined()) return broadcast_to(as_dtype(op, usual, dtype), shape);
  if (given.shape() != shape) fail(op, what, " has shape ", given.shape(), "; it must be ", shape);
  return as_dtype(given, dtype);
}

}  // namespace xg::ops
