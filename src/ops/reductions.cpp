#include "ops/reductions.hpp"

#include "ops/cuts.hpp"
#include "ops/settings.hpp"
#include "xgrad/creation.hpp"

namespace xg {
namespace ops {

Shape Reduced::shape_of(const Shape& input) const {
  Shape shape;
  for (Index axis = 0; axis < input.size(); ++axis) {
    if (!has_axis(axes, axis)) {
      shape.push_back(input[axis]);
    } else if (keepdims) {
      shape.push_back(1);
    }
  }
  return shape;
}

Index Reduced::count(const Shape& input) const {
  Index count = 1;
  for (Index axis = 0; axis < input.size(); ++axis) count *= has_axis(axes, axis) ? input[axis] : 1;
  return count;
}

Tensor Reduced::lined_up(const Tensor& result, const Shape& input) const {
  const bool only_leading_axes = (axes & (axes + 1)) == 0;
  return only_leading_axes ? result : as_shape(result, Reduced{axes, true}.shape_of(input));
}

std::optional<Cut> Reduced::cut(const ComputeContext& ctx) const {
  const Index axis = slowest_axis(ctx.input_array(0));
  if (axis == Cut::whole || has_axis(axes, axis)) return std::nullopt;
  const Index kept = shape_of(ctx.input_array(0).shape.sub(0, axis)).size();
  if (kept != slowest_axis(ctx.output_array(0))) return std::nullopt;
  return Cut{{axis}, {kept}};
}

namespace {

using Kind = kernels::Reduction;

class Sum : public OpWith<SumSettings, linear_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return settings.count ? "mean" : "sum"; }
  void infer(InferContext& ctx) const override {
    ctx.add_output(settings.over.shape_of(ctx.input(0).shape), std::max(ctx.input(0).dtype, DType::i64));
  }
  void compute(ComputeContext& ctx) const override {
    kernels::reduce(Kind::sum, ctx.input_array(0), settings.over.axes, ctx.output_array(0),
                    static_cast<double>(settings.count.value_or(1)));
  }
  void grad(GradientContext& ctx) const override {
    const Shape& shape = ctx.input(0).shape();
    const Tensor g = settings.count ? ctx.output_grad(0) / *settings.count : ctx.output_grad(0);
    ctx.set_input_grad(0, broadcast_to(settings.over.lined_up(g, shape), shape));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {call(make_op<Sum>(SumSettings{settings.over.batched(), settings.count}), ctx.input(0))};
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    const Index axis = slowest_axis(ctx.input_array(0));
    if (axis != Cut::whole && has_axis(settings.over.axes, axis) &&
        is_differentiable(ctx.output_array(0).dtype))
      return Cut{{axis}, {Cut::whole}};
    return settings.over.cut(ctx);
  }
};

/// For each element, the product of those before it along the last axis.
Tensor product_before(const Tensor& x) {
  const Tensor first = ones_like(slice(x, -1, 0, 1));
  return cumprod(concatenate({first, slice(x, -1, {}, -1)}, -1), -1);
}

class Product : public OpWith<Reduced, general_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "prod"; }
  void infer(InferContext& ctx) const override {
    ctx.add_output(settings.shape_of(ctx.input(0).shape), std::max(ctx.input(0).dtype, DType::i64));
  }
  void compute(ComputeContext& ctx) const override {
    kernels::reduce(Kind::product, ctx.input_array(0), settings.axes, ctx.output_array(0));
  }
  /// Multiplies the other elements rather than dividing by this one, which may be zero.
  void grad(GradientContext& ctx) const override {
    const Tensor& x = ctx.input(0);
    Shape order;
    Shape inverse = x.shape();
    for (const bool reduces : {false, true}) {
      for (Index axis = 0; axis < x.rank(); ++axis) {
        if (has_axis(settings.axes, axis) != reduces) continue;
        inverse[axis] = order.size();
        order.push_back(axis);
      }
    }
    const Tensor moved = transpose(x, order);
    const Tensor g = reshape(ctx.output_grad(0), {ctx.output_grad(0).size(), 1});
    const Tensor rows = reshape(moved, {g.size(), settings.count(x.shape())});
    const Tensor others = product_before(rows) * flip(product_before(flip(rows, -1)), -1);
    ctx.set_input_grad(0, transpose(reshape(chain(g, others), moved.shape()), inverse));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {call(make_op<Product>(settings.batched()), ctx.input(0))};
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override { return settings.cut(ctx); }
};

void require_elements_along(std::string_view op, const Reduced& over, const Shape& shape) {
  if (over.count(shape) == 0)
    fail(op, "shape ", shape, " has no elements along the reduced axes, so there is no extreme");
}

class Extreme : public OpWith<ExtremeSettings, general_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return settings.kind == Kind::max ? "max" : "min"; }
  void infer(InferContext& ctx) const override {
    require_elements_along(name(), settings.over, ctx.input(0).shape);
    ctx.add_output(settings.over.shape_of(ctx.input(0).shape), ctx.input(0).dtype);
  }
  void compute(ComputeContext& ctx) const override {
    kernels::reduce(settings.kind, ctx.input_array(0), settings.over.axes, ctx.output_array(0));
  }
  void grad(GradientContext& ctx) const override {
    const Tensor& x = ctx.input(0);
    const Tensor chosen = (x == settings.over.lined_up(ctx.output(0), x.shape())) + (x != x);
    const Tensor ties = call(make_op<Sum>(SumSettings{settings.over}), chosen);
    ctx.set_input_grad(0, where(chosen, settings.over.lined_up(ctx.output_grad(0) / ties, x.shape()), 0));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {call(make_op<Extreme>(ExtremeSettings{settings.over.batched(), settings.kind}), ctx.input(0))};
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override { return settings.over.cut(ctx); }
};

/// Over exactly one axis.
class FindExtreme : public OpWith<ExtremeSettings, constant_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return settings.kind == Kind::max ? "argmax" : "argmin"; }
  void infer(InferContext& ctx) const override {
    require_elements_along(name(), settings.over, ctx.input(0).shape);
    ctx.add_output(settings.over.shape_of(ctx.input(0).shape), DType::i64);
  }
  void compute(ComputeContext& ctx) const override {
    kernels::find_extreme(settings.kind, ctx.input_array(0), std::countr_zero(settings.over.axes),
                          ctx.output_array(0));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {
        call(make_op<FindExtreme>(ExtremeSettings{settings.over.batched(), settings.kind}), ctx.input(0))};
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override { return settings.over.cut(ctx); }
};

Tensor find_extreme(std::string_view op, Kind kind, const Tensor& x, std::optional<Index> axis,
                    const ReduceOptions& options) {
  const Reduced over = reduced(op, x, axis ? Axes(*axis) : Axes(), options);
  if (std::has_single_bit(over.axes)) return call(make_op<FindExtreme>(ExtremeSettings{over, kind}), x);
  return as_shape(find_extreme(op, kind, flatten(x), 0, {}), over.shape_of(x.shape()));
}

Tensor extreme_truth(std::string_view op, Kind kind, const Tensor& x, const Axes& axes,
                     const ReduceOptions& options) {
  const Reduced over = reduced(op, x, axes, options);
  if (x.size() == 0) return full(over.shape_of(x.shape()), kind == Kind::min, DType::boolean);
  return call(make_op<Extreme>(ExtremeSettings{over, kind}), as_dtype(x, DType::boolean));
}

}  // namespace

Reduced reduced(std::string_view op, const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  common_dtype(op, x);
  return {axes_of(op, axes, x), options.keepdims};
}

}  // namespace ops

using namespace ops;

Tensor sum(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return call(make_op<Sum>(SumSettings{reduced("sum", x, axes, options)}), x);
}

Tensor mean(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  const Reduced over = reduced("mean", x, axes, options);
  if (is_differentiable(x.dtype())) return call(make_op<Sum>(SumSettings{over, over.count(x.shape())}), x);
  return cast(mean(cast(x, DType::f64), axes, options), DType::f32);
}

Tensor prod(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return call(make_op<Product>(reduced("prod", x, axes, options)), x);
}

Tensor any(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return extreme_truth("any", Kind::max, x, axes, options);
}

Tensor All::operator()(const Tensor& x, const Axes& axes, const ReduceOptions& options) const {
  return extreme_truth("all", Kind::min, x, axes, options);
}

Tensor max(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return call(make_op<Extreme>(ExtremeSettings{reduced("max", x, axes, options), Kind::max}), x);
}

Tensor min(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return call(make_op<Extreme>(ExtremeSettings{reduced("min", x, axes, options), Kind::min}), x);
}

Tensor argmax(const Tensor& x, std::optional<Index> axis, const ReduceOptions& options) {
  return find_extreme("argmax", Kind::max, x, axis, options);
}

Tensor argmin(const Tensor& x, std::optional<Index> axis, const ReduceOptions& options) {
  return find_extreme("argmin", Kind::min, x, axis, options);
}

}  // namespace xg
