#include "xgrad/optimizers.hpp"

#include <algorithm>

#include "ops/update.hpp"
#include "train/settings.hpp"
#include "xgrad/creation.hpp"

namespace xg {

using train::checked;
using Kind = kernels::UpdateRule::Kind;

struct Optimizer::Rule {
  kernels::UpdateRule update;
  double learning_rate;
  std::vector<std::string_view> moments{};  ///< Their names, in the kernel's order.
  double initial_moment = 0;
};

void Optimizer::add_group(const std::vector<Variable>& parameters, const Rule& rule) {
  const OpHandle update = ops::make_op<ops::Update>(rule.update);
  const std::string_view op = update->name();
  checked(op, "weight_decay", rule.update.weight_decay + rule.update.shrinkage);
  checked(op, "epsilon", rule.update.epsilon);
  learning_rates_.emplace_back(scalar(checked(op, "learning_rate", rule.learning_rate)));

  const Gradients earlier = Gradients::keyed_by(parameters_);
  for (const Variable& parameter : train::trainable(op, parameters)) {
    if (earlier.contains(parameter))
      fail(op, "a parameter of shape ", parameter.shape(), " is in two groups");
    parameters_.push_back(parameter);
    State& kept = states_.emplace_back();
    for (const std::string_view moment : rule.moments)
      kept.add({moment, Variable(full(parameter.shape(), rule.initial_moment, parameter.dtype()))});
    if (rule.update.counts_steps()) kept.add({"step", Variable(scalar(Index{0}))});
  }
  groups_.push_back({update, parameters_.size()});
}

State Optimizer::state() const {
  State all;
  for (std::size_t i = 0; i < groups_.size(); ++i)
    all.add({"learning_rate." + std::to_string(i), learning_rates_[i]});
  for (std::size_t i = 0; i < states_.size(); ++i) all.add({std::to_string(i), states_[i]});
  return all;
}

State Optimizer::state(const Variable& parameter) const {
  const auto found = std::ranges::find(parameters_, parameter.id(), &Variable::id);
  if (found == parameters_.end())
    fail(name(), "this Variable of shape ", parameter.shape(), " is not one of its parameters");
  return states_[found - parameters_.begin()];
}

const Variable& Optimizer::rate_of(Index group) const {
  if (group < 0 || group >= std::ssize(groups_))
    fail(name(), "there is no group ", group, " among ", groups_.size());
  return learning_rates_[group];
}

void Optimizer::set_learning_rate(double rate, std::optional<Index> group) const {
  const Tensor value = scalar(checked(name(), "learning_rate", rate));
  if (group) {
    rate_of(*group).assign(value);
  } else {
    for (const Variable& each : learning_rates_) each.assign(value);
  }
}

void Optimizer::step(const Gradients& gradients) const {
  bool stepped = false;
  for (std::size_t group = 0, i = 0; group < groups_.size(); ++group) {
    const std::size_t end = groups_[group].end;
    const Tensor rate = learning_rates_[group];
    detail::WriteOperands operands(1 + ((end - i) * (2 + states_[i].size())));
    operands.read(rate);
    for (; i < end; ++i) {
      const Tensor* gradient = gradients.find(parameters_[i]);
      if (gradient == nullptr) continue;
      operands.read(*gradient);
      operands.write(parameters_[i]);
      for (const Named& kept : states_[i]) operands.write(kept.variable);
    }
    if (operands.size() == 1) continue;
    detail::Outputs none;
    detail::call_into(none, groups_[group].update, operands);
    stepped = true;
  }
  if (!stepped) {
    fail(name(), "none of the ", gradients.size(),
         " gradients is for one of its parameters; pass parameters() to grad");
  }
}

template <>
Optimizer::Rule Sgd::rule_of(const SgdOptions& options) {
  if (options.nesterov && options.momentum == 0) fail("sgd", "nesterov needs a momentum above 0");
  Rule rule{
      {.weight_decay = options.weight_decay, .first_decay = checked("sgd", "momentum", options.momentum)},
      options.learning_rate};
  if (options.momentum != 0) {
    rule.update.kind = options.nesterov ? Kind::nesterov : Kind::momentum;
    rule.moments = {"momentum_buffer"};
  }
  return rule;
}

template <class Options>
Optimizer::Rule OptimizerWith<Options>::rule_of(const Options& options) {
  constexpr bool decoupled = std::is_same_v<Options, AdamWOptions>;
  static_assert(decoupled || std::is_same_v<Options, AdamOptions>);
  Rule rule{{.kind = options.amsgrad ? Kind::amsgrad : Kind::adam,
             .weight_decay = decoupled ? 0 : options.weight_decay,
             .shrinkage = decoupled ? options.weight_decay : 0,
             .first_decay = checked("adam", "beta1", options.beta1, 1),
             .first_gain = 1 - options.beta1,
             .second_decay = checked("adam", "beta2", options.beta2, 1),
             .epsilon = options.epsilon},
            options.learning_rate,
            {"exp_avg", "exp_avg_sq"}};
  if (options.amsgrad) rule.moments.emplace_back("max_exp_avg_sq");
  return rule;
}

template <>
Optimizer::Rule Adagrad::rule_of(const AdagradOptions& options) {
  return {{.kind = Kind::adagrad,
           .rate_decay = checked("adagrad", "learning_rate_decay", options.learning_rate_decay),
           .weight_decay = options.weight_decay,
           .epsilon = options.epsilon},
          options.learning_rate,
          {"sum"},
          checked("adagrad", "initial_accumulator", options.initial_accumulator)};
}

template <>
Optimizer::Rule RmsProp::rule_of(const RmsPropOptions& options) {
  Rule rule{{.kind = options.centered ? Kind::centered_rmsprop : Kind::rmsprop,
             .weight_decay = options.weight_decay,
             .first_decay = checked("rmsprop", "momentum", options.momentum),
             .second_decay = checked("rmsprop", "alpha", options.alpha, 1),
             .epsilon = options.epsilon},
            options.learning_rate,
            {"square_avg"}};
  if (options.centered) rule.moments.emplace_back("grad_avg");
  if (options.momentum != 0) rule.moments.emplace_back("momentum_buffer");
  return rule;
}

template <class Options>
OptimizerWith<Options>::OptimizerWith(const std::vector<Variable>& parameters, const Options& options) {
  add_group(parameters, rule_of(options));
}

template <class Options>
OptimizerWith<Options>::OptimizerWith(const std::vector<Group>& groups) {
  if (groups.empty()) fail("optimizer", "the list of groups is empty");
  for (const Group& group : groups) add_group(group.parameters, rule_of(group.options));
}

template class OptimizerWith<SgdOptions>;
template class OptimizerWith<AdamOptions>;
template class OptimizerWith<AdamWOptions>;
template class OptimizerWith<AdagradOptions>;
template class OptimizerWith<RmsPropOptions>;

}  // namespace xg
