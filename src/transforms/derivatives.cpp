#include "xgrad/derivatives.hpp"

#include "ops/common.hpp"
#include "transforms/sweep.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/vmap.hpp"

namespace xg::detail {
namespace {

Leaves with_zeros(Tensors found, const auto& like) {
  Leaves all(found.size());
  for (std::size_t i = 0; i < found.size(); ++i) all[i] = or_zeros(std::move(found[i]), like[i]);
  return all;
}

/// One recorded call of a function. What is then done with its path is recorded only for an enclosing Graph.
class Recorded {
 public:
  explicit Recorded(const Subject& subject) {
    for (const Tensor& input : subject.inputs) inputs_.push_back(identity(input));
    targets.assign(inputs_.begin(), inputs_.end());
    for (const Gradients::Entry& entry : subject.variables) targets.emplace_back(entry.variable);
    outputs = roots_ = subject.f(inputs_);
    if (enclosed_) return;
    paused_.emplace();
    // Now only the roots hold the history, so a sweep that takes them frees it as it goes.
    for (Tensor& output : outputs) output = identity(output);
  }

  Path take_path() { return {std::exchange(roots_, {}), targets, start_}; }

  Leaves take_gradients() {
    if (roots_.empty()) fail("grad", "the function returned no Tensor");
    Tensor y = std::move(std::exchange(roots_, {})[0]);
    return with_zeros(gradients_of(std::move(y), targets, start_), targets);
  }

  void require_differentiable_targets(std::string_view op) const {
    if (targets.empty()) fail(op, "there is no Tensor or Variable to differentiate by");
    for (const Target& target : targets) require_differentiable(op, target);
  }

  Leaves pull(Path path, std::span<const Tensor> seeds) const {
    return with_zeros(pull_back(std::move(path), seeds), targets);
  }
  Leaves push(const Path& path, std::span<const Tensor> seeds) const {
    return with_zeros(push_forward(path, seeds), outputs);
  }

 private:
  bool enclosed_ = is_recording();
  Graph graph_;
  std::optional<PausedGraphs> paused_;
  std::uint64_t start_ = Recording::current()->now();
  Leaves inputs_, roots_;

 public:
  kernels::PoolVector<Target> targets;
  Leaves outputs;
};

/// One seed for each of `values`, in its dtype. An empty seed, or one for an integer, stands for zero.
Tensors checked_seeds(std::string_view op, std::string_view kind, const Leaves& seeds,
                      std::span<const Target> values) {
  if (seeds.size() != values.size())
    fail(op, "got ", seeds.size(), ' ', kind, "s, for ", values.size(), " Tensors");
  Tensors checked(seeds.size());
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    if (!seeds[i].defined() || !is_differentiable(values[i].dtype())) continue;
    if (seeds[i].shape() != values[i].shape())
      fail(op, kind, ' ', i, " has shape ", seeds[i].shape(), ", but must have ", values[i].shape());
    checked[i] = ops::as_dtype(seeds[i], values[i].dtype());
  }
  return checked;
}

/// Applies `linear` to every unit vector of `space[which]` at once. Its results have that tensor's axes
/// first.
Leaves map_over_basis(std::span<const Target> space, std::size_t which, const TensorFunction& linear) {
  const Shape& shape = space[which].shape();
  const Index size = shape.product();
  const Tensor positions = arange(size);
  const Tensor basis =
      reshape(cast(expand_dims(positions, 1) == positions, space[which].dtype()), Shape{size}.joined(shape));
  const auto one_row = [&](const Leaves& unit) {
    Leaves seeds(space.size());
    seeds[which] = unit[0];
    return linear(seeds);
  };
  return vmap(one_row, {basis}, std::array{std::optional<Index>(0)}, 0);
}

Index total_size(std::span<const Target> values) {
  Index total = 0;
  for (const Target& value : values) total += value.shape().product();
  return total;
}

}  // namespace

Derived gradient_of(const Subject& subject) {
  Recorded call(subject);
  call.require_differentiable_targets("grad");
  return {call.outputs, call.take_gradients()};
}

Derived vjp_of(const Subject& subject, const Leaves& cotangents) {
  Recorded call(subject);
  Path path = call.take_path();
  const kernels::PoolVector<Target> outputs(call.outputs.begin(), call.outputs.end());
  return {call.outputs, call.pull(std::move(path), checked_seeds("vjp", "cotangent", cotangents, outputs))};
}

Derived jvp_of(const Subject& subject, const Leaves& tangents) {
  Recorded call(subject);
  return {call.outputs, call.push(call.take_path(), checked_seeds("jvp", "tangent", tangents, call.targets))};
}

Derived jacobian_of(const Subject& subject) {
  Recorded call(subject);
  const Path path = call.take_path();
  call.require_differentiable_targets("jacobian");
  const kernels::PoolVector<Target> outputs(call.outputs.begin(), call.outputs.end());
  for (const Target& output : outputs) {
    if (!is_differentiable(output.dtype()))
      fail("jacobian", "a result is ", output.dtype(), ", which has no derivative");
  }
  const auto& inputs = call.targets;
  Leaves blocks(outputs.size() * inputs.size());
  const auto keep = [&](std::size_t out, std::size_t in, const Tensor& block) {
    blocks[(out * inputs.size()) + in] = reshape(block, outputs[out].shape().joined(inputs[in].shape()));
  };

  if (total_size(inputs) < total_size(outputs)) {
    for (std::size_t in = 0; in < inputs.size(); ++in) {
      const Leaves columns =
          map_over_basis(inputs, in, [&](const Leaves& seeds) { return call.push(path, seeds); });
      for (std::size_t out = 0; out < outputs.size(); ++out) keep(out, in, moveaxis(columns[out], 0, -1));
    }
  } else {
    for (std::size_t out = 0; out < outputs.size(); ++out) {
      const Leaves rows =
          map_over_basis(outputs, out, [&](const Leaves& seeds) { return call.pull(path, seeds); });
      for (std::size_t in = 0; in < inputs.size(); ++in) keep(out, in, rows[in]);
    }
  }
  return {call.outputs, blocks};
}

}  // namespace xg::detail
