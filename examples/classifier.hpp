// Training and scoring a network that maps images to class scores.
#pragma once
#include "example.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/losses.hpp"
#include "xgrad/pointwise.hpp"
#include "xgrad/reductions.hpp"
#include "xgrad/training.hpp"

using Labelled = xg::Dataset<2>;  // Images and their classes.

/// Adam on the cross-entropy, with a learning rate that falls to zero in a straight line.
void fit(const auto& net, const Labelled& data, const Flags& flags) {
  const int epochs = flags["epochs"].as<int>();
  const xg::BatchOptions batching{.size = flags["batch"].as<int>(),
                                  .seed = flags["seed"].as<std::uint64_t>()};

  const xg::Adam adam(net.s.parameters(), {.learning_rate = flags["rate"].as<double>()});
  const xg::Schedule schedule(adam, xg::linear_decay(epochs * xg::Batches(data, batching).size()));
  // Without `compile` it would do the same, more slowly.
  const auto step = xg::compile([&](const xg::Tensor& images, const xg::Tensor& labels) {
    const xg::Graph graph;
    xg::Tensor loss = xg::cross_entropy(net(images, xg::Mode::train), labels);
    adam.step(graph.grad(loss, adam.parameters()));
    schedule.step();
    return loss;
  });

  for (int epoch = 0; epoch < epochs; ++epoch) {
    const xg::Batches batches(data, batching, epoch);
    xg::Progress progress("epoch " + std::to_string(epoch + 1) + '/' + std::to_string(epochs),
                          batches.size());
    for (const auto& [images, labels] : batches) progress.update(step(images, labels));
  }
}

/// With no Graph open, ops only compute.
double accuracy(const auto& net, const Labelled& data) {
  xg::Tensor right = xg::scalar(0.0);
  for (const auto& [images, labels] : xg::Batches(data, {.size = 100, .shuffle = false})) {
    right += xg::sum(xg::argmax(net(images, xg::Mode::eval), 1) == labels);
  }
  return (right / data[1].size()).item<double>();
}

void train_and_test(const auto& net, const xg::Split<2>& data, const Flags& flags) {
  std::cout << net.s << ", on " << data.train[1].size() << " images\n" << std::flush;
  fit(net, data.train, flags);
  print_score("test accuracy", accuracy(net, data.test));
}
