// `Graph::grad`: the sweep, with checks for the two usual slips.
#include <algorithm>
#include <mutex>

#include "graph/cell.hpp"
#include "graph/deferral.hpp"
#include "transforms/sweep.hpp"

namespace xg {

using namespace detail;

namespace {

/// Whether an op took the target as an input while the open Graph was open.
bool was_used(const Target& x) {
  Deferral::complete_all_history();
  const auto used = [](const Tensor& value) {
    return node_of(value).last_used_in.load(std::memory_order_relaxed) >= Recording::current()->graphs.id;
  };
  if (x.tensor != nullptr) return used(*x.tensor);
  if (used(x.variable->value())) return true;
  // Under `compile` a read can differ from what the cell holds.
  Cell& cell = Access::cell(*x.variable);
  const std::scoped_lock lock(cell);
  return used(cell.value);
}

Tensors checked_gradients(std::uint64_t recording, const Tensor& y, std::span<const Target> xs) {
  if (recording != open_recording)
    fail("grad", "this Graph was opened on another thread; each thread needs its own");
  if (!is_recording()) fail("grad", "this Graph is not recording here; open another");
  Tensors gradients = gradients_of(y, xs);
  if (!Recording::current()->has_history(node_of(y)) && std::ranges::none_of(gradients, &Tensor::defined)) {
    fail("grad", "y was not computed in this Graph; open the Graph on this thread before the forward pass");
  }
  for (Tensor& gradient : gradients) {
    // A rule may pass an older constant on, and the result must still count as computed here.
    if (gradient.defined() && !Recording::current()->has_history(node_of(gradient)))
      gradient = identity(gradient);
  }
  return gradients;
}

}  // namespace

void Graph::grad_into(const Tensor& y, std::span<const Target> xs, std::span<Tensor> gradients) const {
  Tensors found = checked_gradients(recording_, y, xs);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    const bool reached = found[i].defined();
    gradients[i] = or_zeros(std::move(found[i]), xs[i]);
    if (!reached && !was_used(xs[i])) {
      fail("grad", "nothing was computed from x number ", i, ", of shape ", gradients[i].shape(),
           ", in this Graph; pass the very Tensor or Variable that the forward pass read, not a fresh slice "
           "or copy");
    }
  }
}

std::vector<Tensor> Graph::grad(const Tensor& y, std::span<const Tensor> xs) const {
  std::vector<Tensor> gradients(xs.size());
  grad_into(y, kernels::PoolVector<Target>(xs.begin(), xs.end()), gradients);
  return gradients;
}

Gradients Graph::grad(const Tensor& y, std::span<const Variable> variables) const {
  Gradients gradients = Gradients::keyed_by(variables);
  auto xs = kernels::reserved<Target>(variables.size());
  for (const Gradients::Entry& entry : gradients) xs.emplace_back(entry.variable);
  Tensors found = checked_gradients(recording_, y, xs);
  if (std::ranges::none_of(found, &Tensor::defined) && std::ranges::none_of(xs, was_used)) {
    fail("grad", "nothing was computed from any of the ", xs.size(),
         " Variables in this Graph; open the Graph before the forward pass");
  }
  std::size_t i = 0;
  gradients.for_each_gradient([&](Tensor& gradient) {
    gradient = or_zeros(std::move(found[i]), xs[i]);
    ++i;
  });
  return gradients;
}

}  // namespace xg
