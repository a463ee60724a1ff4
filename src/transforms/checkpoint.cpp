// `checkpoint`: a custom gradient whose rule makes the recorded calls again, and differentiates those.
#include <algorithm>
#include <unordered_map>

#include "graph/deferral.hpp"
#include "kernels/cpu/copy.hpp"
#include "transforms/custom_gradient.hpp"
#include "transforms/sweep.hpp"
#include "xgrad/derivatives.hpp"

namespace xg::detail {
namespace {

/// Copies input 0 once the others exist. A compiler can neither merge what is computed from the copy
/// with the forward pass nor run it early, either of which would keep the activations after all.
class Afresh : public Op {
 public:
  std::string_view name() const override { return "recompute_from"; }
  void compute(ComputeContext& ctx) const override { kernels::copy(ctx.input_array(0), ctx.output_array(0)); }
  void grad(GradientContext& ctx) const override {
    ctx.set_input_grad(0, ctx.output_grad(0));
    ctx.set_zero_grad(1);
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return ctx.call_again({ctx.batched_input(0), ctx.input(1)});
  }
};

/// The differentiable calls between some results and the time `since`, with no values. Whatever else
/// they read is a source: an argument, a read of a Variable, a random key, the result of a write.
class Replay {
 public:
  Replay(const Leaves& results, std::uint64_t since, Leaves& sources) {
    std::unordered_map<const Node*, Index> numbers;
    std::vector<Node*> heads;
    const auto meet = [&](const Tensor& value) {
      Node& node = node_of(value);
      if (node.can_be_replayed(since)) {
        if (numbers.emplace(node.head, 0).second) heads.push_back(node.head);
      } else if (numbers.emplace(&node, std::ssize(sources)).second) {
        sources.push_back(value);
      }
    };
    std::ranges::for_each(results, meet);
    for (std::size_t i = 0; i < heads.size(); ++i) std::ranges::for_each(heads[i]->inputs(), meet);
    std::ranges::sort(heads, {}, &Node::order);

    Index next = std::ssize(sources);
    for (const Node* head : heads) {
      Step& step = steps_.emplace_back(head->op);
      for (const Tensor& input : head->inputs()) step.inputs.push_back(numbers.at(&node_of(input)));
      for (const Node* output = head; output != nullptr; output = output->next_output)
        numbers[output] = next++;
    }
    for (const Tensor& result : results) results_.push_back(numbers.at(&node_of(result)));
    readers_.resize(next);
    for (const Step& step : steps_) {
      for (const Index input : step.inputs) ++readers_[input];
    }
    for (const Index result : results_) ++readers_[result];
  }

  Leaves operator()(Leaves values) const {
    // The last reader takes a value away, so that what no rule needs is freed, as it was the first time.
    std::vector<Index> readers = readers_;
    const auto gather = [&](const std::vector<Index>& numbers) {
      Leaves chosen;
      for (const Index number : numbers)
        chosen.push_back(--readers[number] == 0 ? std::move(values[number]) : values[number]);
      return chosen;
    };
    for (const Step& step : steps_)
      std::ranges::move(call_all(step.op, gather(step.inputs)), std::back_inserter(values));
    return gather(results_);
  }

 private:
  struct Step {
    explicit Step(OpHandle called) : op(std::move(called)) {}
    OpHandle op;
    std::vector<Index> inputs;
  };

  std::vector<Step> steps_;
  std::vector<Index> results_, readers_;
};

}  // namespace

Leaves checkpoint(const TensorFunction& f, const Leaves& inputs) {
  if (!is_recording()) return f(inputs);
  const std::uint64_t start = Recording::current()->now();
  Leaves outputs;
  {
    const ScopedValue keep(Recording::current()->replays_since, start);
    outputs = f(inputs);
  }
  Deferral::complete_all_history();
  Leaves sources;
  const auto replay = std::make_shared<const Replay>(outputs, start, sources);

  const auto rule = [replay](const Leaves& cotangents, const Leaves& /*outputs*/, const Leaves& given,
                             const std::vector<bool>& wanted) {
    Leaves chosen;
    Leaves all = given;
    for (std::size_t i = 0; i < given.size(); ++i) {
      const bool is_activation =
          is_differentiable(given[i].dtype()) && node_of(given[i]).variable == 0 && given[i].size() > 1;
      if (is_activation && Deferral::innermost() != nullptr)
        all[i] = call(the_op<Afresh>(), given[i], cotangents[0]);
      if (wanted[i]) chosen.push_back(all[i]);
    }
    const auto recompute = [&](const Leaves& fresh) {
      for (std::size_t i = 0, next = 0; i < all.size(); ++i) all[i] = wanted[i] ? fresh[next++] : all[i];
      return (*replay)(all);
    };
    const Leaves found = vjp_of({recompute, chosen, {}}, cotangents).derivatives;
    Leaves gradients;
    for (std::size_t i = 0, next = 0; i < given.size(); ++i)
      gradients.push_back(wanted[i] ? found[next++] : or_zeros({}, given[i]));
    return gradients;
  };
  return with_rule("checkpoint", constants(std::move(outputs)), sources, rule);
}

}  // namespace xg::detail
