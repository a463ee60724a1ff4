// An op and an optimizer of your own. A network whose activations have only 16 levels learns two spirals.
#include <numbers>

#include "example.hpp"
#include "xgrad/xgrad.hpp"

namespace {

namespace nn = xg::nn;
using xg::Index, xg::Input, xg::Tensor;

/// Rounds input 0 to 16 levels, from zero to input 1. If that Input is mutable, it follows the largest value.
struct Quantize : xg::Op {
  explicit Quantize(bool follows) : follows_values(follows) {}
  std::string_view name() const override { return "quantize"; }

  void compute(xg::ComputeContext& ctx) const override {
    const auto x = ctx.input<float>(0);
    const float top = ctx.input<float>(1)();
    ctx.output<float>(0) = xt::round(xt::clip(x / top, 0.0F, 1.0F) * 15.0F) * (top / 15);
    if (follows_values) ctx.input_mut<float>(1)() = (0.9F * top) + (0.1F * std::ranges::max(x));
  }
  /// Rounding has no useful slope, so the gradient goes straight through wherever nothing was clipped.
  void grad(xg::GradientContext& ctx) const override {
    const Tensor& x = ctx.input(0);
    ctx.set_input_grad(0, where(logical_and(x > 0, x < ctx.input(1)), ctx.output_grad(0), 0));
  }

  bool follows_values;
};

/// One step of the Lion optimizer. Its inputs are a mutable weight, its mutable momentum, and its gradient.
struct Lion : xg::Op {
  explicit Lion(float learning_rate) : rate(learning_rate) {}
  std::string_view name() const override { return "lion"; }

  void infer(xg::InferContext& /*ctx*/) const override {}  // It has no outputs.
  void compute(xg::ComputeContext& ctx) const override {
    auto momentum = ctx.input_mut<float>(1);
    const auto gradient = ctx.input<float>(2);
    ctx.input_mut<float>(0) -= rate * xt::sign(0.9F * momentum + 0.1F * gradient);
    momentum = 0.99F * momentum + 0.01F * gradient;
  }

  float rate;
};

struct QuantizedLayer {
  nn::Scope s;
  Index inputs, outputs;
  nn::Linear linear{s, inputs, outputs};
  xg::Variable top = s.buffer("top", xg::scalar(1.0F));

  Tensor operator()(const Tensor& x, nn::Mode mode) const {
    const bool training = mode == nn::Mode::train;
    return xg::TensorBuilder(Quantize(training))
        .set_inputs({linear(x), training ? Input::mut(top) : top})
        .build();
  }
};

/// Points, and which of two spirals each is on.
xg::Dataset<2> spirals(Index count) {
  const Tensor arm = xg::randint(0, 2, {count});
  const Tensor radius = xg::uniform(0.3, 3, {count});
  const Tensor angle = 3 * radius + std::numbers::pi * arm;
  return {transpose(radius * xg::stack({cos(angle), sin(angle)})) + 0.1 * xg::randn({count, 2}), arm};
}

void run(const Flags& flags) {
  const nn::Scope s;
  const QuantizedLayer first{s / "first", 2, 64};
  const QuantizedLayer second{s / "second", 64, 64};
  const nn::Linear out(s / "out", 64, 2);
  const auto net = [&](const Tensor& x, nn::Mode mode) { return out(second(first(x, mode), mode)); };

  std::vector<std::pair<xg::Variable, xg::Variable>> with_momenta;
  for (const xg::Variable& weight : s.parameters()) with_momenta.emplace_back(weight, zeros_like(weight));

  const auto steps = flags["steps"].as<Index>();
  xg::Progress progress("training", steps);
  for (Index i = 0; i < steps; ++i) {
    const auto [points, arms] = spirals(128);
    const xg::Graph graph;
    const Tensor loss = cross_entropy(net(points, nn::Mode::train), arms);
    const xg::Gradients gradients = graph.grad(loss, s.parameters());
    xg::TensorBuilder lion(Lion(0.003F * static_cast<float>(steps - i) / static_cast<float>(steps)));
    for (const auto& [weight, momentum] : with_momenta)
      lion.set_inputs({Input::mut(weight), Input::mut(momentum), gradients[weight]}).build_all();
    progress.update(loss);
  }

  const auto [points, arms] = spirals(10'000);
  print_score("test accuracy", mean(argmax(net(points, nn::Mode::eval), 1) == arms).item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  const Example example{"custom_op",
                        "Trains with a quantising op and a Lion optimizer that are defined in the example.",
                        {flag<Index>("steps", "Steps of 128 points each", "1000")},
                        run};
  return example.main(argc, argv);
}
