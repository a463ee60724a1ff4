#include "ops/batching.hpp"

namespace xg {

const Tensor& BatchContext::input(Index i) const {
  if (i < 0 || i >= input_count())
    detail::fail_position(*static_cast<const detail::Node&>(node_).op, "input", i, input_count());
  return inputs_[i];
}

Tensor BatchContext::batched_input(Index i) const {
  return is_batched(i) ? input(i) : broadcast_to(input(i), ops::with_batch(*this, row_shape(i)));
}

const Shape& BatchContext::row_shape(Index i) const {
  input(i);
  return static_cast<const detail::Node&>(node_).inputs()[i].shape();
}

const Shape& BatchContext::output_row_shape(Index i) const {
  return static_cast<const detail::Node&>(node_).output(i).shape;
}

std::vector<Tensor> BatchContext::call_again(std::span<const Tensor> inputs) const {
  return detail::call_all(static_cast<const detail::Node&>(node_).op, inputs);
}

namespace ops {

Tensor aligned_input(const BatchContext& ctx, Index i, Index rank) {
  if (!ctx.is_batched(i)) return ctx.input(i);
  const Shape& row = ctx.row_shape(i);
  return as_shape(ctx.input(i), with_batch(ctx, Shape::filled(rank - row.size(), 1).joined(row)));
}

std::vector<Tensor> batched_inputs(const BatchContext& ctx) {
  std::vector<Tensor> inputs(ctx.input_count());
  for (Index i = 0; i < ctx.input_count(); ++i) inputs[i] = ctx.batched_input(i);
  return inputs;
}

std::vector<Tensor> call_on_whole_batch(const BatchContext& ctx) {
  return ctx.call_again(batched_inputs(ctx));
}

Tensor merge_batch(const Tensor& x) { return flatten(x, 0, 1); }

Tensor split_batch(const BatchContext& ctx, const Tensor& x) {
  return reshape(x, with_batch(ctx, ctx.output_row_shape(0)));
}

std::vector<Tensor> call_on_merged_batch(const BatchContext& ctx) {
  std::vector<Tensor> inputs = batched_inputs(ctx);
  for (Tensor& input : inputs) input = merge_batch(input);
  std::vector<Tensor> outputs = ctx.call_again(inputs);
  for (Tensor& output : outputs) output = split_batch(ctx, output);
  return outputs;
}

}  // namespace ops
}  // namespace xg
