// First-order optimizers, with PyTorch's rules and defaults. A step is one pass over each parameter.
#pragma once
#include <optional>
#include <vector>

#include "xgrad/graph.hpp"
#include "xgrad/op.hpp"
#include "xgrad/state.hpp"

namespace xg {

/// Updates Variables from their gradients. All of its state is in Variables, the learning rates too, and a
/// copy shares them.
class Optimizer {
 public:
  /// Of all groups, in order. One that a group lists twice is updated once.
  const std::vector<Variable>& parameters() const { return parameters_; }

  /// Updates each parameter that has a gradient. It is an Error if none has.
  void step(const Gradients& gradients) const;

  /// A float64 for each group.
  const std::vector<Variable>& learning_rates() const { return learning_rates_; }
  double learning_rate(Index group = 0) const { return rate_of(group).value().item<double>(); }
  /// Of one group, or by default of all.
  void set_learning_rate(double rate, std::optional<Index> group = {}) const;

  /// "learning_rate.0" for each group, and names such as "3.exp_avg" by position in `parameters()`.
  State state() const;
  /// What is kept for one parameter, under PyTorch's names.
  State state(const Variable& parameter) const;

 protected:
  struct Rule;
  Optimizer() = default;
  void add_group(const std::vector<Variable>& parameters, const Rule& rule);

 private:
  struct Group {
    OpHandle update;
    std::size_t end;  ///< Of its run of `parameters_`.
  };
  std::string_view name() const { return groups_.front().update->name(); }
  const Variable& rate_of(Index group) const;

  std::vector<Group> groups_;
  std::vector<Variable> learning_rates_;
  std::vector<Variable> parameters_;
  std::vector<State> states_;
};

/// The optimizer that takes these options.
template <class Options>
class OptimizerWith : public Optimizer {
 public:
  struct Group {
    std::vector<Variable> parameters;
    Options options{};
  };
  explicit OptimizerWith(const std::vector<Variable>& parameters, const Options& options = {});
  /// Each group has its own options. No parameter is in two.
  explicit OptimizerWith(const std::vector<Group>& groups);

 private:
  static Rule rule_of(const Options& options);
};

// Except in AdamW, `weight_decay` adds that much of the weight to the gradient.

struct SgdOptions {
  double learning_rate = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
};
using Sgd = OptimizerWith<SgdOptions>;

struct AdamOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;  ///< Divides by the largest second moment so far.
};
using Adam = OptimizerWith<AdamOptions>;

struct AdamWOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 1e-2;  ///< Each step multiplies the weight by 1 - learning_rate * weight_decay.
  bool amsgrad = false;
};
using AdamW = OptimizerWith<AdamWOptions>;

struct AdagradOptions {
  double learning_rate = 1e-2;
  double learning_rate_decay = 0;  ///< The rate is divided by 1 + this * the steps taken.
  double initial_accumulator = 0;
  double epsilon = 1e-10;
  double weight_decay = 0;
};
using Adagrad = OptimizerWith<AdagradOptions>;

struct RmsPropOptions {
  double learning_rate = 1e-2;
  double alpha = 0.99;
  double epsilon = 1e-8;
  double momentum = 0;
  bool centered = false;  ///< Divides by the gradient's deviation, not by its root mean square.
  double weight_decay = 0;
};
using RmsProp = OptimizerWith<RmsPropOptions>;

}  // namespace xg
