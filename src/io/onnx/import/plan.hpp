// A graph, ready to run: its names are resolved to the slots of one frame, which its inner graphs share.
#pragma once
#include "io/onnx/import/rule.hpp"

namespace xg::io::onnx {

/// Lets ops run at once and unrecorded for the length of a scope, whatever transform is open.
class Unseen {
  detail::PausedGraphs paused_;
  detail::ScopedValue<detail::Deferral*> none_{detail::Recording::current()->deferral, nullptr};
};

using Slot = std::int32_t;
using Slots = std::vector<Slot>;
inline constexpr Slot no_slot = -1;

struct Plan {
  Values run(Values& frame, Index opset, Values arguments) const;

  Slots inputs, outputs;
  std::vector<Step> steps;
};

struct Step {
  const Node* node;
  const Rule* rule;
  Slots inputs{}, outputs{};  ///< An output that nobody reads has no slot.
  Slots released{};           ///< Those that no later step reads.
  std::map<const Graph*, Plan> bodies{};
  /// A rule will read what comes of its outputs, as a shape perhaps. So if its inputs are fixed it runs at
  /// once, even where ops wait.
  bool feeds_host = false;
};

struct PlannedModel {
  Plan plan;     ///< It takes the graph's inputs, and then the weights in their order.
  Values frame;  ///< With the constants in place.
};

/// Rules that take the place of nodes' own.
using Substitutes = std::map<const Node*, const Rule*>;

/// The plan points into the graph.
PlannedModel make_plan(const Graph& graph, const Names& weights, const Substitutes& substitutes);

/// The value of a Constant node.
Tensor constant_of(const Node& node);

}  // namespace xg::io::onnx
