// Bad input to the network ops.
#include "../compare.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/ops.hpp"

namespace xg::table {
namespace {

constexpr Index huge = Index{1} << 30;

}  // namespace

TEST_CASE("convolutions refuse bad shapes and settings") {
  const Tensor x = ones({1, 4, 5, 5});
  const Tensor w = ones({6, 4, 3, 3});
  check_error(ERROR_OF(conv3d(x, w)), "conv3d", "it needs 5 axes");
  check_error(ERROR_OF(conv2d(x, ones({6, 4, 3}))), "conv2d", "the weight has shape (6, 4, 3)");
  check_error(ERROR_OF(conv2d(x, ones({6, 3, 3, 3}))), "conv2d", "has 4 channels");
  check_error(ERROR_OF(conv2d(x, ones({6, 4, 0, 3}))), "conv2d", "window's size");
  check_error(ERROR_OF(conv2d(x, w, ones({5}))), "conv2d", "the bias has shape");
  for (const Index groups : {Index{0}, Index{-1}, Index{4}, INT64_MAX})
    check_error(ERROR_OF(conv2d(x, w, {.groups = groups})), "conv2d", "groups is");
  for (const Index value : {Index{0}, Index{-1}, INT64_MAX}) {
    check_error(ERROR_OF(conv2d(x, w, {.stride = value})), "conv2d", "the stride is");
    check_error(ERROR_OF(conv2d(x, w, {.dilation = value})), "conv2d", "the dilation is");
  }
  for (const Index value : {Index{-1}, INT64_MAX})
    check_error(ERROR_OF(conv2d(x, w, {.padding = value})), "conv2d", "padding");
  check_error(ERROR_OF(conv2d(x, w, {.stride = {1, 1, 1}})), "conv2d", "has 3 numbers");
  check_error(ERROR_OF(conv2d(x, w, {.padding = Sides{.front = 1}})), "conv2d", "no such axis");
  const Tensor back = ones({4, 2, 3, 3});
  check_error(ERROR_OF(conv_transpose2d(x, back, {.output_padding = 1})), "conv_transpose2d",
              "output padding");
  check_error(ERROR_OF(conv_transpose2d(x, back, {.padding = 4})), "conv_transpose2d", "pad less");
}

TEST_CASE("sizes that overflow are errors") {
  const Tensor x = ones({1, 1, 2, 2, 2});
  CHECK_THROWS_AS(conv3d(x, x, {.padding = huge}), Error);
  CHECK_THROWS_AS(conv_transpose3d(x, x, {.stride = huge}), Error);
  CHECK_THROWS_AS(max_pool3d(x, huge, {.padding = huge - 1}), Error);
  CHECK_THROWS_AS(interpolate(x, {.size = huge}), Error);
  CHECK_THROWS_AS(interpolate(x, {.scale_factor = 1e300}), Error);
  CHECK_THROWS_AS(adaptive_avg_pool3d(x, huge), Error);
  const Tensor endless = broadcast_to(scalar(1.F), {Index{1} << 56, 1});
  CHECK_THROWS_AS(scaled_dot_product_attention(ones({64, 1}), endless, endless), Error);
}

TEST_CASE("pools and interpolation refuse bad settings") {
  const Tensor x = ones({1, 1, 4});
  check_error(ERROR_OF(max_pool2d(x, 2)), "max_pool2d", "it needs 4 axes");
  check_error(ERROR_OF(max_pool1d(x, 0)), "max_pool1d", "window's size");
  check_error(ERROR_OF(avg_pool1d(x, 2, {.padding = 2})), "avg_pool1d", "padding alone");
  check_error(ERROR_OF(adaptive_avg_pool1d(x, 0)), "adaptive_avg_pool1d", "the size is");
  check_error(ERROR_OF(adaptive_avg_pool1d(ones({1, 1, 0}), 1)), "adaptive_avg_pool1d", "no cell");
  check_error(ERROR_OF(interpolate(x, {})), "interpolate", "either a size or a scale factor");
  check_error(ERROR_OF(interpolate(x, {.scale_factor = 0.1})), "interpolate", "scale factor of 0.1");
  check_error(ERROR_OF(interpolate(x, {.size = 2, .align_corners = true})), "interpolate", "align_corners");
  check_error(ERROR_OF(interpolate(ones({2, 2}), {.size = 2})), "interpolate", "1 to 3 spatial axes");
  check_error(ERROR_OF(dropout1d(x, 1.5)), "dropout1d", "the rate is 1.5");
}

TEST_CASE("losses refuse bad shapes and labels") {
  const Tensor logits = ones({2, 3});
  const Tensor labels = tensor({0, 1});
  check_error(ERROR_OF(cross_entropy(logits, tensor({0, 3}))), "cross_entropy", "label 3 at position 1");
  check_error(ERROR_OF(cross_entropy(logits, tensor({-1, 0}), {.weight = ones({3})})), "cross_entropy",
              "label -1");
  check_error(ERROR_OF(cross_entropy(logits, tensor({0, 1, 2}))), "cross_entropy", "do not fit");
  check_error(ERROR_OF(cross_entropy(logits, ones({2}))), "cross_entropy", "must be integers");
  check_error(ERROR_OF(cross_entropy(logits, labels, {.weight = ones({2})})), "cross_entropy", "the weight");
  check_error(ERROR_OF(cross_entropy(logits, labels, {.label_smoothing = 2})), "cross_entropy",
              "label_smoothing");
  check_error(ERROR_OF(mse_loss(ones({2, 1}), ones({2}))), "mse_loss", "reshape one to match");
  check_error(ERROR_OF(huber_loss(logits, logits, {.delta = 0})), "huber_loss", "delta is 0");
  check_error(ERROR_OF(binary_cross_entropy_with_logits(logits, logits, {.pos_weight = ones({2})})),
              "binary_cross_entropy_with_logits", "pos_weight");
}

TEST_CASE("norms refuse bad shapes, and then leave running statistics alone") {
  const Tensor x = ones({2, 4, 3});
  check_error(ERROR_OF(layer_norm(x, {4})), "layer_norm", "must be its last axes");
  check_error(ERROR_OF(layer_norm(x, {3}, ones({4}))), "layer_norm", "the weight has shape");
  check_error(ERROR_OF(rms_norm(x, {3}, {}, {.eps = -1})), "rms_norm", "eps is -1");
  check_error(ERROR_OF(group_norm(x, 3)), "group_norm", "divide the 4 channels");
  check_error(ERROR_OF(instance_norm(ones({2, 4}))), "instance_norm", "one value per channel");
  const Variable mean(zeros({4}));
  const Variable variance(ones({4}));
  check_error(ERROR_OF(batch_norm(ones({1, 4}), mean, variance, {}, {}, Mode::train)), "batch_norm",
              "one value per channel");
  check_error(ERROR_OF(batch_norm(ones({2, 3}), mean, variance, {}, {}, Mode::eval)), "batch_norm",
              "running mean");
  check_error(ERROR_OF(batch_norm(x, mean, variance, {}, {}, Mode::train, {.momentum = 2})), "batch_norm",
              "momentum");
  CHECK_THROWS_AS(batch_norm(x, mean, mean, {}, {}, Mode::train), Error);
  CHECK(holds(mean, {0, 0, 0, 0}));
}

TEST_CASE("sequence ops refuse bad shapes and indices") {
  const Tensor table = ones({5, 2});
  check_error(ERROR_OF(embedding(tensor({0, 5}), table)), "embedding", "index 5");
  check_error(ERROR_OF(embedding(tensor({-1}), table)), "embedding", "index -1");
  check_error(ERROR_OF(embedding(ones({2}), table)), "embedding", "must be integers");
  check_error(ERROR_OF(embedding(tensor({0}), table, {.padding_idx = 5})), "embedding", "padding_idx");

  const std::string attention = "scaled_dot_product_attention";
  check_error(ERROR_OF(scaled_dot_product_attention(table, ones({5, 3}), table)), attention, "do not fit");
  check_error(ERROR_OF(scaled_dot_product_attention(table, table, ones({4, 2}))), attention, "do not fit");
  check_error(ERROR_OF(scaled_dot_product_attention(table, table, table, {.mask = table})), attention,
              "the mask has shape");
  check_error(ERROR_OF(scaled_dot_product_attention(table, table, table, {.mask = arange(5)})), attention,
              "cast it to bool");

  const RecurrentWeights weights{ones({8, 3}), ones({8, 2})};
  check_error(ERROR_OF(lstm(ones({4, 3}), {}, weights)), "lstm", "(steps, batch, features)");
  check_error(ERROR_OF(lstm(ones({0, 1, 3}), {}, weights)), "lstm", "at least one step");
  check_error(ERROR_OF(lstm(ones({4, 1, 5}), {}, weights)), "lstm", "weight_ih");
  check_error(ERROR_OF(lstm_cell(ones({1, 3}), {.c = table}, weights)), "lstm_cell", "the state c");
  check_error(ERROR_OF(gru(ones({4, 1, 3}), {}, weights)), "gru", "(3 * hidden, hidden)");
}

}  // namespace xg::table
