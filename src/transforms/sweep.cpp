#include "transforms/sweep.hpp"

#include <algorithm>
#include <map>

#include "graph/deferral.hpp"
#include "ops/slicing.hpp"
#include "xgrad/creation.hpp"

namespace xg::detail {
namespace {

/// The gradient that has reached each slot so far.
class Totals {
 public:
  explicit Totals(std::int32_t slots) : sums_(slots) {}

  void add(std::int32_t slot, Tensor gradient) {
    Tensor& sum = sums_[slot];
    sum = sum.defined() ? spare(sum) + gradient : std::move(gradient);
  }

  /// Parts wait until they amount to the whole, so that a loop over slices takes linear time.
  void add_part(std::int32_t slot, Tensor part, const Region& region, const Array& whole) {
    Parts& waiting = parts_[slot];
    waiting.whole = whole.shape;
    waiting.strides = whole.strides;
    waiting.elements += part.size();
    waiting.values.push_back(std::move(part));
    waiting.regions.push_back(region);
    if (waiting.elements >= whole.size) complete(slot, 1);
  }

  std::span<Tensor> complete(std::int32_t first, Index count) {
    for (std::int32_t slot = first; slot < first + count && !parts_.empty(); ++slot) {
      if (const auto waiting = parts_.extract(slot)) {
        add(slot, ops::embed(waiting.mapped().whole, waiting.mapped().strides, waiting.mapped().values,
                             waiting.mapped().regions));
      }
    }
    return {&sums_[first], static_cast<std::size_t>(count)};
  }

 private:
  struct Parts {
    Shape whole;
    Strides strides;
    Index elements = 0;
    Tensors values;
    kernels::PoolVector<Region> regions;
  };

  Tensors sums_;
  std::map<std::int32_t, Parts, std::less<>, kernels::PoolAllocator<std::pair<const std::int32_t, Parts>>>
      parts_;
};

bool lies_within(const Shape& part, const Region& region, const Shape& whole) {
  if (part.size() != whole.size() || region.start.size() != whole.size() ||
      region.step.size() != whole.size())
    return false;
  for (Index axis = 0; axis < whole.size(); ++axis) {
    const __int128 first = region.start[axis];
    const __int128 last = first + (static_cast<__int128>(part[axis] - 1) * region.step[axis]);
    if (part[axis] > 0 &&
        (std::min(first, last) < 0 || std::max(first, last) >= whole[axis] || region.step[axis] == 0))
      return false;
  }
  return true;
}

/// Runs one op's rule, and adds what it gives to the totals.
class RuleCall final : public GradientContext {
 public:
  RuleCall(Node& head, std::span<const std::int32_t> slots, std::span<Tensor> output_grads, Totals& totals,
           kernels::PoolVector<char>& given)
      : GradientContext(head, slots, output_grads), op_(*head.op), totals_(totals), given_(given) {
    if (given_.size() < slots.size()) given_.resize(slots.size());
    const ScopedValue named(Recording::current()->differentiating, &op_);
    op_.grad(*this);
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (std::exchange(given_[i], 0) == 0 && slots[i] != Path::off_path) {
        fail(op_.name(), "its grad did not set the gradient of input ", i,
             "; call set_input_grad wherever needs_grad holds");
      }
    }
  }

 private:
  void deliver(Index i, Tensor gradient, const Region* part) override {
    given_[i] = 1;
    if (!gradient.defined()) return;
    const Array& x = node_of(static_cast<Node&>(node_).inputs()[i]);
    if (part == nullptr && gradient.shape() != x.shape) {
      if (!ops::broadcasts_to(x.shape, gradient.shape())) {
        fail(op_.name(), "its grad gave shape ", gradient.shape(), " for input ", i, ", which has shape ",
             x.shape);
      }
      gradient = ops::sum_to(gradient, x.shape);
    }
    if (gradient.dtype() != x.dtype) gradient = cast(gradient, x.dtype);
    if (part == nullptr) {
      totals_.add(slots_[i], std::move(gradient));
    } else if (lies_within(gradient.shape(), *part, x.shape)) {
      totals_.add_part(slots_[i], std::move(gradient), *part, x);
    } else {
      fail(op_.name(), "its grad gave a part of shape ", gradient.shape(), " at ", part->start,
           ", which is outside input ", i, " of shape ", x.shape);
    }
  }

  const Op& op_;
  Totals& totals_;
  kernels::PoolVector<char>& given_;
};

}  // namespace

Tensors pull_back(Path path, std::span<const Tensor> seeds) {
  constexpr std::size_t prefetch_distance = 8;  // A long recording does not fit in the cache.
  Totals totals(path.slot_count);
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    if (path.root_slots[i] != Path::off_path && seeds[i].defined()) totals.add(path.root_slots[i], seeds[i]);
  }
  kernels::PoolVector<char> is_target(path.slot_count);
  for (const std::int32_t slot : path.target_slots) {
    if (slot != Path::off_path) is_target[slot] = 1;
  }

  kernels::PoolVector<char> given;
  Tensors wanted;
  for (; !path.steps.empty(); path.steps.pop_back()) {
    const Path::Step& step = path.steps.back();
    Node& head = node_of(step.head);
    if (path.steps.size() > prefetch_distance) node_of((&step - prefetch_distance)->head).prefetch();
    const std::span<Tensor> arrived = totals.complete(step.first_slot, head.output_count());
    if (std::ranges::none_of(arrived, &Tensor::defined)) continue;
    for (std::size_t i = 0; i < arrived.size(); ++i) {
      // A second handle keeps the rule from writing over a gradient that is wanted.
      if (is_target[step.first_slot + i] != 0) wanted.push_back(arrived[i]);
    }
    const RuleCall rule(head, path.input_slots(step), arrived, totals, given);
    for (std::size_t i = 0; i < arrived.size(); ++i) {
      if (is_target[step.first_slot + i] == 0) arrived[i] = {};
    }
  }

  for (const auto [read, variable] : path.aliases) {
    if (const Tensor gradient = totals.complete(read, 1)[0]; gradient.defined())
      totals.add(variable, gradient);
  }
  Tensors gradients(path.target_slots.size());
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (path.target_slots[i] != Path::off_path) gradients[i] = totals.complete(path.target_slots[i], 1)[0];
  }
  return gradients;
}

Tensors gradients_of(Tensor y, std::span<const Target> xs, std::uint64_t since) {
  if (y.size() != 1)
    fail("grad", "y has shape ", y.shape(), ", but must have one element; take its sum or mean");
  if (!is_differentiable(y.dtype()))
    fail("grad", "y is ", y.dtype(), ", which has no gradient; it must be float32 or float64");
  for (const Target& x : xs) require_differentiable("grad", x);

  const auto run = [&](FunctionRef<void(const Node&)> on_path) {
    Path path(std::span(&y, 1), xs, since);
    for (std::size_t i = 0; i < path.steps.size() && on_path; ++i) on_path(node_of(path.steps[i].head));
    const Tensor seed = ops::as_shape(ops::as_dtype("grad", 1, y.dtype()), y.shape());
    y = {};
    return pull_back(std::move(path), std::span(&seed, 1));
  };
  Deferral* const deferral = Deferral::innermost();
  return deferral != nullptr ? deferral->sweep({y, xs, since}, run) : run({});
}

void require_differentiable(std::string_view op, const Target& target) {
  if (!is_differentiable(target.dtype()))
    fail(op, "there is no gradient by ", target.dtype(), "; only by float32 and float64");
}

Tensor or_zeros(Tensor gradient, const Target& target) {
  if (gradient.defined()) return gradient;
  return repeated_zero(target.shape(), target.dtype());
}

}  // namespace xg::detail
