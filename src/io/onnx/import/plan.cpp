#include "io/onnx/import/plan.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

namespace xg::io::onnx {
namespace {

/// Gives a result the narrow type of the input that it came from.
void inherit_type(const Call& in, Value& result) {
  if (result.type || !result.tensor.defined()) return;
  result.type = result.tensor.dtype();
  for (Index i = 0; i < in.size(); ++i) {
    if (!in.has(i) || !in.value(i).type || widened(*in.value(i).type) != result.tensor.dtype()) continue;
    const DType type = *in.value(i).type;
    // Narrow integers wrap around. Narrow floats keep the precision that they have gained.
    if (!is_differentiable(widened(type))) result = Value(result.tensor, type);
    result.type = type;
    return;
  }
}

void run_step(const Step& step, Values& frame, Index opset) {
  bool is_folded = step.feeds_host && step.rule->is_foldable;
  for (std::size_t i = 0; is_folded && i < step.inputs.size(); ++i)
    is_folded =
        step.inputs[i] == no_slot || frame[step.inputs[i]].fixed || step.rule->use_of(i) == Rule::shape;
  std::optional<Unseen> unseen;
  if (is_folded) unseen.emplace();

  const Call call(step, frame, opset);
  Values results = step.rule->compute(call);
  for (Index i = 0; i < call.output_count(); ++i) {
    if (!call.wants(i)) continue;
    if (i >= std::ssize(results)) Call::fail("xgrad does not support its output ", i);
    inherit_type(call, results[i]);
    results[i].fixed |= is_folded;
    frame[step.outputs[i]] = std::move(results[i]);
  }
  for (const Slot slot : step.released) frame[slot] = {};
}

class Planner {
 public:
  explicit Planner(const Substitutes& substitutes) : substitutes_(substitutes) {}

  PlannedModel plan_model(const Graph& graph, const Names& weights) {
    Plan plan = resolve(graph, weights);
    for (const Slot output : plan.outputs) facts_[output].is_read = true;
    Slots outer;
    trim(plan, 1, outer);
    return {std::move(plan), std::move(frame_)};
  }

 private:
  struct Facts {
    std::size_t depth = 0;  ///< Of the graph that computes it. A constant has none.
    bool is_read = false, feeds_host = false;
  };

  Slot define(const std::string& name) {
    if (name.empty()) return no_slot;
    const auto slot = static_cast<Slot>(frame_.size());
    if (!scopes_.back().try_emplace(name, slot).second) Call::fail("two values are named \"", name, '"');
    frame_.emplace_back();
    facts_.push_back({scopes_.size()});
    return slot;
  }

  void define_constant(const std::string& name, const Tensor& value) {
    const Slot slot = define(name);
    if (slot == no_slot) return;
    frame_[slot] = Value(value, value.dtype());
    frame_[slot].fixed = true;
    facts_[slot].depth = 0;
  }

  Slot find(const std::string& name) const {
    for (const auto& scope : scopes_ | std::views::reverse) {
      if (const auto found = scope.find(name); found != scope.end()) return found->second;
    }
    Call::fail("the value \"", name, "\" is used, but nothing before that makes it");
  }

  Step resolve(const Node& node) {
    const auto substitute = substitutes_.find(&node);
    Step step{&node, substitute != substitutes_.end() ? substitute->second : find_rule(node.op)};
    for (const std::string& input : node.inputs) step.inputs.push_back(input.empty() ? no_slot : find(input));
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute))
        step.bodies[body->get()] = resolve(**body, {});
    }
    for (const std::string& output : node.outputs) step.outputs.push_back(define(output));
    return step;
  }

  Plan resolve(const Graph& graph, const Names& weights) {
    scopes_.emplace_back();
    Plan plan;
    for (const OnnxPort& input : graph.inputs) plan.inputs.push_back(define(input.name));
    for (const std::string& weight : weights) plan.inputs.push_back(define(weight));
    if (std::ranges::contains(plan.inputs, no_slot)) Call::fail("an input has no name");
    std::set<std::string> pending(weights.begin(), weights.end());
    for (const auto& [name, value] : graph.initializers) {
      if (pending.erase(name) == 0) define_constant(name, value);
    }
    for (const Node& node : graph.nodes) {
      if (node.op == "Constant") {
        const Tensor value = constant_of(node);
        define_constant(node.outputs[0], value);
      } else {
        plan.steps.push_back(resolve(node));
      }
    }
    for (const OnnxPort& output : graph.outputs) plan.outputs.push_back(find(output.name));
    scopes_.pop_back();
    return plan;
  }

  /// From the last step to the first: drops those that nobody needs, and finds each value's last reader.
  /// `outer` gets the values of outer graphs that this one is the last to read.
  void trim(Plan& plan, std::size_t depth, Slots& outer) {
    std::vector<Step> kept;
    for (Step& step : plan.steps | std::views::reverse) {
      for (Slot& output : step.outputs) {
        if (output != no_slot && !facts_[output].is_read) output = no_slot;
        step.feeds_host |= output != no_slot && facts_[output].feeds_host;
      }
      if (std::ranges::count(step.outputs, no_slot) == std::ssize(step.outputs)) continue;
      Slots last_read;
      for (std::size_t i = 0; i < step.inputs.size(); ++i) {
        const std::optional<Rule::Use> use = step.rule->use_of(i);
        note_read(step.inputs[i], use == Rule::host || (step.feeds_host && use != Rule::shape), last_read);
      }
      for (auto& [graph, body] : step.bodies) {
        // Any of them may be a loop's condition, or a shape in the next turn.
        for (const Slot output : body.outputs) note_read(output, true, last_read);
        trim(body, depth + 1, last_read);
      }
      for (const Slot slot : last_read) (facts_[slot].depth >= depth ? step.released : outer).push_back(slot);
      kept.push_back(std::move(step));
    }
    std::ranges::reverse(kept);
    plan.steps = std::move(kept);
  }

  void note_read(Slot slot, bool feeds_host, Slots& last_read) {
    if (slot == no_slot) return;
    facts_[slot].feeds_host |= feeds_host;
    if (!std::exchange(facts_[slot].is_read, true)) last_read.push_back(slot);
  }

  const Substitutes& substitutes_;
  std::vector<std::unordered_map<std::string, Slot>> scopes_;
  Values frame_;
  std::vector<Facts> facts_;  // By slot.
};

}  // namespace

Values Plan::run(Values& frame, Index opset, Values arguments) const {
  for (std::size_t i = 0; i < inputs.size(); ++i) frame[inputs[i]] = std::move(arguments[i]);
  for (const Step& step : steps) {
    try {
      run_step(step, frame, opset);
    } catch (const Error& error) {
      Call::fail(step.node->op, " \"", step.node->label, "\": ", error.what());
    }
  }
  Values results;
  for (const Slot output : outputs) results.push_back(frame[output]);
  return results;
}

PlannedModel make_plan(const Graph& graph, const Names& weights, const Substitutes& substitutes) {
  return Planner(substitutes).plan_model(graph, weights);
}

Tensor constant_of(const Node& node) {
  if (node.attributes.size() == 1 && node.outputs.size() == 1) {
    const Attribute& value = node.attributes.begin()->second;
    if (const auto* whole = std::get_if<Tensor>(&value)) return *whole;
    if (const auto* integer = std::get_if<Index>(&value)) return scalar(*integer);
    if (const auto* real = std::get_if<double>(&value)) return scalar(static_cast<float>(*real));
    if (const auto* integers = std::get_if<Integers>(&value))
      return adopt(Integers(*integers), {std::ssize(*integers)});
    if (const auto* reals = std::get_if<std::vector<double>>(&value))
      return adopt(std::vector<float>(reals->begin(), reals->end()), {std::ssize(*reals)});
  }
  Call::fail("Constant \"", node.label, "\" must have one value and one output");
}

}  // namespace xg::io::onnx
