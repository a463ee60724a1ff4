// The fused layers at sizes drawn by chance, against the same layers written with plain ops.
#include <random>

#include "../compare.hpp"
#include "xgrad/graph.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/runtime.hpp"
#include "xgrad/transforms.hpp"

namespace xg::table {
namespace {

using Tensors = std::vector<Tensor>;
using Layer = std::function<Tensor(const Tensors&)>;

class Draws {
 public:
  Index size(Index low, Index high) { return low + static_cast<Index>(sizes_() % (high - low + 1)); }
  Tensor normal(const Shape& shape) const { return 0.5 * randn(shape, DType::f64, values_); }

  /// Compares the results, and the gradient by each input when it alone is wanted.
  void compare(const Layer& fused, const Layer& plain, const std::vector<Shape>& shapes) const {
    Tensors inputs;
    for (const Shape& shape : shapes) inputs.push_back(normal(shape));
    INFO("the first input has shape ", shapes[0], " and the second ", shapes[1]);
    const Graph graph;
    const Tensor y = fused(inputs);
    const Tensor seed = normal(y.shape());
    const auto [expected, gradients] = vjp(plain, inputs, seed);
    check_close({y}, {expected}, 1e-12);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      CAPTURE(i);
      check_close({graph.grad(sum(y * seed), inputs[i])}, {gradients[i]}, 1e-11);
    }
  }

 private:
  std::mt19937_64 sizes_{1};
  Generator values_{1};
};

Tensor standardize(const Tensor& x, const Axes& axes) {
  const Tensor deviation = x - mean(x, axes, {.keepdims = true});
  return deviation / sqrt(mean(square(deviation), axes, {.keepdims = true}) + 1e-5);
}

constexpr int trials = 12;

}  // namespace

TEST_CASE("sequences equal loops over their cells") {
  Draws draw;
  for (int trial = 0; trial < trials; ++trial) {
    const Index batch = draw.size(1, trial % 2 == 0 ? 110 : 6);
    const Index hidden = draw.size(1, 40);
    const Shape x{draw.size(1, 9), batch, trial == 0 ? 0 : draw.size(1, 35)};
    const auto shapes = [&](Index gates) {
      return std::vector<Shape>{x,       {gates, x[2]},   {gates, hidden}, {gates},
                                {gates}, {batch, hidden}, {batch, hidden}};
    };
    const auto weights = [](const Tensors& in) { return RecurrentWeights{in[1], in[2], in[3], in[4]}; };
    draw.compare([&](const Tensors& in) { return lstm(in[0], {in[5], in[6]}, weights(in)).state.c; },
                 [&](const Tensors& in) {
                   LstmState state{in[5], in[6]};
                   for (Index step = 0; step < x[0]; ++step)
                     state = lstm_cell(in[0](step), state, weights(in));
                   return state.c;
                 },
                 shapes(4 * hidden));
    draw.compare([&](const Tensors& in) { return gru(in[0], in[5], weights(in)).output + in[6]; },
                 [&](const Tensors& in) {
                   Tensors all{in[5]};
                   for (Index step = 0; step < x[0]; ++step)
                     all.push_back(gru_cell(in[0](step), all.back(), weights(in)));
                   return stack(std::span(all).subspan(1)) + in[6];
                 },
                 shapes(3 * hidden));
  }
}

TEST_CASE("attention equals its formula") {
  Draws draw;
  for (int trial = 0; trial < trials; ++trial) {
    const Index queries = draw.size(1, 110);
    const Index keys = draw.size(1, 110);
    const Index width = trial == 0 ? 0 : draw.size(1, 35);
    const bool causal = trial % 2 == 1;
    draw.compare(
        [&](const Tensors& in) {
          return scaled_dot_product_attention(in[0], in[1], in[2],
                                              {.mask = in[3], .causal = causal, .scale = 0.7});
        },
        [&](const Tensors& in) {
          const Tensor scores = (0.7 * matmul(in[0], swapaxes(in[1], 1, 2))) + in[3];
          return matmul(softmax(causal ? where(tril(ones({queries, keys})) == 1, scores, -inf) : scores),
                        in[2]);
        },
        {{3, queries, width}, {3, keys, width}, {keys, draw.size(1, 35)}, {3, 1, keys}});
  }
}

TEST_CASE("norms equal their formulas") {
  Draws draw;
  for (int trial = 0; trial < trials; ++trial) {
    const Index groups = draw.size(1, 5);
    const Index channels = groups * draw.size(1, 9);
    const Shape x{draw.size(2, 20), draw.size(1, 200), channels};
    const std::vector<Shape> shapes{x, {channels}, {channels}};
    const auto over = [&](const Shape& shape, const Axes& axes) {
      return [=](const Tensors& in) {
        return (reshape(standardize(reshape(in[0], shape), axes), x) * in[1]) + in[2];
      };
    };
    const auto channels_first = [&](const Tensor& y) {
      return trial % 2 == 0 ? swapaxes(y, 1, 2) : contiguous(swapaxes(y, 1, 2));
    };
    draw.compare([&](const Tensors& in) { return layer_norm(in[0], {channels}, in[1], in[2]); }, over(x, 2),
                 shapes);
    draw.compare(
        [&](const Tensors& in) { return swapaxes(batch_norm(channels_first(in[0]), in[1], in[2]), 1, 2); },
        over(x, {0, 1}), shapes);
    draw.compare(
        [&](const Tensors& in) {
          return swapaxes(group_norm(channels_first(in[0]), groups, in[1], in[2]), 1, 2);
        },
        over({x[0], x[1], groups, -1}, {1, 3}), shapes);
  }
}

TEST_CASE("per-sample gradients pass through the fused layers") {
  const Draws draw;
  const Tensor weight = draw.normal({12, 3});
  const auto gradient = grad([](const Tensor& w, const Tensor& x) {
    const Tensor h = lstm(layer_norm(x, {3}, w(0), w(1)), {}, {w, w}).output;
    return sum(square(group_norm(scaled_dot_product_attention(h, x, h), 1, w(range(0, 2), 0))) * x);
  });
  const Tensor samples = draw.normal({2, 4, 2, 3});
  check_close({vmap([&](const Tensor& x) { return gradient(weight, x); })(samples)},
              {stack({gradient(weight, samples(0)), gradient(weight, samples(1))})}, 1e-11);
}

TEST_CASE("an LSTM's gradient survives a change in the number of threads") {
  const Generator generator(4);
  const Tensor x = randn({9, 30, 8}, DType::f64, generator);
  const Tensor weight = 0.3 * randn({32, 8}, DType::f64, generator);
  const int before = threads();
  const auto gradient = [&](int forward_threads, int backward_threads) {
    const Graph graph;
    set_threads(forward_threads);
    const Tensor loss = sum(lstm(x, {}, {weight, weight}).output);
    set_threads(backward_threads);
    return graph.grad(loss, weight);
  };
  const Tensor expected = gradient(1, 1);
  check_close({gradient(3, 1), gradient(1, 3)}, {expected, expected}, 1e-13);
  set_threads(before);
}

TEST_CASE("fused layers have third derivatives") {
  const Generator generator(2);
  const auto draw = [&](const Shape& shape) { return randn(shape, DType::f64, generator); };
  const auto all = [](const std::vector<Tensor>& x) {
    const Tensor h = lstm(layer_norm(x[0], {3}), {}, {x[1], x[2]}).output;
    return group_norm(gru(h, {}, {x[3], x[3]}).output, 1);
  };
  CHECK_NOTHROW(
      check_gradients(all, {draw({3, 2, 3}), draw({8, 3}), draw({8, 2}), draw({6, 2})}, {.order = 3}));
}

}  // namespace xg::table
