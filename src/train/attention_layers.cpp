#include <limits>

#include "train/layer_parts.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/index.hpp"
#include "xgrad/matmul.hpp"
#include "xgrad/sequence_layers.hpp"
#include "xgrad/shaping.hpp"

namespace xg::nn {
namespace {

constexpr std::string_view op = "multihead_attention";

std::vector<Variable> projections(const Scope& scope, Index width, Index heads,
                                  const MultiheadAttentionOptions& options) {
  const Index key_width = options.key_width.value_or(width);
  const Index value_width = options.value_width.value_or(width);
  require_positive(scope, {width, std::min(key_width, value_width)});
  require_dropout_rate(scope, options.dropout);
  if (heads < 1 || width % heads != 0)
    fail("layer", '"', scope.name(), "\" has ", heads, " heads, which must divide its width of ", width);
  const auto draw = [&](std::string_view name, const Shape& shape) {
    return scope.parameter(name, glorot_uniform(shape, scope.dtype()));
  };
  if (key_width == width && value_width == width) return {draw("in_proj_weight", {3 * width, width})};
  return {draw("q_proj_weight", {width, width}), draw("k_proj_weight", {width, key_width}),
          draw("v_proj_weight", {width, value_width})};
}

const Tensor& sequence(const Tensor& x) {
  if (x.rank() != 3)
    fail(op, "a sequence has shape ", x.shape(), "; it needs axes for steps, batch and features");
  return x;
}

/// The one mask that the op takes, for `key` (batch, heads, keys, width).
Tensor joined(const Masks& masks, const Tensor& key) {
  const Tensor& padding = masks.key_padding_mask;
  if (!padding.defined()) return masks.mask;
  const Shape needed{key.size(0), key.size(2)};
  if (padding.dtype() != DType::boolean || padding.shape() != needed)
    fail(op, "key_padding_mask is ", padding.dtype(), ' ', padding.shape(), "; it must be bool ", needed);
  Tensor seen = logical_not(padding)(all, newaxis, newaxis);
  if (!masks.mask.defined()) return seen;
  if (masks.mask.dtype() == DType::boolean) return logical_and(seen, masks.mask);
  return where(seen, masks.mask, -std::numeric_limits<double>::infinity());
}

}  // namespace

MultiheadAttention::MultiheadAttention(const Scope& scope, Index width, Index head_count,
                                       const MultiheadAttentionOptions& settings)
    : heads(head_count),
      options(settings),
      in_proj_weights(projections(scope, width, heads, options)),
      in_proj_bias(options.bias ? std::optional(scope.parameter("in_proj_bias", zeros({3 * width})))
                                : std::nullopt),
      out_proj(scope / "out_proj", width, width, {.bias = options.bias}) {
  if (out_proj.bias) out_proj.bias->assign(zeros_like(*out_proj.bias));
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value, Mode mode,
                                      const Masks& masks) const {
  const std::vector<Tensor> weights =
      in_proj_weights.size() == 1 ? split(in_proj_weights[0], 3)
                                  : std::vector<Tensor>(in_proj_weights.begin(), in_proj_weights.end());
  const std::vector<Tensor> biases = in_proj_bias ? split(*in_proj_bias, 3) : std::vector<Tensor>(3);
  const auto project = [&](const Tensor& x, int i) { return linear(sequence(x), weights[i], biases[i]); };
  return attend(std::array{project(query, 0), project(key, 1), project(value, 2)}, mode, masks);
}

Tensor MultiheadAttention::operator()(const Tensor& x, Mode mode, const Masks& masks) const {
  if (in_proj_weights.size() > 1) return (*this)(x, x, x, mode, masks);
  return attend(split(linear(sequence(x), in_proj_weights[0], value_of(in_proj_bias)), 3, -1), mode, masks);
}

Tensor MultiheadAttention::attend(std::span<const Tensor> projected, Mode mode, const Masks& masks) const {
  const auto by_head = [&](const Tensor& x) {
    return transpose(reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}),
                     options.batch_first ? Shape{0, 2, 1, 3} : Shape{1, 2, 0, 3});
  };
  const Tensor query = by_head(projected[0]);
  const Tensor key = by_head(projected[1]);
  const Tensor mixed = scaled_dot_product_attention(
      query, key, by_head(projected[2]),
      {.mask = joined(masks, key), .dropout = options.dropout, .causal = masks.causal, .mode = mode});
  return out_proj(flatten(transpose(mixed, options.batch_first ? Shape{0, 2, 1, 3} : Shape{2, 0, 1, 3}), 2));
}

TransformerBlock::TransformerBlock(const Scope& scope, Index width, Index heads,
                                   TransformerBlockOptions settings)
    : options(std::move(settings)),
      self_attn(scope / "self_attn", width, heads,
                {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}),
      linear1(scope / "linear1", width, options.feedforward, {.bias = options.bias}),
      linear2(scope / "linear2", options.feedforward, width, {.bias = options.bias}),
      norm1(scope / "norm1", width, {.eps = options.eps}, {.bias = options.bias}),
      norm2(scope / "norm2", width, {.eps = options.eps}, {.bias = options.bias}) {
  if (!options.activation) fail("layer", "the activation of \"", scope.name(), "\" is empty");
}

Tensor TransformerBlock::operator()(const Tensor& x, Mode mode, const Masks& masks) const {
  const auto drop = [&](const Tensor& h) {
    return options.dropout > 0 ? dropout(h, options.dropout, mode) : h;
  };
  const auto attend = [&](const Tensor& h) { return drop(self_attn(h, mode, masks)); };
  const auto feed = [&](const Tensor& h) { return drop(linear2(drop(options.activation(linear1(h))))); };
  if (options.norm_first) {
    const Tensor h = x + attend(norm1(x));
    return h + feed(norm2(h));
  }
  const Tensor h = norm1(x + attend(x));
  return norm2(h + feed(h));
}

}  // namespace xg::nn
