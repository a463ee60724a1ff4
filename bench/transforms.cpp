// Measures one transform, named on the command line, and prints the figure. peers/transforms.py sets
// the same ones beside PyTorch.
#include <iostream>

#include "memory.hpp"
#include "timing.hpp"
#include "workloads.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/matmul.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/transforms.hpp"

namespace {

using bench::peak_megabytes;
using xg::Tensor;

template <class Call>
double microseconds(const Call& call) {
  return 1e6 * bench::median_seconds(call, 21);
}

double per_sample_us() {
  bench::Setup setup({}, {}, xg::Mode::eval);
  const bench::Model model = bench::models().at("mlp")(setup);
  const auto gradients = xg::vmap(xg::grad(model.loss, setup.parameters()));
  return microseconds([&] { gradients(model.x, model.y); });
}

double hessian_us() {
  const auto rosenbrock = [](const Tensor& x) {
    const Tensor head = xg::slice(x, 0, {}, -1);
    return xg::sum(100 * xg::square(xg::slice(x, 0, 1, {}) - xg::square(head)) + xg::square(1 - head));
  };
  const Tensor x = xg::rand({100}, xg::DType::f64);
  return microseconds([&] { xg::hessian(rosenbrock)(x); });
}

/// 32 layers of width 256 on a batch of 4,096, in four blocks.
template <bool checkpointed>
double deep_network_mb() {
  std::vector<xg::Variable> weights;
  weights.reserve(32);
  for (int layer = 0; layer < 32; ++layer) weights.emplace_back(xg::randn({256, 256}) / 16);
  const auto block = [&](Tensor h, int first) {
    for (int layer = first; layer < first + 8; ++layer) h = xg::tanh(xg::linear(h, weights[layer]));
    return h;
  };
  const auto loss = [&](Tensor h) {
    for (int first = 0; first < 32; first += 8)
      h = checkpointed ? xg::checkpoint(block)(h, first) : block(h, first);
    return xg::mean(xg::square(h));
  };
  const Tensor x = xg::randn({4096, 256});
  return peak_megabytes([&] { xg::value_and_grad(loss, weights)(x); });
}

double cnn3d_mb() {
  bench::Setup setup({{"batch", 80}}, {}, xg::Mode::train);
  const bench::Model model = bench::models().at("cnn3d")(setup);
  return peak_megabytes([&] {
    for (int step = 0; step < 3; ++step) xg::value_and_grad(model.loss, setup.parameters())(model.x, model.y);
  });
}

/// The first call of a recurrent network's gradient that has about this many ops.
template <int ops>
double first_compiled_call_ms() {
  const xg::Variable weight(xg::randn({16, 16}) / 4);
  const auto loss = [&](Tensor h) {
    for (int step = 0; step < ops / 6; ++step) h = xg::tanh(xg::matmul(h, weight));
    return xg::sum(h);
  };
  const Tensor x = xg::randn({8, 16});
  return 1e3 * bench::seconds_per_call([&] { xg::compile(xg::grad(loss, {weight}))(x); });
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, double (*)()> figures{
      {"per_sample_us", per_sample_us},
      {"hessian_us", hessian_us},
      {"deep_mb", deep_network_mb<false>},
      {"deep_checkpointed_mb", deep_network_mb<true>},
      {"cnn3d_mb", cnn3d_mb},
      {"compile_1000_ops_ms", first_compiled_call_ms<1'000>},
      {"compile_10000_ops_ms", first_compiled_call_ms<10'000>},
      {"compile_100000_ops_ms", first_compiled_call_ms<100'000>},
  };
  if (argc != 2 || !figures.contains(argv[1])) {
    for (const auto& [name, measure] : figures) std::cout << name << '\n';
    return argc == 1 ? 0 : 2;
  }
  std::cout << figures.at(argv[1])() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
