// Whether training slows down as values decay. Half of the inputs are always zero, so weight decay alone
// moves their weights, and takes them and their moments down to nothing.
#include <cstdio>
#include <limits>

#include "timing.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/layers.hpp"
#include "xgrad/losses.hpp"
#include "xgrad/optimizers.hpp"
#include "xgrad/reductions.hpp"

int main() {
  const xg::nn::Scope s;
  const xg::nn::Linear hidden(s / "hidden", 784, 128);
  const xg::nn::Linear out(s / "out", 128, 10);
  const xg::Adam adam(s.parameters(), {.weight_decay = 1e-4});
  const xg::Tensor x = xg::rand({64, 784}) * (xg::arange(784) < 392);
  const xg::Tensor labels = xg::randint(0, 10, {64});
  const auto step = [&] {
    const xg::Graph graph;
    adam.step(graph.grad(xg::cross_entropy(out(xg::relu(hidden(x))), labels), adam.parameters()));
  };

  constexpr int steps_per_row = 500;
  std::printf("%6s %12s %20s %12s\n", "steps", "us per step", "weights under 1e-30", "subnormals");
  for (int row = 1; row <= 16; ++row) {
    const double seconds = bench::seconds_per_call(step, steps_per_row);
    xg::Index subnormals = 0;
    for (const xg::Named& named : xg::State{{"model", s}, {"adam", adam}}) {
      const xg::Tensor size = xg::abs(named.variable);
      subnormals += xg::sum((size > 0) * (size < std::numeric_limits<float>::min())).item<xg::Index>();
    }
    std::printf("%6d %12.1f %19.0f%% %12td\n", row * steps_per_row, seconds * 1e6,
                100 * xg::mean(xg::abs(hidden.weight) < 1e-30).item<double>(), subnormals);
  }
}
