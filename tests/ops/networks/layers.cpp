// What the table cannot check of the losses, norms, attention and dropout: extremes, state and chance.
#include <cmath>

#include "../compare.hpp"
#include "xgrad/graph.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/transforms.hpp"

namespace xg::table {
namespace {

/// The loss and then its gradient.
Tensor loss_and_gradient(const Tensor& logits, const Tensor& target) {
  const Graph graph;
  const Tensor loss = cross_entropy(logits, target);
  return concatenate({flatten(loss), flatten(graph.grad(loss, logits))});
}

}  // namespace

TEST_CASE("E3+: softmax and cross-entropy at extremes") {
  CHECK(holds(softmax(tensor({0.F, -inf})), {1, 0}));
  CHECK(holds(softmax(tensor({-1000.F, -1000.F})), {0.5, 0.5}));
  CHECK(holds(softmax(tensor({-inf, -inf})), {nan, nan}));
  CHECK(holds(softmax(tensor({1.F, nan, 2.F})), {nan, nan, nan}));
  CHECK(holds(loss_and_gradient(tensor({1000.F, 0.F}), scalar(1)), {1000, 1, -1}));
  CHECK(holds(loss_and_gradient(tensor({0.F, -inf}), scalar(0)), {0, 0, 0}));
  CHECK(holds(loss_and_gradient(tensor({0.F, -inf}), tensor({1.F, 0.F})), {0, 0, 0}));
}

TEST_CASE("O2: the Hessian of cross-entropy") {
  const auto loss = [](const Tensor& logits) { return cross_entropy(logits, scalar(0)); };
  CHECK(holds(grad(loss)(zeros({2})), {-0.5, 0.5}));
  CHECK(holds(hessian(loss)(zeros({2})), {0.25, -0.25, -0.25, 0.25}));
}

TEST_CASE("an ignored row gets no gradient, whatever it holds") {
  const Tensor logits = reshape(tensor({nan, inf, 0.F, 0.F}), {2, 2});
  CHECK(holds(loss_and_gradient(logits, tensor({-100, 1})), {std::log(2), 0, 0, 0.5, -0.5}, 1e-6));
  CHECK(holds(loss_and_gradient(logits, tensor({-100, -100})), {nan, 0, 0, 0, 0}));
}

TEST_CASE("losses keep their precision in the tails") {
  const Tensor losses =
      binary_cross_entropy_with_logits(tensor({-30.F, 30.F, 200.F, inf, -inf}),
                                       tensor({0.F, 1.F, 0.F, 1.F, 0.F}), {.reduction = Reduction::none});
  CHECK(holds(losses, {std::exp(-30), std::exp(-30), 200, 0, 0}, 1e-6));
  CHECK(holds(kl_div(tensor({0.F, -inf}), tensor({1.F, 0.F})), {0}));
  CHECK(holds(huber_loss(tensor({1e30F}), tensor({0.F})), {1e30}, 1e-6));
}

TEST_CASE("norms are accurate far from zero") {
  const Tensor x = 1e6 + tile(tensor({-1.F, 1.F}), {64});
  const std::vector<double> expected = tile(tensor({-1.0, 1.0}), {64}).to_vector<double>();
  CHECK(holds(layer_norm(x, {128}), expected, 1e-5));
  CHECK(holds(instance_norm(reshape(x, {1, 1, 128})), expected, 1e-5));
  CHECK(holds(batch_norm(reshape(x, {128, 1})), expected, 1e-5));
}

TEST_CASE("batch norm moves its running statistics in training, and uses them in evaluation") {
  const Variable mean(tensor({0.F, 1.F}));
  const Variable variance(ones({2}));
  const Tensor before = mean.value();
  // The channels have means 2 and 20, and unbiased variances 2 and 200.
  const Tensor x = reshape(tensor({1.F, 10.F, 3.F, 30.F}), {2, 2});
  const Graph graph;
  const Tensor y = batch_norm(x, mean, variance, {}, {}, Mode::train, {.momentum = 0.25, .eps = 0});
  CHECK(holds(y, {-1, -1, 1, 1}, 1e-6));
  CHECK(holds(abs(graph.grad(sum(y), x)) < 1e-6, {1, 1, 1, 1}));
  CHECK(holds(before, {0, 1}));

  const Tensor evaluated = batch_norm(x, mean, variance, {}, {}, Mode::eval, {.eps = 0});
  CHECK(holds(evaluated(0), {0.5 / std::sqrt(1.25), 4.25 / std::sqrt(50.75)}, 1e-6));
  batch_norm(zeros({0, 2}), mean, variance, {}, {}, Mode::train);
  CHECK(holds(mean, {0.5, 5.75}));
  CHECK(holds(variance, {1.25, 50.75}));
}

TEST_CASE("an embedding's padding row is read, but gets no gradient") {
  const Tensor weight = reshape(tensor({1.F, 2.F, 3.F}), {3, 1});
  const Graph graph;
  const Tensor rows = embedding(tensor({1, 0, 0, 2}), weight, {.padding_idx = -2});
  CHECK(holds(rows, {2, 1, 1, 3}));
  CHECK(holds(graph.grad(sum(rows), weight), {2, 0, 1}));
}

TEST_CASE("a query that sees no key gives zeros, to every order") {
  const Tensor x = randn({2, 3}, DType::f64, Generator(1));
  const Tensor mask = reshape(tensor({false, false, true, false}), {2, 2});
  const auto attend = [&](const Tensor& all) {
    return scaled_dot_product_attention(all, all, all, {.mask = mask});
  };
  check_close({attend(x)}, {stack({zeros({3}, DType::f64), x(0)})}, 1e-15);
  CHECK_NOTHROW(
      check_gradients([&](const std::vector<Tensor>& in) { return attend(in[0]); }, {x}, {.order = 3}));
}

TEST_CASE("attention drops weights at the given rate, and only in training") {
  // With equal scores and the identity as values, the result is the weights themselves.
  const Tensor flat = zeros({100, 4});
  const Tensor weights =
      scaled_dot_product_attention(flat, flat, eye(100), {.dropout = 0.2, .generator = Generator(3)});
  CHECK(holds(stack({min(weights), max(weights)}), {0, 0.01 / 0.8}, 1e-6));
  CHECK(holds(mean(weights == 0), {0.2}, 0.08));
  CHECK(holds(min(scaled_dot_product_attention(flat, flat, eye(100), {.dropout = 0.2, .mode = Mode::eval})),
              {0.01}, 1e-6));
}

TEST_CASE("attention's result is laid out so that its heads merge without a copy") {
  const Tensor heads = swapaxes(ones({2, 5, 3, 4}), 1, 2);
  CHECK(swapaxes(scaled_dot_product_attention(heads, heads, heads), 1, 2).array().row_major);
}

TEST_CASE("channel dropout keeps or zeroes whole channels") {
  const Tensor x = ones({50, 40, 3, 2});
  const Tensor y = dropout2d(x, 0.25, Mode::train, {.generator = Generator(5)});
  CHECK(holds(max(max(y, {2, 3}) - min(y, {2, 3})), {0}));
  CHECK(holds(max(y), {1 / 0.75}, 1e-6));
  CHECK(holds(mean(y == 0), {0.25}, 0.15));
  const Tensor last = dropout2d(moveaxis(x, 1, -1), 0.25, Mode::train, {DataLayout::nhwc, Generator(5)});
  check_close({moveaxis(last, -1, 1)}, {y}, 0);
  check_close({dropout2d(x, 0.25, Mode::eval)}, {x}, 0);
  CHECK(holds(dropout1d(full({1, 1, 2}, inf), 1), {0, 0}));
}

}  // namespace xg::table
