// A network solves Burgers' equation, u_t + u u_x = viscosity u_xx, from u = -sin(pi x) at t = 0 and u = 0 at
// x = -1 and 1. It sees no solution: its loss is how far its own derivatives are from the equation.
#include <numbers>

#include "example.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/plot.hpp"
#include "xgrad/training.hpp"
#include "xgrad/transforms.hpp"

namespace {

namespace nn = xg::nn;
using std::numbers::pi;
using xg::Index, xg::Tensor;

constexpr xg::DType f64 = xg::DType::f64;
constexpr double viscosity = 0.01 / pi;
constexpr Index width = 16;

struct Net {
  nn::Scope s{f64};
  nn::LayerOptions glorot{.init = nn::glorot_normal};
  std::array<nn::Linear, 4> hidden{
      nn::Linear{s / 0, 2, width, glorot}, nn::Linear{s / 1, width, width, glorot},
      nn::Linear{s / 2, width, width, glorot}, nn::Linear{s / 3, width, width, glorot}};
  nn::Linear out{s / "out", width, 1, glorot};

  /// The start and the ends are right whatever the weights.
  Tensor operator()(const Tensor& x, const Tensor& t) const {
    Tensor h = xg::stack({x, 2 * t - 1}, 1);
    for (const nn::Linear& layer : hidden) h = tanh(layer(h));
    return t * (1 - x * x) * squeeze(out(h), 1) - (1 - t) * sin(pi * x);
  }
};

Tensor residual(const Net& net, const Tensor& x, const Tensor& t) {
  const xg::Graph graph;
  const Tensor u = net(x, t);
  const auto [u_x, u_t] = graph.grad(sum(u), x, t);
  return u_t + u * u_x - viscosity * graph.grad(sum(u_x), x);
}

/// By the Cole-Hopf transform, u is a weighted mean of its starting values.
Tensor exact(const Tensor& x, double t) {
  const Tensor z = xg::linspace(-12, 12, 481, f64);
  const Tensor angle = pi * (expand_dims(x, 1) - std::sqrt(4 * viscosity * t) * z);
  return -sum(softmax(-z * z - cos(angle) / (2 * pi * viscosity)) * sin(angle), 1);
}

void train(const Net& net, const Flags& flags) {
  // The shock forms at x = 0, so the points crowd there.
  const Tensor even = xg::uniform(-1, 1, {flags["points"].as<Index>()}, f64);
  const Tensor x = even * (0.1 + 0.9 * abs(even));
  const Tensor t = rand_like(x);
  const auto objective =
      xg::compile(xg::value_and_grad([&] { return mean(square(residual(net, x, t))); }, net.s.parameters()));

  const auto adam_steps = flags["adam"].as<Index>();
  const xg::Adam adam(net.s.parameters(), {.learning_rate = 0.003});
  xg::Progress first("Adam", adam_steps);
  for (Index i = 0; i < adam_steps; ++i) {
    const auto [loss, gradients] = objective();
    adam.step(gradients);
    first.update(loss);
  }

  const auto rounds = flags["lbfgs"].as<Index>();
  const xg::Lbfgs lbfgs(net.s.parameters(), {.iterations = 20, .history = 50});
  xg::Progress second("L-BFGS", rounds);
  for (Index i = 0; i < rounds; ++i) second.update(lbfgs.step(objective).loss);
}

void run(const Flags& flags) {
  const Net net;
  train(net, flags);

  const Tensor x = xg::linspace(-1, 1, 256, f64);
  std::vector<Tensor> truths;
  std::vector<Tensor> guesses;
  std::vector<xg::Curve> curves;
  for (int percent = 0; percent <= 100; ++percent) {
    truths.push_back(exact(x, percent / 100.0));
    guesses.push_back(net(x, full_like(x, percent / 100.0)));
    if (percent != 20 && percent != 50 && percent != 100) continue;
    const std::string time = (std::ostringstream() << ", t = " << percent / 100.0).str();
    curves.push_back({"exact" + time, x, truths.back()});
    curves.push_back({"network" + time, x, guesses.back(), xg::Stroke::dashed});
  }
  const auto path = flags["plot"].as<std::string>();
  save_plot(path, curves, {.title = "Burgers' equation", .x_label = "x", .y_label = "u"});
  std::cout << "wrote " << path << '\n';
  print_score("relative error", (norm(stack(guesses) - stack(truths)) / norm(stack(truths))).item<double>(),
              4);
}

}  // namespace

int main(int argc, char** argv) {
  const Example example{"pinn",
                        "Solves Burgers' equation with a physics-informed network, in float64.",
                        {flag<Index>("points", "Places at which the equation must hold", "2500"),
                         flag<Index>("adam", "Steps of Adam", "1000"),
                         flag<Index>("lbfgs", "Steps of L-BFGS, of 20 iterations each", "400"),
                         flag<std::string>("plot", "Where to write the plot", "pinn.svg")},
                        run};
  return example.main(argc, argv);
}
