// The one mechanism for waiting. A Deferral claims calls, which are then recorded with their shapes
// but not run. Deferrals nest on a thread, and the innermost that claims a call gets it.
#pragma once
#include "graph/call.hpp"
#include "kernels/function_ref.hpp"
#include "xgrad/graph.hpp"

namespace xg::detail {

/// The gradients of `y` by `xs`, through the calls made after the time `since`.
struct SweepRequest {
  const Tensor& y;
  std::span<const Target> xs;
  std::uint64_t since;
};

/// A value that waits for the Deferral at `level`, and comes from no call.
inline Tensor waiting_node(std::uint8_t level, const Array& layout) {
  Tensor tensor = new_node(layout);
  node_of(tensor).state = Node::State::waiting;
  node_of(tensor).level = level;
  return tensor;
}

class Deferral {
 public:
  Deferral(const Deferral&) = delete;
  Deferral& operator=(const Deferral&) = delete;

  static Deferral* innermost() {
    return Recording::current() != nullptr ? Recording::current()->deferral : nullptr;
  }
  /// The Deferral that gets a call with these operands, or null if it runs now.
  static Deferral* claimant(Arrays operands) {
    Deferral* deferral = innermost();
    while (deferral != nullptr && !deferral->claims(operands)) deferral = deferral->outer_;
    return deferral;
  }
  Deferral* outer() const { return outer_; }
  std::uint8_t level() const { return level_; }
  /// Whether the node waits for this Deferral.
  bool holds(const Node& node) const { return node.waits_at(level_); }

  /// Takes a call. `written` is empty, or has the Variable of each mutable input and null for the others.
  virtual void defer(Tensor head, Index output_count, std::span<const Variable* const> written) = 0;
  /// Takes a call that writes and has no outputs.
  virtual void defer_write(OpHandle op, Arrays inputs, std::span<const Variable* const> written) = 0;
  /// Somebody wants the elements of a node that waits here. Computes them, or throws.
  virtual void demand(const Node& node) = 0;
  /// What a read of the Variable gives here, if that is not what its cell holds.
  virtual Tensor read(const Variable& /*variable*/) { return {}; }
  /// If the calls that wait here will run once per row: a value that stands for the row's number.
  virtual Tensor row_number() { return {}; }
  /// Whether the calls that wait here run elsewhere, and so not once per row of an outer Deferral.
  virtual bool hides_outer_rows() const { return false; }

  /// Runs a sweep, and shows each call on its path to a function, unless that is empty.
  using Sweep = FunctionRef<Tensors(FunctionRef<void(const Node& head)> on_path)>;
  /// Gives the gradients, by running the sweep or by knowing what it would do.
  virtual Tensors sweep(const SweepRequest& /*request*/, Sweep run) { return run({}); }
  /// Somebody is about to walk the history, so no call may be missing from it.
  virtual void complete_history() {}
  static void complete_all_history() {
    for (Deferral* deferral = innermost(); deferral != nullptr; deferral = deferral->outer_)
      deferral->complete_history();
  }

 protected:
  Deferral();
  ~Deferral();
  virtual bool claims(Arrays operands) const = 0;

  /// Lets calls past this Deferral, or stops doing so. It must be the innermost.
  void set_active(bool active) { Recording::current()->deferral = active ? this : outer_; }

 private:
  Deferral* outer_;
  std::uint8_t level_;
};

/// Makes the elements of a node exist, or throws an Error that names `op`.
void require_elements(std::string_view op, const Node& node);

/// Gives up on the outputs of a call that will never run. Using them throws `error`, if there is one.
void abandon(Node& head, const std::shared_ptr<const std::exception_ptr>& error = nullptr);

}  // namespace xg::detail
