#include "xgrad/lbfgs.hpp"

#include <cmath>
#include <deque>

#include "train/line_search.hpp"
#include "train/settings.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/shaping.hpp"

namespace xg {
namespace {

using train::LinePoint;

constexpr std::string_view op = "lbfgs";

double dot(const Tensor& a, const Tensor& b) { return sum(a * b).item<double>(); }
double magnitude(const Tensor& x, double ord) { return norm(x, {}, {.ord = ord}).item<double>(); }

/// A tensor for each parameter, as one float64 vector.
Tensor joined(const std::vector<Variable>& parameters, const auto& tensor_of) {
  std::vector<Tensor> parts;
  parts.reserve(parameters.size());
  for (const Variable& parameter : parameters) parts.push_back(reshape(tensor_of(parameter), {-1}));
  return stop_gradient(cast(concatenate(parts), DType::f64));
}

void move_to(const std::vector<Variable>& parameters, const Tensor& position) {
  Index start = 0;
  for (const Variable& parameter : parameters) {
    const Tensor part = slice(position, 0, start, start + parameter.size());
    parameter.assign(cast(reshape(part, parameter.shape()), parameter.dtype()));
    start += parameter.size();
  }
}

/// The loss and its gradient at the parameters' current values. A parameter with no gradient stays put.
LinePoint measure(const std::vector<Variable>& parameters, const Lbfgs::Objective& objective) {
  const std::pair<Tensor, Gradients> result = objective();
  bool any = false;
  Tensor gradient = joined(parameters, [&](const Variable& parameter) {
    const Tensor* found = result.second.find(parameter);
    any |= found != nullptr;
    return found != nullptr ? *found : zeros_like(parameter);
  });
  if (!any) fail(op, "none of the objective's gradients is for one of its parameters");
  return {.value = result.first.item<double>(), .gradient = std::move(gradient)};
}

/// What one iteration showed of the loss's curvature.
struct Pair {
  Tensor move, change;
  double curvature = dot(move, change);
};

/// Minus the gradient, times the inverse Hessian that the pairs imply. The newest is first.
Tensor descent(const std::deque<Pair>& pairs, const Tensor& gradient) {
  Tensor direction = -gradient;
  if (pairs.empty()) return direction;
  std::vector<double> shares;
  for (const Pair& pair : pairs) {
    shares.push_back(dot(pair.move, direction) / pair.curvature);
    direction -= shares.back() * pair.change;
  }
  direction *= pairs[0].curvature / dot(pairs[0].change, pairs[0].change);
  for (std::size_t i = pairs.size(); i-- > 0;)
    direction += (shares[i] - (dot(pairs[i].change, direction) / pairs[i].curvature)) * pairs[i].move;
  return direction;
}

/// Moves the parameters from `start` along `direction` as far as the line search says.
LinePoint advance(const std::vector<Variable>& parameters, const Lbfgs::Objective& objective, LinePoint start,
                  const Tensor& direction, double guess) {
  start.distance = 0;
  start.slope = dot(start.gradient, direction);
  if (!(start.slope < 0)) return start;
  const Tensor origin = joined(parameters, [](const Variable& parameter) { return parameter.value(); });
  double moved = 0;
  const auto go = [&](double distance) {
    if (distance != moved) move_to(parameters, distance == 0 ? origin : origin + distance * direction);
    moved = distance;
  };
  const auto evaluate = [&](double distance) {
    go(distance);
    LinePoint point = measure(parameters, objective);
    point.distance = distance;
    point.slope = dot(point.gradient, direction);
    return point;
  };
  try {
    LinePoint end = train::strong_wolfe(evaluate, start, guess);
    go(end.distance);
    return end;
  } catch (...) {
    go(0);
    throw;
  }
}

}  // namespace

Lbfgs::Lbfgs(const std::vector<Variable>& parameters, const LbfgsOptions& options)
    : options_(options), parameters_(train::trainable(op, parameters)), pairs_(scalar(Index{0})) {
  train::require_positive(op, "iterations", options.iterations);
  train::require_positive(op, "history", options.history);
  train::checked(op, "gradient_tolerance", options.gradient_tolerance);
  train::checked(op, "change_tolerance", options.change_tolerance);
  const Tensor blank = joined(parameters_, zeros_like);
  for (Index i = 0; i < options.history; ++i) {
    moves_.emplace_back(blank);
    gradient_changes_.emplace_back(blank);
  }
}

State Lbfgs::state() const {
  State all("pairs", pairs_);
  for (std::size_t i = 0; i < moves_.size(); ++i)
    all.add({std::to_string(i), State{{"move", moves_[i]}, {"gradient_change", gradient_changes_[i]}}});
  return all;
}

LbfgsResult Lbfgs::step(const Objective& objective) const {
  LbfgsResult result;
  const Objective counted = [&] {
    ++result.evaluations;
    return objective();
  };
  LinePoint here = measure(parameters_, counted);
  const auto steepest = [&] { return magnitude(here.gradient, std::numeric_limits<double>::infinity()); };
  if (!std::isfinite(here.value) || !std::isfinite(steepest())) {
    fail(op, "at the start the loss is ", here.value, " and the largest gradient ", steepest(),
         "; both must be finite");
  }

  const Index history = options_.history;
  auto count = pairs_.value().item<Index>();
  std::deque<Pair> pairs;
  for (Index i = std::max<Index>(count - history, 0); i < count; ++i)
    pairs.push_front({moves_[i % history], gradient_changes_[i % history]});

  result.converged = steepest() <= options_.gradient_tolerance;
  for (; !result.converged && result.iterations < options_.iterations; ++result.iterations) {
    const Tensor direction = descent(pairs, here.gradient);
    const double guess = pairs.empty() ? std::min(1.0, 1 / magnitude(direction, 1)) : 1;
    const LinePoint last = std::exchange(here, advance(parameters_, counted, here, direction, guess));
    if (here.distance == 0 && !pairs.empty()) {
      // The history misleads, so the gradient alone gets a try.
      pairs.clear();
      pairs_.assign(scalar(count = 0));
      continue;
    }
    result.converged = steepest() <= options_.gradient_tolerance ||
                       last.value - here.value <= options_.change_tolerance * std::abs(last.value);
    const Pair pair{here.distance * direction, here.gradient - last.gradient};
    if (!(pair.curvature > 0)) continue;
    moves_[count % history].assign(pair.move);
    gradient_changes_[count % history].assign(pair.change);
    pairs_.assign(scalar(++count));
    pairs.push_front(pair);
    if (std::ssize(pairs) > history) pairs.pop_back();
  }
  result.loss = here.value;
  return result;
}

}  // namespace xg
