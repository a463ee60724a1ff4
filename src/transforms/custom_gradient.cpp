#include "transforms/custom_gradient.hpp"

#include <algorithm>

#include "graph/call.hpp"
#include "kernels/cpu/copy.hpp"
#include "xgrad/vmap.hpp"

namespace xg::detail {
namespace {

/// Passes its first inputs on as its outputs. A rule gives the gradients of the other inputs.
class WithRule : public Op {
 public:
  WithRule(std::string_view name, Index output_count, SelectiveRule rule)
      : name_(name), output_count_(output_count), rule_(std::move(rule)) {}

  std::string_view name() const override { return name_; }

  void infer(InferContext& ctx) const override {
    if (output_count_ == 1) return ctx.add_view(ctx.input(0).shape, ctx.input(0).strides);
    for (Index i = 0; i < output_count_; ++i) ctx.add_output(ctx.input(i).shape, ctx.input(i).dtype);
  }

  void compute(ComputeContext& ctx) const override {
    for (Index i = 0; i < output_count_; ++i) kernels::copy(ctx.input_array(i), ctx.output_array(i));
  }

  void grad(GradientContext& ctx) const override {
    Leaves cotangents;
    Leaves outputs;
    for (Index i = 0; i < output_count_; ++i) {
      ctx.set_input_grad(i, cotangents.emplace_back(ctx.output_grad(i)));
      outputs.push_back(ctx.output(i));
    }
    Leaves inputs;
    std::vector<bool> wanted;
    for (Index i = output_count_; i < ctx.input_count(); ++i) {
      inputs.push_back(ctx.input(i));
      wanted.push_back(ctx.needs_grad(i));
    }
    if (!std::ranges::contains(wanted, true)) return;
    const Leaves gradients = rule_(cotangents, outputs, inputs, wanted);
    if (gradients.size() != inputs.size())
      fail(name_, "the rule gave ", gradients.size(), " gradients, for ", inputs.size(), " Tensors");
    for (Index i = 0; i < std::ssize(inputs); ++i) ctx.set_input_grad(output_count_ + i, gradients[i]);
  }

  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    // The rule's arguments, in one list: cotangents, outputs, inputs.
    std::vector<std::optional<Index>> axes(2 * output_count_, 0);
    Leaves operands;
    for (Index i = 0; i < ctx.input_count(); ++i) {
      operands.push_back(i < output_count_ ? ctx.batched_input(i) : ctx.input(i));
      if (i >= output_count_) axes.push_back(ctx.is_batched(i) ? std::optional<Index>(0) : unbatched);
    }
    const auto batched_rule = [axes, rule = rule_, count = output_count_](Leaves all, const Leaves& outputs,
                                                                          const Leaves& inputs,
                                                                          const std::vector<bool>& wanted) {
      all.append_range(outputs);
      all.append_range(inputs);
      const auto one_row = [&](const Leaves& row) {
        const auto first = row.begin();
        return rule({first, first + count}, {first + count, first + (2 * count)},
                    {first + (2 * count), row.end()}, wanted);
      };
      return vmap(one_row, all, axes, 0);
    };
    return call_all(make_op<WithRule>(name_, output_count_, batched_rule), operands);
  }

 private:
  std::string_view name_;
  Index output_count_;
  SelectiveRule rule_;
};

}  // namespace

Leaves with_rule(std::string_view name, Leaves outputs, const Leaves& inputs, SelectiveRule rule) {
  const Index count = std::ssize(outputs);
  if (count == 0) return outputs;
  outputs.append_range(inputs);
  return call_all(make_op<WithRule>(name, count, std::move(rule)), outputs);
}

Leaves constants(Leaves values) {
  for (Tensor& value : values) value = stop_gradient(value);
  return values;
}

Leaves call_on_constants(const TensorFunction& f, const Leaves& inputs) { return f(constants(inputs)); }

Leaves attach_rule(const Leaves& outputs, const Leaves& inputs, GradientRule rule) {
  return with_rule(
      "custom_gradient", outputs, inputs,
      [rule = std::move(rule)](const Leaves& cotangents, const Leaves& ys, const Leaves& xs,
                               const std::vector<bool>& /*wanted*/) { return rule(cotangents, ys, xs); });
}

}  // namespace xg::detail
