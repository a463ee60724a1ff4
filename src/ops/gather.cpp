// Reading at indices along one axis, and its transpose.
#include "ops/gather.hpp"

#include "kernels/cpu/copy.hpp"
#include "kernels/dispatch.hpp"
#include "ops/cuts.hpp"
#include "ops/settings.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/index.hpp"

namespace xg {
namespace ops {
namespace {

Lookup behind_batch(const Lookup& lookup) { return {lookup.op, lookup.axis + 1, lookup.labels}; }

/// An input with a batch axis, which has length one if it had none.
Tensor with_batch_axis(const BatchContext& ctx, Index i) {
  return ctx.is_batched(i) ? ctx.input(i) : expand_dims(ctx.input(i), 0);
}

Shape picked_shape(const Lookup& lookup, const Shape& table, const Shape& indices) {
  Shape shape = indices;
  bool fits = table.size() == indices.size();
  for (Index axis = 0; axis < table.size() && fits; ++axis) {
    if (axis == lookup.axis || table[axis] == 1) continue;
    fits = indices[axis] == 1 || indices[axis] == table[axis];
    shape[axis] = table[axis];
  }
  if (!fits) {
    fail(lookup.op, "indices of shape ", indices, " do not fit shape ", table,
         "; they need its rank, and must broadcast with it along all but axis ", lookup.axis);
  }
  return shape;
}

/// Takes the table and the indices.
class Gather : public OpWith<Lookup, linear_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return settings.op; }
  void infer(InferContext& ctx) const override {
    ctx.add_output(picked_shape(settings, ctx.input(0).shape, ctx.input(1).shape), ctx.input(0).dtype);
  }
  void compute(ComputeContext& ctx) const override {
    kernels::gather(settings, ctx.input_array(0), ctx.input_array(1), ctx.output_array(0));
  }
  void grad(GradientContext& ctx) const override;
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {call(make_op<Gather>(behind_batch(settings)), with_batch_axis(ctx, 0), with_batch_axis(ctx, 1))};
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    std::optional<Cut> cut = cut_as_broadcast(ctx);
    if (cut && cut->outputs[0] == settings.axis) cut->inputs[0] = Cut::whole;
    return cut;
  }
};

/// Takes the table, the indices, and values shaped as a Gather of those two.
class Scatter : public OpWith<ScatterSettings, linear_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override {
    return settings.combine == Combine::add ? "scatter_add" : "scatter";
  }
  void compute(ComputeContext& ctx) const override {
    const Array& out = ctx.output_array(0);
    kernels::copy(ctx.input_array(0), out);
    kernels::scatter(settings.lookup, settings.combine, out, ctx.input_array(1), ctx.input_array(2));
  }

  void grad(GradientContext& ctx) const override {
    const Tensor& g = ctx.output_grad(0);
    const Tensor& indices = ctx.input(1);
    const Shape& picked = ctx.input(2).shape();
    const auto gathered = [&](const Tensor& x) { return call(make_op<Gather>(settings.lookup), x, indices); };
    if (settings.combine == Combine::add) {
      ctx.set_input_grad(0, g);
      if (ctx.needs_grad(2)) ctx.set_input_grad(2, gathered(g));
      return;
    }
    const OpHandle again = make_op<Scatter>(settings);
    if (ctx.needs_grad(0))
      ctx.set_input_grad(0, call(again, g, indices, detail::repeated_zero(picked, g.dtype())));
    if (!ctx.needs_grad(2)) return;
    // Only the last value to reach a position shows in the result.
    Shape along_axis = Shape::filled(picked.size(), 1);
    along_axis[settings.lookup.axis] = picked[settings.lookup.axis];
    const Tensor turns = broadcast_to(reshape(arange(along_axis.product()), along_axis), picked);
    const Tensor last = call(again, detail::repeated_zero(g.shape(), DType::i64), indices, turns);
    ctx.set_input_grad(2, where(gathered(last) == turns, gathered(g), 0));
  }

  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {call(make_op<Scatter>(
                     ScatterSettings{behind_batch(settings.lookup), settings.combine, settings.onto_zeros}),
                 ctx.batched_input(0), with_batch_axis(ctx, 1), ctx.batched_input(2))};
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    const Index axis = slowest_axis(ctx.input_array(2));
    if (axis == Cut::whole) return std::nullopt;
    if (axis != settings.lookup.axis && ctx.input_array(0).shape[axis] > 1)
      return cut_as_broadcast(ctx, slowest_axis(ctx.output_array(0)) == axis ? axis + 1 : 0);
    if (!settings.onto_zeros) return std::nullopt;
    return Cut{{Cut::whole, ctx.input_array(1).shape[axis] > 1 ? axis : Cut::whole, axis}, {Cut::whole}};
  }
};

Tensor scatter(const Lookup& lookup, Combine combine, const Tensor& x, const Tensor& indices,
               const Tensor& values) {
  return call(make_op<Scatter>(ScatterSettings{lookup, combine}), x, indices, values);
}

void Gather::grad(GradientContext& ctx) const {
  const Tensor& g = ctx.output_grad(0);
  const Tensor zeros = detail::repeated_zero(ctx.input(0).shape(), g.dtype());
  ctx.set_input_grad(
      0, call(make_op<Scatter>(ScatterSettings{settings, Combine::add, true}), zeros, ctx.input(1), g));
}

/// All of `indices` along one axis of `rank`.
Tensor along(Index axis, Index rank, const Tensor& indices) {
  Shape shape = Shape::filled(rank, 1);
  shape[axis] = indices.size();
  return as_shape(indices, shape);
}

Shape with_axis_as(const Shape& shape, Index axis, const Shape& replacement) {
  return shape.sub(0, axis).joined(replacement).joined(shape.sub(axis + 1, shape.size()));
}

}  // namespace

Tensor gather_slices(const Lookup& lookup, const Tensor& x, const Tensor& indices) {
  return as_shape(call(make_op<Gather>(lookup), x, along(lookup.axis, x.rank(), indices)),
                  with_axis_as(x.shape(), lookup.axis, indices.shape()));
}

Tensor scatter_slices(const Lookup& lookup, Combine combine, const Tensor& x, const Tensor& indices,
                      const Tensor& values) {
  return scatter(lookup, combine, x, along(lookup.axis, x.rank(), indices),
                 as_shape(values, with_axis_as(x.shape(), lookup.axis, {indices.size()})));
}

Tensor values_for(std::string_view op, const Tensor& x, const Operand& values, const Shape& shape) {
  if (is_differentiable(common_dtype(op, x, values)) && !is_differentiable(x.dtype()))
    fail(op, "floats would be cut short in a tensor of ", x.dtype(), "; cast one of the two");
  const Tensor converted = as_dtype(op, values, x.dtype());
  if (!broadcasts_to(converted.shape(), shape))
    fail(op, "values of shape ", converted.shape(), " do not broadcast to the chosen shape ", shape);
  return converted.shape() == shape ? converted : broadcast_to(converted, shape);
}

}  // namespace ops

using namespace ops;

Tensor take(const Tensor& x, const Tensor& indices, std::optional<Index> axis) {
  if (!axis) return take(flatten(x), indices, 0);
  return gather_slices({"take", axis_of("take", *axis, x)}, x, as_indices("take", "indices", indices));
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, Index axis) {
  constexpr std::string_view op = "take_along_axis";
  return call(make_op<Gather>(Lookup{op, axis_of(op, axis, x)}), x, as_indices(op, "indices", indices));
}

Tensor scatter_add(const Tensor& x, Index axis, const Tensor& indices, const Operand& values) {
  constexpr std::string_view op = "scatter_add";
  const Lookup lookup{op, axis_of(op, axis, x)};
  return scatter(lookup, Combine::add, x, as_indices(op, "indices", indices),
                 values_for(op, x, values, picked_shape(lookup, x.shape(), indices.shape())));
}

Tensor one_hot(const Tensor& labels, Index classes, DType dtype) {
  constexpr std::string_view op = "one_hot";
  const Shape shape = labels.shape().joined({classes});
  detail::check_shape(op, shape, dtype);
  const Tensor indices = expand_dims(as_indices(op, "labels", labels), -1);
  return scatter({op, labels.rank(), true}, Combine::replace, detail::repeated_zero(shape, dtype), indices,
                 broadcast_to(as_dtype(op, 1, dtype), indices.shape()));
}

}  // namespace xg
