#include "ops/pointwise_op.hpp"

#include <limits>

#include "graph/residence.hpp"
#include "kernels/cpu/cast.hpp"
#include "kernels/layout.hpp"
#include "ops/cuts.hpp"

namespace xg::ops {
namespace {

using kernels::formulas::Domain;

/// Declares an output that lies in memory as `model` does, so that channels-last stays channels-last.
void add_output_like(InferContext& ctx, const Array& model, DType dtype) {
  if (model.row_major) {
    ctx.add_output(model.shape, dtype);
  } else {
    ctx.add_output(model.shape, dtype,
                   kernels::strides_in_order(model.shape, kernels::memory_order(model.shape, model.strides)));
  }
}

bool is_broadcast(const Array& array) {
  for (Index axis = 0; axis < array.rank() && !array.row_major; ++axis) {
    if (array.strides[axis] == 0 && array.shape[axis] > 1) return true;
  }
  return false;
}

class Cast : public OpWith<DType, linear_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "cast"; }
  void infer(InferContext& ctx) const override { add_output_like(ctx, ctx.input(0), settings); }
  void compute(ComputeContext& ctx) const override { kernels::cast(ctx.input_array(0), ctx.output_array(0)); }
  void grad(GradientContext& ctx) const override { ctx.set_input_grad(0, ctx.output_grad(0)); }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
  std::optional<Cut> cut(const ComputeContext& ctx) const override { return cut_as_broadcast(ctx); }
};

}  // namespace

Pointwise::Pointwise(std::string_view formula, Cost cost, Reads reads, Rule rule)
    : Op({.form = Form::pointwise, .reads = reads, .differentiable = rule != nullptr, .pure = true}),
      formula_(kernels::formula_named(formula)),
      cost_(cost),
      rule_(rule) {}

template <std::size_t arity>
[[gnu::flatten]] Tensor Pointwise::on_single_floats(const std::array<const Operand*, arity>& operands) const {
  std::array<Array*, arity> inputs{};
  DType dtype = DType::boolean;
  for (std::size_t i = 0; i < arity; ++i) {
    if (operands[i]->tensor() == nullptr) continue;
    detail::Node& input = detail::node_of(*operands[i]->tensor());
    const bool differs = dtype != DType::boolean && dtype != input.dtype;
    if (input.rank() != 0 || !is_differentiable(input.dtype) || differs ||
        input.state != detail::Node::State::ready || detail::get_device_copy(input) != nullptr)
      return {};
    inputs[i] = &input;
    dtype = input.dtype;
  }
  if (dtype == DType::boolean || formula_.gives_bool || !detail::runs_unseen()) return {};

  std::array<Tensor, arity> numbers;
  for (std::size_t i = 0; i < arity; ++i) {
    if (inputs[i] == nullptr)
      inputs[i] = &detail::node_of(numbers[i] = detail::new_number(dtype, operands[i]->real()));
  }
  Tensor result = detail::new_number(dtype, 0);
  formula_.loops(dtype).one(detail::node_of(result).data, inputs.front()->data, inputs[arity / 2]->data,
                            inputs.back()->data);
  detail::record_scalar_call(*this, inputs, detail::node_of(result));
  return result;
}
template Tensor Pointwise::on_single_floats(const std::array<const Operand*, 1>&) const;
template Tensor Pointwise::on_single_floats(const std::array<const Operand*, 2>&) const;
template Tensor Pointwise::on_single_floats(const std::array<const Operand*, 3>&) const;

Tensor Pointwise::promote_and_call(std::span<const Operand* const> operands) const {
  const std::size_t first = formula_.domain == Domain::choice ? 1 : 0;
  DType dtype = common_dtype(name(), operands.subspan(first));
  if (formula_.domain == Domain::floats) dtype = floating(dtype);
  if (dtype < DType::f32) [[unlikely]] {
    if (formula_.loops(dtype).rows == nullptr)
      fail(name(), "it does not take ", dtype, "; cast to a number type first");
    for (const Operand* operand : operands) {
      // A comparison has an answer even for a number that the tensor could not hold.
      const bool outside =
          operand->integer() < 0 || operand->integer() > (dtype == DType::u8 ? UINT8_MAX : INT32_MAX);
      if (formula_.gives_bool && outside) dtype = DType::i64;
    }
  }

  std::array<Tensor, kernels::max_arity> converted;
  std::array<Array*, kernels::max_arity> inputs{};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const DType wanted = i < first ? DType::boolean : dtype;
    const Tensor* tensor = operands[i]->tensor();
    if (tensor == nullptr || tensor->dtype() != wanted)
      tensor = &(converted[i] = as_dtype(name(), *operands[i], wanted));
    inputs[i] = &detail::node_of(*tensor);
  }
  return call(detail::static_handle(*this), std::span(inputs.data(), operands.size()));
}

void Pointwise::infer(InferContext& ctx) const {
  const DType dtype = formula_.gives_bool ? DType::boolean : ctx.input(ctx.input_count() - 1).dtype;
  // The result follows an operand of its own shape: preferably one in an order of its own.
  const Array* model = &ctx.input(0);
  for (Index i = 1; i < ctx.input_count(); ++i) {
    const Array& input = ctx.input(i);
    if (input.rank() == 0) continue;
    if (input.shape == model->shape) {
      if (is_broadcast(*model) || (model->row_major && !is_broadcast(input))) model = &input;
    } else if (broadcasts_to(model->shape, input.shape)) {
      model = &input;
    } else if (!broadcasts_to(input.shape, model->shape)) {
      Shape shape;
      for (Index k = 0; k < ctx.input_count(); ++k)
        shape = broadcast_shapes(name(), shape, ctx.input(k).shape);
      ctx.add_output(shape, dtype);
      return;
    }
  }
  add_output_like(ctx, *model, dtype);
}

void Pointwise::compute(ComputeContext& ctx) const {
  kernels::map(formula_, cost(), ctx.input_arrays(), ctx.output_array(0));
}

void Pointwise::grad(GradientContext& ctx) const {
  const Tensor& g = ctx.output_grad(0);
  for (Index i = 0; i < static_cast<Index>(formula_.arity); ++i) {
    if (!ctx.needs_grad(i)) continue;
    if (Tensor gradient = rule_({ctx, g, i}); gradient.defined()) {
      ctx.set_input_grad(i, std::move(gradient));
    } else {
      ctx.set_zero_grad(i);
    }
  }
}

std::vector<Tensor> Pointwise::batch(const BatchContext& ctx) const {
  std::vector<Tensor> inputs(ctx.input_count());
  for (Index i = 0; i < ctx.input_count(); ++i)
    inputs[i] = aligned_input(ctx, i, ctx.output_row_shape(0).size());
  return ctx.call_again(inputs);
}

std::optional<Cut> Pointwise::cut(const ComputeContext& ctx) const { return cut_as_broadcast(ctx); }

}  // namespace xg::ops

xg::Tensor xg::cast(const Tensor& x, DType dtype) {
  if (dtype > DType::bf16) fail("cast", "there is no dtype number ", static_cast<int>(dtype));
  return x.dtype() == dtype ? ops::identity(x) : ops::call(ops::make_op<ops::Cast>(dtype), x);
}
