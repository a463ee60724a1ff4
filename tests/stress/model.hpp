#pragma once
#include <functional>

#include "support.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/losses.hpp"
#include "xgrad/norm_layers.hpp"
#include "xgrad/optimizers.hpp"
#include "xgrad/pooling.hpp"

namespace xg {

/// A small classifier with one of each kind of state: weights, running statistics, moments and a random
/// stream. Models made with the same seed are equal.
struct Model {
  Model(std::uint64_t seed, Index rows, Index hidden_width)
      : width((xg::seed(seed), hidden_width)),
        generator(seed),
        images(randn({rows, 1, 6, 6})),
        labels(randint(0, 3, {rows})) {}

  Tensor logits(const Tensor& x, Mode mode) const {
    const Tensor features = flatten(max_pool2d(relu(norm(conv(x), mode)), 2), 1);
    return out(dropout(activation(hidden(features)), 0.25, mode, generator));
  }

  Tensor step() const {
    const Graph graph;
    Tensor loss = cross_entropy(logits(images, Mode::train), labels);
    adam.step(graph.grad(loss, adam.parameters()));
    return loss;
  }

  /// Every number that a step changes, but for the count of draws.
  Numbers learned() const {
    Numbers all;
    for (const Named& named : State{{"model", s}, {"adam", adam}}) {
      const Numbers part = numbers(named.variable);
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }

  Index width;
  Generator generator;
  Tensor images, labels;
  nn::Scope s;
  nn::Conv2d conv{s / "conv", 1, 8, 3};
  nn::BatchNorm norm{s / "norm", 8};
  nn::Linear hidden{s / "hidden", 32, width}, out{s / "out", width, 3};
  Adam adam{s.parameters(), {.learning_rate = 0.01}};
  std::function<Tensor(const Tensor&)> activation = [](const Tensor& x) { return tanh(x); };
};

}  // namespace xg
