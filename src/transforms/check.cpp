#include "xgrad/check.hpp"

#include <cmath>

#include "xgrad/derivatives.hpp"
#include "xgrad/pointwise.hpp"
#include "xgrad/random.hpp"
#include "xgrad/reductions.hpp"

namespace xg {
namespace {

using Values = std::vector<Tensor>;
constexpr int directions_per_input = 3;

double dot(const Tensor& a, const Tensor& b) { return sum(a * b).item<double>(); }

void check_order(const TensorFunction& f, const Values& inputs, const CheckOptions& options, int order,
                 const Generator& generator) {
  Values weights;
  for (const Tensor& output : f(inputs)) {
    if (output.dtype() == DType::f32)
      fail("check_gradients",
           "an output is float32, which is too coarse for differences; compute in float64");
    weights.push_back(is_differentiable(output.dtype()) ? randn(output.shape(), DType::f64, generator)
                                                        : Tensor());
  }
  const TensorFunction derivative = [&](const Values& at) { return vjp(f, at, weights).second; };
  const Values gradients = derivative(inputs);

  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (int trial = 0; trial < directions_per_input && is_differentiable(inputs[i].dtype()); ++trial) {
      const Tensor direction = randn(inputs[i].shape(), DType::f64, generator);
      const auto outputs_at = [&](double distance) {
        Values moved = inputs;
        moved[i] += distance * direction;
        return f(moved);
      };
      const Values ahead = outputs_at(options.step);
      const Values behind = outputs_at(-options.step);
      double measured = 0;
      double size = 0;
      for (std::size_t k = 0; k < weights.size(); ++k) {
        if (!weights[k].defined()) continue;
        measured += dot(ahead[k] - behind[k], weights[k]) / (2 * options.step);
        size += dot(ahead[k], ahead[k]);
      }
      const double claimed = dot(gradients[i], direction);
      // The second term is what rounding in the outputs alone can do to a difference.
      const double allowed =
          (options.tolerance * (std::abs(measured) + std::sqrt(dot(gradients[i], gradients[i])))) +
          (1e-13 * (1 + std::sqrt(size)) / options.step);
      if (!(std::abs(claimed - measured) <= allowed) || std::isinf(allowed)) {
        fail("check_gradients", "derivative ", order, " by input ", i, " is ", claimed,
             " along a random direction, but differences give ", measured);
      }
    }
  }
  if (order < options.order) check_order(derivative, inputs, options, order + 1, generator);
}

}  // namespace

void check_gradients(const TensorFunction& f, const Values& inputs, const CheckOptions& options) {
  if (options.order < 1 || !(options.step > 0))
    fail("check_gradients", "the order and the step must be positive");
  bool any_float = false;
  for (const Tensor& input : inputs) {
    if (input.dtype() == DType::f32)
      fail("check_gradients", "an input is float32, which is too coarse for differences; cast it to float64");
    any_float |= input.dtype() == DType::f64;
  }
  if (!any_float) fail("check_gradients", "no input is float64, so there is nothing to check");
  const Generator& generator = default_generator();
  std::vector<std::pair<Variable, Tensor>> random_state{{generator.state(), generator.state()}};
  if (const std::optional<Variable> states = generator.cudnn_states())
    random_state.emplace_back(*states, *states);
  const auto repeatable = [&](const Values& at) {
    for (const auto& [variable, value] : random_state) variable.assign(value);
    return f(at);
  };
  check_order(repeatable, inputs, options, 1, Generator(1));
}

void check_gradients(const std::function<Tensor(const Values&)>& f, const Values& inputs,
                     const CheckOptions& options) {
  check_gradients([&](const Values& at) { return Values{f(at)}; }, inputs, options);
}

}  // namespace xg
