// Products, norms, attention and losses.
#include "io/onnx/import/rule.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/matmul.hpp"
#include "xgrad/normalization.hpp"
#include "xgrad/sequences.hpp"

namespace xg::io::onnx {
namespace {

using ops::as_dtype;

constexpr ReduceOptions kept{.keepdims = true};

Tensor gemm(const Call& in) {
  if (in[0].rank() != 2 || in[1].rank() != 2)
    in.fail("shapes ", in[0].shape(), " and ", in[1].shape(), " are not both matrices");
  const auto scaled = [&](const Tensor& x, std::string_view factor) {
    return in.real(factor, 1) == 1 ? x : x * in.real(factor, 1);
  };
  const Tensor a = scaled(in.flag("transA") ? transpose(in[0]) : in[0], "alpha");
  const Tensor bias = in.has(2) && in.real("beta", 1) != 0 ? scaled(in[2], "beta") : Tensor();
  const bool is_linear = bias.defined() && bias.shape() == Shape{in[1].size(in.flag("transB") ? 0 : 1)};
  if (is_linear && is_differentiable(in[0].dtype()))
    return linear(a, in.flag("transB") ? in[1] : transpose(in[1]), bias);
  const Tensor product = matmul(a, in.flag("transB") ? transpose(in[1]) : in[1]);
  return as_dtype(bias.defined() ? product + bias : product, in[0].dtype());
}

/// A float64 holds the sums exactly, and has the faster kernel.
Values integer_product(const Call& in) {
  Tensor a = cast(in[0], DType::f64);
  Tensor b = cast(in[1], DType::f64);
  if (in.has(2)) a -= in[2].rank() == 1 && a.rank() > 1 ? expand_dims(in[2], 1) : in[2];
  if (in.has(3)) b -= in[3];
  return {{matmul(a, b), DType::i32}};
}

double epsilon(const Call& in) { return in.real("epsilon", 1e-5); }

Values batch_normalized(const Call& in) {
  const Tensor& x = in[0];
  if (!in.flag("spatial", true)) in.fail("xgrad does not support statistics for each cell (spatial = 0)");
  const bool trains = in.opset < 14 ? in.output_count() > 1 : in.flag("training_mode");
  if (!trains) {
    // As in PyTorch, no gradient reaches the running statistics.
    const Tensor scale = in[1] / sqrt(stop_gradient(in[4]) + epsilon(in));
    const Tensor shift = in[2] - (stop_gradient(in[3]) * scale);
    const auto by_channel = [&](const Tensor& y) {
      return along(x.rank() > 1 ? 1 : 0, x.rank(), as_dtype(y, x.dtype()));
    };
    return {(x * by_channel(scale)) + by_channel(shift)};
  }
  const Tensor y = batch_norm(x, in[1], in[2], {.eps = epsilon(in)});
  if (!in.wants(1) && !in.wants(2)) return {y};
  const Shape axes = Shape{0}.joined(axes_from(2, x));
  const double momentum = in.real("momentum", 0.9);
  return {y, (in[3] * momentum) + (mean(x, axes) * (1 - momentum)),
          (in[4] * momentum) + (var(x, axes) * (1 - momentum))};
}

Shape normalized_shape(const Call& in) { return in[0].shape().sub(in.axis(in[0].rank(), -1), in[0].rank()); }

Values layer_normalized(const Call& in) {
  const Tensor& x = in[0];
  const Shape shape = normalized_shape(in);
  Values results;
  if (in[1].shape() == shape && (!in.has(2) || in[2].shape() == shape)) {
    results.emplace_back(layer_norm(x, shape, in[1], in.optional(2), {epsilon(in)}));
  } else {
    const Tensor scaled = layer_norm(x, shape, {}, {}, {epsilon(in)}) * in[1];
    results.emplace_back(in.has(2) ? scaled + in[2] : scaled);
  }
  if (in.wants(1) || in.wants(2)) {
    const Shape axes = axes_from(x.rank() - shape.size(), x);
    const DType type = in.dtype("stash_type", DType::f32);
    results.emplace_back(mean(x, axes, kept), type);
    results.emplace_back(rsqrt(var(x, axes, {.keepdims = true}) + epsilon(in)), type);
  }
  return results;
}

Tensor rms_normalized(const Call& in) {
  const Shape shape = normalized_shape(in);
  return in[1].shape() == shape ? rms_norm(in[0], shape, in[1], {epsilon(in)})
                                : rms_norm(in[0], shape, {}, {epsilon(in)}) * in[1];
}

Tensor group_normalized(const Call& in) {
  const Index groups = in.integer("num_groups");
  // Before opset 21 there was one scale and one bias for each group.
  const auto by_channel = [&](const Tensor& x) {
    return groups > 0 && x.size() == groups ? repeat(x, in[0].size(1) / groups) : x;
  };
  return group_norm(in[0], groups, by_channel(in[1]), by_channel(in[2]), {epsilon(in)});
}

Tensor normalize_mean_variance(const Call& in) {
  const Axes axes = in.has("axes") ? Axes(in.list("axes")) : Axes{0, 2, 3};
  return (in[0] - mean(in[0], axes, kept)) / (xg::std(in[0], axes, {.keepdims = true}) + 1e-9);
}

Tensor unit_length(const Call& in) {
  const Tensor length = norm(in[0], in.integer("axis", -1), {static_cast<double>(in.integer("p", 2)), true});
  return in[0] / where(length == 0, 1, length);
}

Tensor locally_normalized(const Call& in) {
  const Index size = in.integer("size");
  const Index channels = in[0].size(1);
  if (size < 1) in.fail("its size is ", size, "; it must be positive");
  const Tensor apart = expand_dims(arange(channels), 1) - arange(channels);
  const Tensor is_near = (apart >= -((size - 1) / 2)) * (apart <= size / 2);
  const Tensor energy = moveaxis(matmul(moveaxis(square(in[0]), 1, -1), is_near), -1, 1);
  return in[0] * pow(in.real("bias", 1) + (in.real("alpha", 1e-4) / static_cast<double>(size) * energy),
                     -in.real("beta", 0.75));
}

/// (batch, heads, steps, width), from that or from (batch, steps, heads * width).
Tensor by_head(const Call& in, Index i, std::string_view heads) {
  if (in[i].rank() == 4) return in[i];
  return swapaxes(reshape(in[i], {in[i].size(0), in[i].size(1), in.integer(heads), -1}), 1, 2);
}
Tensor like_input(const Call& in, const Tensor& y) {
  return in[0].rank() == 4 ? y : flatten(swapaxes(y, 1, 2), 2);
}

Values compute_attention(const Call& in) {
  if (in.real("softcap", 0) != 0) in.fail("xgrad does not support its softcap");
  const Tensor query = by_head(in, 0, "q_num_heads");
  const auto remembered = [&](Index now, Index past) {
    const Tensor fresh = by_head(in, now, "kv_num_heads");
    return in.has(past) ? concatenate({in[past], fresh}, 2) : fresh;
  };
  const Tensor key = remembered(1, 4);
  const Tensor value = remembered(2, 5);
  const auto shared = [&](const Tensor& x) {
    return x.size(1) == query.size(1) || x.size(1) == 0 ? x : repeat(x, query.size(1) / x.size(1), 1);
  };
  AttentionOptions options{.mask = in.optional(3), .causal = in.flag("is_causal")};
  if (in.has("scale")) options.scale = in.real("scale", 1);
  if (options.causal && in.has(4)) in.fail("xgrad does not support is_causal with past keys");
  return {like_input(in, scaled_dot_product_attention(query, shared(key), shared(value), options)), key,
          value};
}

Tensor rotated(const Call& in) {
  const Tensor x = by_head(in, 0, "num_heads");
  const Index width =
      in.integer("rotary_embedding_dim", 0) > 0 ? in.integer("rotary_embedding_dim") : x.size(-1);
  const auto angles = [&](Index i) { return expand_dims(in.has(3) ? take(in[i], in[3], 0) : in[i], 1); };
  const Tensor cosines = angles(1);
  const Tensor sines = angles(2);
  const bool interleaved = in.flag("interleaved");
  const Tensor a = interleaved ? slice(x, -1, 0, width, 2) : slice(x, -1, 0, width / 2);
  const Tensor b = interleaved ? slice(x, -1, 1, width, 2) : slice(x, -1, width / 2, width);
  const Tensor turned =
      stack({(cosines * a) - (sines * b), (sines * a) + (cosines * b)}, interleaved ? -1 : -2);
  return like_input(in, concatenate({flatten(turned, -2), slice(x, -1, width, {})}, -1));
}

Tensor likelihood_loss(const Call& in, const Tensor& log_probabilities) {
  const Tensor counts =
      in.has("ignore_index") ? in[1] != in.integer("ignore_index") : ones(in[1].shape(), DType::boolean);
  const Tensor labels = where(counts, in[1], 0);
  const Tensor weights =
      in.has(2) ? counts * take(in[2], labels, 0) : cast(counts, log_probabilities.dtype());
  const Tensor losses =
      -ops::chain(weights, squeeze(take_along_axis(log_probabilities, expand_dims(labels, 1), 1), 1));
  const std::string_view reduction = in.word("reduction", {"mean", "sum", "none"});
  return reduction == "none" ? losses : reduction == "sum" ? sum(losses) : sum(losses) / sum(weights);
}

Values cross_entropy_loss(const Call& in) {
  const Tensor log_probabilities = log_softmax(in[0], 1);
  return {likelihood_loss(in, log_probabilities), log_probabilities};
}

}  // namespace

Rules layer_rules() {
  static const Rule rules[]{
      {"MatMul", "xx", "", +[](const Call& in) { return matmul(in[0], in[1]); }},
      {"MatMulInteger", "xx|kk", "", integer_product},
      {"Gemm", "xx|x", "alpha beta broadcast transA transB", gemm},
      {"Einsum", "x*", "equation",
       +[](const Call& in) {
         return as_dtype(einsum(in.attribute<std::string>("equation"), in.tensors()), in[0].dtype());
       }},
      {"BatchNormalization", "xxxbb", "epsilon is_test momentum spatial training_mode", batch_normalized},
      {"InstanceNormalization", "xxx", "epsilon",
       +[](const Call& in) { return group_norm(in[0], in[0].size(1), in[1], in[2], {epsilon(in)}); }},
      {"GroupNormalization", "xxx", "epsilon num_groups stash_type", group_normalized},
      {"LayerNormalization", "xx|x", "axis epsilon stash_type", layer_normalized},
      {"RMSNormalization", "xx", "axis epsilon stash_type", rms_normalized},
      {"MeanVarianceNormalization", "x", "axes", normalize_mean_variance},
      {"LpNormalization", "x", "axis p", unit_length},
      {"LRN", "x", "alpha beta bias size", locally_normalized},
      {"Attention", "xxx|xxx",
       "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
       compute_attention},
      {"RotaryEmbedding", "xkk|x", "interleaved num_heads rotary_embedding_dim", rotated},
      {"NegativeLogLikelihoodLoss", "xx|k", "ignore_index reduction",
       +[](const Call& in) { return likelihood_loss(in, in[0]); }},
      {"SoftmaxCrossEntropyLoss", "xx|k", "ignore_index reduction", cross_entropy_loss},
  };
  return rules;
}

}  // namespace xg::io::onnx
