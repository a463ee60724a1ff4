// Forward mode has no rules of its own. An op's form says how to get one from what it already has.
#include <algorithm>

#include "graph/deferral.hpp"
#include "ops/common.hpp"
#include "transforms/sweep.hpp"

namespace xg::detail {
namespace {

using Form = OpTraits::Form;

Tensor plus(const Tensor& a, const Tensor& b) { return !a.defined() ? b : !b.defined() ? a : a + b; }

/// The Jacobian by one input is diagonal, and so equal to its transpose, which `grad` applies.
class DiagonalRule final : public GradientContext {
 public:
  DiagonalRule(Node& head, std::span<const std::int32_t> slots, Tensor& tangent)
      : GradientContext(head, slots, std::span(&tangent, 1)) {
    head.op->grad(*this);
    if (!given_)
      fail(head.op->name(), "its grad did not set a gradient; call set_input_grad wherever needs_grad holds");
  }
  Tensor result;

 private:
  void deliver(Index /*i*/, Tensor gradient, const Region* /*part*/) override {
    given_ = true;
    result = plus(result, gradient);
  }
  bool given_ = false;
};

Tensor pointwise_tangent(Node& head, std::span<const Tensor> tangents) {
  const auto like_output = [&](const Tensor& x) {
    return !x.defined()
               ? x
               : ops::as_dtype(x.shape() == head.shape ? x : broadcast_to(x, head.shape), head.dtype);
  };
  kernels::PoolVector<std::int32_t> slots(tangents.size(), Path::off_path);
  Tensor sum;
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    if (!tangents[i].defined()) continue;
    const ScopedValue wanted(slots[i], 0);
    Tensor tangent = like_output(tangents[i]);
    sum = plus(sum, DiagonalRule(head, slots, tangent).result);
  }
  return like_output(sum);
}

/// The op, with the tangents in place of its floating-point inputs, except for `kept`.
std::vector<Tensor> applied_to_tangents(const Node& head, std::span<const Tensor> tangents, Index kept = -1) {
  Tensors inputs(head.inputs().begin(), head.inputs().end());
  for (Index i = 0; i < std::ssize(inputs); ++i) {
    if (i != kept && is_differentiable(inputs[i].dtype())) inputs[i] = or_zeros(tangents[i], inputs[i]);
  }
  return call_all(head.op, inputs);
}

Tensor bilinear_tangent(const Node& head, std::span<Tensor> tangents) {
  if (!tangents[1].defined()) return applied_to_tangents(head, tangents, 1)[0];
  const Tensor by_second = applied_to_tangents(head, tangents, 0)[0];
  if (!tangents[0].defined()) return by_second;
  std::ranges::fill(tangents.subspan(2), Tensor());
  return by_second + applied_to_tangents(head, tangents, 1)[0];
}

/// `grad` is linear in the arriving gradient, so its own derivative by that is the Jacobian.
Tensors transposed_rule(const Tensor& call, std::span<const std::int32_t> slots,
                        std::span<const Tensor> tangents) {
  const Node& head = node_of(call);
  const bool recorded = is_recording();
  const Graph graph;
  Tensors probes(head.output_count());
  kernels::PoolVector<Target> targets;
  for (const Node* output = &head; output != nullptr; output = output->next_output) {
    Tensor& probe = probes[output->output_index];
    probe = broadcast_to(ops::as_dtype(head.op->name(), 1, output->dtype), output->shape);
    targets.emplace_back(probe);
  }
  Tensors seeds = probes;
  for (Tensor& seed : seeds) seed = is_differentiable(seed.dtype()) ? seed : Tensor();

  Tensors gradients = pull_back(Path(call, slots), seeds);
  Tensors arriving;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined()) arriving.push_back(tangents[i]);
  }
  std::erase_if(gradients, [](const Tensor& gradient) { return !gradient.defined(); });
  Path path(gradients, targets);
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const bool known = node_of(gradients[i]).state == Node::State::ready && Deferral::innermost() == nullptr;
    if (path.root_slots[i] == Path::off_path && known && sum(gradients[i] != 0).item<Index>() > 0) {
      fail(head.op->name(),
           "forward mode needs its grad to be written with differentiable ops on output_grad");
    }
  }
  std::optional<PausedGraphs> paused;
  if (!recorded) paused.emplace();
  return pull_back(std::move(path), arriving);
}

}  // namespace

Tensors push_forward(const Path& path, std::span<const Tensor> tangents) {
  Tensors by_slot(path.slot_count);
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    if (path.target_slots[i] != Path::off_path) by_slot[path.target_slots[i]] = tangents[i];
  }
  kernels::PoolVector<Index> readers(path.slot_count);
  for (const auto* slots : {&path.edges, &path.root_slots}) {
    for (const std::int32_t slot : *slots) {
      if (slot != Path::off_path) ++readers[slot];
    }
  }
  const auto read = [&](std::int32_t slot) {
    if (slot == Path::off_path) return Tensor();
    return --readers[slot] == 0 ? std::move(by_slot[slot]) : by_slot[slot];
  };

  Tensors arriving;
  kernels::PoolVector<std::int32_t> moving;
  for (const Path::Step& step : path.steps) {
    arriving.clear();
    moving.clear();
    for (const std::int32_t slot : path.input_slots(step))
      moving.push_back(arriving.emplace_back(read(slot)).defined() ? slot : Path::off_path);
    if (std::ranges::none_of(arriving, &Tensor::defined)) continue;

    Node& head = node_of(step.head);
    Tensor* const out = &by_slot[step.first_slot];
    switch (head.next_output == nullptr && !head.writes ? head.op->traits().form : Form::general) {
      case Form::pointwise: *out = pointwise_tangent(head, arriving); break;
      case Form::linear: *out = applied_to_tangents(head, arriving)[0]; break;
      case Form::bilinear: *out = bilinear_tangent(head, arriving); break;
      case Form::general: std::ranges::move(transposed_rule(step.head, moving, arriving), out);
    }
  }
  Tensors results;
  for (const std::int32_t slot : path.root_slots) results.push_back(read(slot));
  return results;
}

}  // namespace xg::detail
