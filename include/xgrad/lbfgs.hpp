#pragma once
#include <functional>
#include <utility>
#include <vector>

#include "xgrad/graph.hpp"
#include "xgrad/state.hpp"

namespace xg {

struct LbfgsOptions {
  Index iterations = 20;             ///< The most in one `step`.
  Index history = 10;                ///< How many past iterations shape the next direction.
  double gradient_tolerance = 1e-7;  ///< It has converged once no gradient is larger,
  double change_tolerance = 1e-12;   ///< or once the loss falls by no more than this share of itself.
};

struct LbfgsResult {
  double loss = 0;  ///< At the parameters' new values.
  Index iterations = 0;
  Index evaluations = 0;
  bool converged = false;  ///< Within a tolerance, or no step downhill lowers the loss.
};

/// Limited-memory BFGS, with a line search for the strong Wolfe conditions. It suits a smooth loss that is
/// the same function on every call. It branches on values, so compile the objective and not the step.
class Lbfgs {
 public:
  /// The loss at the parameters' current values, and its gradients: `value_and_grad(loss, parameters)`.
  using Objective = std::function<std::pair<Tensor, Gradients>()>;

  explicit Lbfgs(const std::vector<Variable>& parameters, const LbfgsOptions& options = {});

  /// Never raises the loss. If `objective` throws, the parameters are those of the last whole iteration.
  LbfgsResult step(const Objective& objective) const;

  const std::vector<Variable>& parameters() const { return parameters_; }
  State state() const;

 private:
  LbfgsOptions options_;
  std::vector<Variable> parameters_;
  std::vector<Variable> moves_, gradient_changes_;  // Rings, of all parameters as one float64 vector.
  Variable pairs_;                                  // How many have been put in the rings.
};

}  // namespace xg
