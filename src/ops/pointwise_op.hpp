#pragma once
#include "kernels/cpu/pointwise.hpp"
#include "ops/common.hpp"

namespace xg::ops {

/// A gradient `g` on its way back through a pointwise op to input `wrt`.
struct Partial {
  const GradientContext& ctx;
  const Tensor& g;
  Index wrt;

  const Tensor& x(Index i = 0) const { return ctx.input(i); }
  /// Of two inputs, the one that is not `wrt`.
  const Tensor& other() const { return ctx.input(1 - wrt); }
  Tensor y() const { return ctx.output(0); }
};

/// A formula of kernels/formulas.hpp with its derivative, which serves forward and reverse mode.
class Pointwise : public Op {
 public:
  /// Returns `g` times the partial derivative, or an empty Tensor where that is zero.
  using Rule = Tensor (*)(const Partial& at);
  /// The time for one element, in additions.
  enum class Cost : std::uint8_t { light = 1, medium = 4, heavy = 12, scalar = 120 };

  /// With no rule the result is a constant.
  explicit Pointwise(std::string_view formula, Cost cost = Cost::light, Reads reads = Reads::nothing,
                     Rule rule = nullptr);

  /// Promotes the operands and calls the op.
  template <class... Operands>
  Tensor operator()(const Operands&... operands) const {
    return [&](const std::conditional_t<true, Operand, Operands>&... each) {
      const std::array all{&each...};
      Tensor result = on_single_floats(all);
      if (!result.defined()) result = promote_and_call(all);
      return result;
    }(operands...);
  }

  const kernels::Formula& formula() const { return formula_; }
  Index cost() const { return static_cast<Index>(cost_); }

  std::string_view name() const override { return formula_.name; }
  void infer(InferContext& ctx) const override;
  void compute(ComputeContext& ctx) const override;
  void grad(GradientContext& ctx) const override;
  std::vector<Tensor> batch(const BatchContext& ctx) const override;
  std::optional<Cut> cut(const ComputeContext& ctx) const override;

 private:
  /// The result if all are numbers or floats of one type with no axes, and otherwise an empty Tensor.
  template <std::size_t arity>
  Tensor on_single_floats(const std::array<const Operand*, arity>& operands) const;
  Tensor promote_and_call(std::span<const Operand* const> operands) const;

  const kernels::Formula& formula_;
  Cost cost_;
  Rule rule_;
};

using Cost = Pointwise::Cost;

}  // namespace xg::ops
