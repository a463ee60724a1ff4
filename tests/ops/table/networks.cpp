#include "xgrad/networks.hpp"

#include "../table.hpp"
#include "xgrad/ops.hpp"

namespace xg::table {
namespace {

constexpr DataLayout last = DataLayout::ndhwc;
constexpr Reduction none = Reduction::none;

RecurrentWeights weights_in(const Tensors& x) { return {x[1], x[2], x[3], x[4]}; }
Results all_of(const LstmState& state) { return {state.h, state.c}; }
Results all_of(const LstmResult& result) { return {result.output, result.state.h, result.state.c}; }
Results all_of(const GruResult& result) { return {result.output, result.state}; }

/// The input, the four parameters, and then `states` states for `batch` samples.
std::vector<Spec> recurrent(const Shape& x, Index gates, Index hidden, Index states = 0, Index batch = n) {
  const double bound = 2.0 / static_cast<double>(hidden);
  std::vector specs{real(x), real({gates * hidden, x.back()}, -0.5, 0.5), real({gates * hidden, hidden}, -bound, bound),
                    real({gates * hidden}, -1, 1), real({gates * hidden}, -1, 1)};
  specs.insert(specs.end(), states, real({batch, hidden}, -1, 1));
  return specs;
}

Tensor attend(const Tensors& x, const AttentionOptions& options = {}) {
  return scaled_dot_product_attention(x[0], x[1], x[2], options);
}

Tensor self_attention(const Tensor& qkv) {
  const Tensor split = transpose(qkv, {2, 0, 3, 1, 4});
  return swapaxes(attend({split(0), split(1), split(2)}, {.causal = true}), 1, 2);
}

Tensor batch_norm_in_eval(const Tensors& x) {
  const bool single = x[0].dtype() == DType::f32;
  const Variable mean(single ? tensor<float>({0.5, -1, 0}) : tensor<double>({0.5, -1, 0}));
  const Variable variance(single ? tensor<float>({2, 0.25, 1}) : tensor<double>({2, 0.25, 1}));
  return batch_norm(x[0], mean, variance, x[1], x[2], Mode::eval);
}

}  // namespace

// clang-format off
const Family networks("networks", {
    {"softmax", OP(softmax(x[0])), {real({n, 5})}},
    {"softmax/axis", OP(softmax(x[0], 1)), {real({n, 37, 2})}},
    {"log_softmax", OP(log_softmax(x[0])), {real({n, 37})}},
    {"log_softmax/axis", OP(log_softmax(x[0], 0)), {real({4, n})}},

    {"conv1d", OP(conv1d(x[0], x[1], x[2], {.stride = 2, .padding = 1})), {real({n, 3, 9}), real({5, 3, 3}), real({5})}},
    {"conv1d/same", OP(conv1d(x[0], x[1], {.dilation = 3, .padding_style = PaddingStyle::same})), {real({n, 2, 7}), real({3, 2, 2})}},
    {"conv2d", OP(conv2d(x[0], x[1], x[2], {.padding = 1})), {real({n, 3, 5, 4}), real({17, 3, 3, 3}), real({17})}},
    {"conv2d/grouped", OP(conv2d(x[0], x[1], {.stride = {2, 1}, .dilation = {1, 2}, .groups = 2, .padding = {0, 2}})), {real({n, 4, 6, 5}), real({6, 2, 2, 3})}},
    {"conv2d/depthwise", OP(conv2d(x[0], x[1], x[2], {.groups = 18, .padding = 1})), {real({n, 18, 4, 3}), real({18, 1, 3, 3}), real({18})}},
    {"conv2d/channels_last", OP(conv2d(x[0], x[1], x[2], {.data_layout = last, .weights_layout = WeightsLayout::hwio})), {real({n, 5, 4, 3}), real({2, 3, 3, 6}), real({6})}},
    {"conv3d", OP(conv3d(x[0], x[1], x[2], {.stride = {1, 2, 3}, .padding = {1, 0, 2}})), {real({n, 2, 3, 5, 4}), real({3, 2, 2, 3, 2}), real({3})}},
    {"conv_transpose1d", OP(conv_transpose1d(x[0], x[1], x[2], {.stride = 3, .padding = 1, .output_padding = 2})), {real({n, 3, 5}), real({3, 4, 2}), real({4})}},
    {"conv_transpose2d", OP(conv_transpose2d(x[0], x[1], x[2], {.stride = 2, .dilation = {1, 2}, .groups = 2, .padding = 1})), {real({n, 4, 3, 4}), real({4, 3, 3, 2}), real({6})}},
    {"conv_transpose3d", OP(conv_transpose3d(x[0], x[1], {.stride = 2, .data_layout = last})), {real({n, 2, 3, 2, 3}), real({3, 2, 2, 3, 2})}},

    {"max_pool1d", OP(max_pool1d(x[0], 2)), {real({n, 3, 9})}},
    {"max_pool1d/dilated", OP(max_pool1d(x[0], 3, {.stride = 2, .dilation = 2, .padding = 1, .ceil_mode = true})), {real({n, 2, 10})}},
    {"max_pool2d", OP(max_pool2d(x[0], 2)), {real({n, 37, 4, 5})}},
    {"max_pool2d/overlapping", OP(max_pool2d(x[0], 3, {.stride = 2, .padding = 1, .data_layout = last})), {real({n, 4, 3, 83})}},
    {"max_pool3d", OP(max_pool3d(x[0], 2)), {real({n, 17, 2, 4, 4})}},
    {"max_pool3d/uneven", OP(max_pool3d(x[0], {1, 3, 2}, {.ceil_mode = true})), {real({n, 2, 2, 7, 5})}},
    {"avg_pool1d", OP(avg_pool1d(x[0], 3, {.stride = 2, .padding = 1, .ceil_mode = true})), {real({n, 3, 8})}},
    {"avg_pool2d", OP(avg_pool2d(x[0], {3, 2}, {.stride = 1, .padding = 1, .count_include_pad = false})), {real({n, 67, 4, 3})}},
    {"avg_pool3d", OP(avg_pool3d(x[0], 2, {.ceil_mode = true, .data_layout = last})), {real({n, 3, 4, 5, 2})}},
    {"adaptive_avg_pool1d", OP(adaptive_avg_pool1d(x[0], 7)), {real({n, 3, 5})}},
    {"adaptive_avg_pool2d", OP(adaptive_avg_pool2d(x[0], {3, 2})), {real({n, 3, 7, 5})}},
    {"adaptive_avg_pool2d/global", OP(adaptive_avg_pool2d(x[0], 1, {.data_layout = last})), {real({n, 3, 7, 5})}},
    {"adaptive_avg_pool3d", OP(adaptive_avg_pool3d(x[0], {1, 3, 2})), {real({n, 2, 3, 4, 5})}},
    {"interpolate", OP(interpolate(x[0], {.size = {{7, 3}}})), {real({n, 3, 4, 5})}},
    {"interpolate/scaled", OP(interpolate(x[0], {.scale_factor = 1.7})), {real({n, 1, 9})}},
    {"interpolate/exact", OP(interpolate(x[0], {.size = 4, .mode = Interpolation::nearest_exact})), {real({n, 2, 3, 7, 5})}},
    {"interpolate/linear", OP(interpolate(x[0], {.scale_factor = 2.3, .mode = Interpolation::linear})), {real({n, 2, 5})}},
    {"interpolate/bilinear", OP(interpolate(x[0], {.size = {{7, 3}}, .mode = Interpolation::linear, .data_layout = last})), {real({n, 4, 5, 3})}},
    {"interpolate/corners", OP(interpolate(x[0], {.size = {{1, 5, 3}}, .mode = Interpolation::linear, .align_corners = true})), {real({n, 2, 3, 2, 6})}},

    {"layer_norm", OP(layer_norm(x[0], {37}, x[1], x[2])), {real({n, 7, 37}), real({37}), real({37})}},
    {"layer_norm/axes", OP(layer_norm(x[0], {2, 5}, {}, x[1], {.eps = 0.1})), {real({n, 2, 5}), real({2, 5})}},
    {"layer_norm/vector", OP(layer_norm(x[0], {5000})), {real({5000})}},
    {"rms_norm", OP(rms_norm(x[0], {19}, x[1])), {real({n, 19}), real({19})}},
    {"group_norm", OP(group_norm(x[0], 2, x[1], x[2])), {real({n, 6, 3, 7}), real({6}), real({6})}},
    {"group_norm/channels_last", OP(group_norm(x[0], 3, x[1], x[2], {.data_layout = last})), {real({n, 150, 18}), real({18}), real({18})}},
    {"group_norm/few_cells", OP(group_norm(x[0], 4, x[1], x[2])), {real({n, 64, 3}), real({64}), real({64})}},
    {"group_norm/flat", OP(group_norm(x[0], 2)), {real({n, 20})}},
    {"instance_norm", OP(instance_norm(x[0], x[1], x[2])), {real({n, 3, 2100}), real({3}), real({3})}},
    {"batch_norm", OP(batch_norm(x[0], x[1], x[2])), {real({n, 3, 4, 5}), real({3}), real({3})}},
    {"batch_norm/channels_last", OP(batch_norm(x[0], x[1], {}, {.eps = 0.1, .data_layout = last})), {real({n, 2, 3, 19}), real({19})}},
    {"batch_norm/flat", OP(batch_norm(x[0])), {real({200, 5})}},
    {"batch_norm/eval", OP(batch_norm_in_eval(x)), {real({n, 3, 4}), real({3}), real({3})}},

    {"embedding", OP(embedding(x[0], x[1])), {integers({n, 4}, 0, 6), real({6, 5})}},
    {"scaled_dot_product_attention", OP(attend(x)), {real({n, 2, 5, 4}), real({n, 2, 7, 4}), real({n, 2, 7, 3})}},
    {"scaled_dot_product_attention/causal", OP(self_attention(x[0])), {real({n, 19, 3, 2, 8})}},
    {"scaled_dot_product_attention/long", OP(attend(x, {.causal = true, .scale = 0.3})), {real({150, 5}), real({300, 5}), real({300, 17})}},
    {"scaled_dot_product_attention/few_keys", OP(attend(x, {.mask = x[3], .causal = true})), {real({2, 70, 3}), real({2, 9, 3}), real({2, 9, 3}), real({70, 9})}},
    {"scaled_dot_product_attention/masked", OP(attend(x, {.mask = x[3]})), {real({n, 2, 9, 4}), real({n, 1, 2, 4}), real({2, 3}), mask({n, 1, 9, 2})}},
    {"scaled_dot_product_attention/biased", OP(attend(x, {.mask = x[3]})), {real({n, 1, 4}), real({n, 6, 4}), real({n, 6, 4}), real({1, 6})}},
    {"scaled_dot_product_attention/dropout", OP(attend(x, {.mask = x[3], .dropout = 0.3})), {real({n, 5, 4}), real({n, 6, 4}), real({n, 6, 3}), real({5, 6})}, {.random = true}},
    {"lstm_cell", OP(all_of(lstm_cell(x[0], {x[5], x[6]}, weights_in(x)))), recurrent({n, 3}, 4, 5, 2)},
    {"gru_cell", OP(gru_cell(x[0], x[5], weights_in(x))), recurrent({n, 3}, 3, 5, 1)},
    {"lstm", OP(all_of(lstm(x[0], {x[5], x[6]}, weights_in(x)))), recurrent({4, n, 3}, 4, 5, 2)},
    {"lstm/wide", OP(lstm(x[0], {}, weights_in(x)).state.h), recurrent({5, 50, 17}, 4, 67)},
    {"lstm/reversed", OP(lstm(x[0], {}, {x[1], x[2]}, {.batch_first = true, .reverse = true}).output), recurrent({n, 7, 2}, 4, 16)},
    {"lstm/one_sample", OP(lstm(x[0], {}, weights_in(x)).output), recurrent({3, 1, 2}, 4, 190)},
    {"gru", OP(all_of(gru(x[0], x[5], weights_in(x)))), recurrent({4, n, 3}, 3, 5, 1)},
    {"gru/long", OP(all_of(gru(x[0], {}, weights_in(x), {.reverse = true}))), recurrent({33, 9, 4}, 3, 18)},

    {"dropout1d", OP(dropout1d(x[0], 0.4)), {real({n, 4, 3})}, {.random = true}},
    {"dropout2d", OP(dropout2d(x[0], 0.4, Mode::train, {.data_layout = last})), {real({n, 2, 3, 4})}, {.random = true}},
    {"dropout3d", OP(dropout3d(x[0])), {real({n, 4, 2, 1, 3})}, {.random = true}},

    {"mse_loss", OP(mse_loss(x[0], x[1])), {real({n, 5}), real({n, 5})}},
    {"l1_loss", OP(l1_loss(x[0], x[1], {.reduction = Reduction::sum})), {real({n, 5}), real({n, 5})}},
    {"huber_loss", OP(huber_loss(x[0], x[1], {.reduction = none, .delta = 0.7})), {real({n, 5}), real({n, 5})}},
    {"binary_cross_entropy_with_logits", OP(binary_cross_entropy_with_logits(x[0], x[1])), {real({n, 5}, -9, 9), real({n, 5}, 0, 1)}},
    {"binary_cross_entropy_with_logits/weighted", OP(binary_cross_entropy_with_logits(x[0], x[1], {x[2], none, x[3]})), {real({n, 5}), mask({n, 5}), positive({n, 1}), positive({5})}},
    {"kl_div", OP(kl_div(x[0], x[1], {.reduction = Reduction::batchmean})), {real({n, 5}, -3, 0), real({n, 5}, 0.1, 1)}},
    {"kl_div/log_target", OP(kl_div(x[0], x[1], {.reduction = none, .log_target = true})), {real({n, 5}, -3, 0), real({n, 5}, -3, 0)}},
    {"cross_entropy", OP(cross_entropy(x[0], x[1])), {real({n, 21}), integers({n}, 0, 21)}},
    {"cross_entropy/one", OP(cross_entropy(x[0], x[1])), {real({4}), integers({}, 0, 4)}},
    {"cross_entropy/ignored", OP(cross_entropy(x[0], x[1], {.ignore_index = -1})), {real({n, 3, 2, 4}), integers({n, 2, 4}, -1, 3)}},
    {"cross_entropy/unreduced", OP(cross_entropy(x[0], x[1], {.ignore_index = 1, .reduction = none})), {real({n, 3, 4}), integers({n, 4}, 0, 3)}},
    {"cross_entropy/smoothed", OP(cross_entropy(x[0], x[1], {.reduction = Reduction::sum, .label_smoothing = 0.2})), {real({n, 5}), integers({n}, 0, 5)}},
    {"cross_entropy/weighted", OP(cross_entropy(x[0], x[1], {.weight = x[2], .ignore_index = 0, .label_smoothing = 0.1})), {real({n, 4, 5}), integers({n, 5}, 0, 4), integers({4}, 1, 5)}},
    {"cross_entropy/soft", OP(cross_entropy(x[0], x[1], {.weight = x[2], .label_smoothing = 0.1})), {real({n, 4, 2}), real({n, 4, 2}, 0, 0.5), positive({4})}},
});
// clang-format on

}  // namespace xg::table
