#include <cmath>

#include "train/layer_parts.hpp"
#include "xgrad/index.hpp"
#include "xgrad/sequence_layers.hpp"
#include "xgrad/shaping.hpp"

namespace xg::nn {
namespace {

/// One layer and direction's part of a stack's state.
Tensor state_at(std::string_view op, const Recurrent& stack, const Tensor& state, Index position) {
  if (!state.defined()) return {};
  if (state.rank() != 3 || state.size(0) != std::ssize(stack.weights)) {
    fail(op, "a state has shape ", state.shape(), "; it must be (", stack.weights.size(),
         ", batch, hidden), with a row for each layer and direction");
  }
  return state(position);
}

Tensor stacked(const std::vector<Tensor>& states) {
  return states.size() == 1 ? expand_dims(states[0], 0) : stack(states);
}

/// The last layer's outputs. `run` gives those of one layer in one direction.
Tensor through_layers(const Recurrent& stack, Tensor x, Mode mode, const auto& run) {
  const auto pass = [&](Index position, bool reverse) {
    const Recurrent::Weights& w = stack.weights[position];
    return run(x, position,
               RecurrentWeights{w.weight_ih, w.weight_hh, value_of(w.bias_ih), value_of(w.bias_hh)},
               RecurrentOptions{.batch_first = stack.options.batch_first, .reverse = reverse});
  };
  for (Index layer = 0; layer < stack.options.layers; ++layer) {
    if (layer > 0) x = dropout(x, stack.options.dropout, mode);
    x = stack.options.bidirectional ? concatenate({pass(2 * layer, false), pass((2 * layer) + 1, true)}, -1)
                                    : pass(layer, false);
  }
  return x;
}

std::vector<Recurrent::Weights> make_weights(const Scope& scope, Index gates, Index inputs, Index hidden,
                                             const RecurrentLayerOptions& options) {
  std::vector<Recurrent::Weights> weights;
  require_positive(scope, {gates * hidden, inputs});
  require_dropout_rate(scope, options.dropout);
  if (options.layers < 1)
    fail("layer", '"', scope.name(), "\" has ", options.layers, " layers; it needs at least one");
  const Index directions = options.bidirectional ? 2 : 1;
  for (Index position = 0; position < options.layers * directions; ++position) {
    const Index layer = position / directions;
    const std::string suffix = "_l" + std::to_string(layer) + (position % directions == 1 ? "_reverse" : "");
    const auto draw = [&](const std::string& name, const Shape& row) {
      return scope.parameter(name + suffix, uniform_within(1 / std::sqrt(hidden),
                                                           Shape{gates * hidden}.joined(row), scope.dtype()));
    };
    weights.push_back(
        {draw("weight_ih", {layer == 0 ? inputs : directions * hidden}), draw("weight_hh", {hidden})});
    if (options.bias) {
      weights.back().bias_ih.emplace(draw("bias_ih", {}));
      weights.back().bias_hh.emplace(draw("bias_hh", {}));
    }
  }
  return weights;
}

}  // namespace

Recurrent::Recurrent(const Scope& scope, Index gates, Index inputs, Index hidden,
                     const RecurrentLayerOptions& settings)
    : weights(make_weights(scope, gates, inputs, hidden, settings)), options(settings) {}

LstmResult Lstm::operator()(const Tensor& x, Mode mode, const LstmState& state) const {
  std::vector<Tensor> h;
  std::vector<Tensor> c;
  Tensor output = through_layers(*this, x, mode, [&](const Tensor& input, Index at, const auto&... rest) {
    const LstmResult result =
        lstm(input, {state_at("lstm", *this, state.h, at), state_at("lstm", *this, state.c, at)}, rest...);
    h.push_back(result.state.h);
    c.push_back(result.state.c);
    return result.output;
  });
  return {std::move(output), {stacked(h), stacked(c)}};
}

GruResult Gru::operator()(const Tensor& x, Mode mode, const Tensor& state) const {
  std::vector<Tensor> h;
  Tensor output = through_layers(*this, x, mode, [&](const Tensor& input, Index at, const auto&... rest) {
    const GruResult result = gru(input, state_at("gru", *this, state, at), rest...);
    h.push_back(result.state);
    return result.output;
  });
  return {std::move(output), stacked(h)};
}

}  // namespace xg::nn
