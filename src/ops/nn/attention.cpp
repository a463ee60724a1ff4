#include "kernels/cpu/nn/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/matmul.hpp"
#include "ops/nn/fused.hpp"
#include "ops/settings.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/matmul.hpp"
#include "xgrad/sequences.hpp"

namespace xg {

using namespace ops;

namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

/// Dense strides for `shape`, with the axes in the order that they have in `model` but the last one fastest.
Strides strides_like(const Array& model, const Shape& shape) {
  const Index last = shape.size() - 1;
  return kernels::strides_in_order(
      shape, kernels::memory_order(model.shape.sub(0, last), model.strides.sub(0, last)).joined({last}));
}

struct Attention : LayerDefaults, AttentionForm {
  AttentionForm settings() const { return *this; }

  static constexpr bool takes_leading_axes = true;
  static std::string_view name() { return "attention"; }
  static std::string_view backward_name() { return "attention_backward"; }
  static Index outputs() { return 1; }
  static Strides gradient_strides(Index /*i*/, const Array& input) {
    return strides_like(input, input.shape);
  }

  /// Heads that were split from the query's width can be merged again by a view.
  static void infer(InferContext& ctx) {
    Shape shape = ctx.input(0).shape;
    shape.back() = ctx.input(2).shape.back();
    ctx.add_output(shape, ctx.input(0).dtype, strides_like(ctx.input(0), shape));
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const {
    if (ctx.input_array(0).rank() == 2) return std::nullopt;
    return Cut{Shape::filled(3 + Index{masked} + Index{dropped}, 0), {0}};
  }
  /// `array(i)` gives what belongs to input `i`.
  kernels::AttentionArrays by_role(const auto& array) const {
    return {array(0), array(1), array(2), masked ? array(3) : nullptr,
            dropped ? array(masked ? 4 : 3) : nullptr};
  }
  void forward(ComputeContext& ctx) const {
    kernels::attention({scale, causal}, by_role([&](Index i) { return &ctx.input_array(i); }),
                       ctx.output_array(0));
  }
  void backward(const BackwardCall& call) const {
    kernels::attention_backward({scale, causal}, by_role([&](Index i) { return &call.input(i); }),
                                *call.result_grad(0), by_role([&](Index i) { return call.input_grad(i); }));
  }

  TensorList compose(const TensorList& in) const {
    Tensor scores = matmul(in[0], swapaxes(in[1], -1, -2)) * scale;
    if (masked) scores += in[3];
    if (causal)
      scores = where(arange(in[1].size(-2)) <= expand_dims(arange(in[0].size(-2)), 1), scores, hidden);
    Tensor weights;
    if (masked && scores.size() > 0) {
      const Tensor sees_nothing = max(stop_gradient(scores), -1, {.keepdims = true}) == hidden;
      weights = where(sees_nothing, 0, softmax(where(sees_nothing, 0, scores)));
    } else {
      weights = softmax(scores);
    }
    return {matmul(dropped ? weights * in.back() : weights, in[2])};
  }
};

Tensor additive_mask(std::string_view op, const Tensor& mask, const Shape& scores, DType dtype) {
  if (!broadcasts_to(mask.shape(), scores))
    fail(op, "the mask has shape ", mask.shape(), "; it must broadcast to the scores' ", scores);
  if (mask.dtype() == DType::boolean) return where(mask, as_dtype(op, 0, dtype), hidden);
  if (!is_differentiable(mask.dtype()))
    fail(op, "the mask is ", mask.dtype(),
         "; cast it to bool to choose keys, or to a float to add to scores");
  return as_dtype(mask, dtype);
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  constexpr std::string_view op = "scaled_dot_product_attention";
  if (std::min({query.rank(), key.rank(), value.rank()}) < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    fail(op, "query ", query.shape(), ", key ", key.shape(), " and value ", value.shape(),
         " do not fit; they must be (..., queries, width), (..., keys, width) and (..., keys, any)");
  }
  if (!(options.dropout >= 0 && options.dropout <= 1))
    fail(op, "the dropout rate is ", options.dropout, "; it is a probability, from 0 to 1");
  const DType dtype = floating(common_dtype(op, query, key, value));
  const Shape heads =
      broadcast_shapes(op, leading_axes(query.shape()),
                       broadcast_shapes(op, leading_axes(key.shape()), leading_axes(value.shape())));
  const Shape scores = heads.joined({query.size(-2), key.size(-2)});
  const Attention layer{
      {},
      {options.scale.value_or(1 / std::sqrt(std::max<Index>(query.size(-1), 1))), options.causal,
       options.mask.defined(), options.dropout > 0 && options.mode == Mode::train}};

  TensorList inputs;
  inputs.reserve(5);
  for (const Tensor* x : {&query, &key, &value}) {
    const Shape shape = heads.joined({x->size(-2), x->size(-1)});
    inputs.push_back(x->shape() == shape ? as_dtype(*x, dtype) : broadcast_to(as_dtype(*x, dtype), shape));
  }
  if (layer.masked) inputs.push_back(broadcast_to(additive_mask(op, options.mask, scores, dtype), scores));
  if (layer.dropped) {
    inputs.push_back(dropout(broadcast_to(as_dtype(op, 1, dtype), scores), options.dropout, Mode::train,
                             options.generator));
  }
  return call_all(make_op<Fused<Attention>>(layer), inputs)[0];
}

}  // namespace xg
