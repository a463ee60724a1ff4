// Ops that give another view of the same storage.
#include <algorithm>

#include "kernels/cpu/copy.hpp"
#include "kernels/layout.hpp"
#include "ops/batching.hpp"
#include "ops/cuts.hpp"

namespace xg {

using namespace ops;

namespace {

/// Strides that read `x` in row-major order as `shape`, if there are any.
std::optional<Strides> reshaped_strides(const Array& x, const Shape& shape) {
  if (x.row_major) return kernels::row_major_strides(shape);
  // From the last axis: `run` elements lie evenly, `step` apart, and new axes are cut from that run.
  Strides strides = shape;
  Index old_axis = x.rank();
  Index run = 1;
  Index step = 1;
  for (Index axis = shape.size(); axis-- > 0;) {
    while (run % shape[axis] != 0) {
      if (x.shape[--old_axis] == 1) continue;
      if (run == 1) step = x.strides[old_axis];
      if (x.strides[old_axis] != step * run) return std::nullopt;
      run *= x.shape[old_axis];
    }
    strides[axis] = step;
    step *= shape[axis];
    run /= shape[axis];
  }
  return strides;
}

class Reshape : public OpWith<Shape, linear_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "reshape"; }
  void infer(InferContext& ctx) const override {
    if (const auto strides = reshaped_strides(ctx.input(0), settings)) {
      ctx.add_view(settings, *strides);
    } else {
      ctx.add_output(settings, ctx.input(0).dtype);
    }
  }
  void compute(ComputeContext& ctx) const override {
    const Array& x = ctx.input_array(0);
    kernels::copy(x, Array(ctx.output_array(0).data, x.dtype, x.shape));
  }
  void grad(GradientContext& ctx) const override {
    ctx.set_input_grad(0, as_shape(ctx.output_grad(0), ctx.input(0).shape()));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {reshape(ctx.input(0), with_batch(ctx, settings))};
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override { return cut_first_axes(ctx); }
};

class Transpose : public OpWith<Shape, linear_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "transpose"; }
  void infer(InferContext& ctx) const override {
    const Array result = kernels::permuted(ctx.input(0), settings);
    ctx.add_view(result.shape, result.strides);
  }
  void compute(ComputeContext& /*ctx*/) const override {}
  void grad(GradientContext& ctx) const override {
    Shape inverse = settings;
    for (Index i = 0; i < settings.size(); ++i) inverse[settings[i]] = i;
    ctx.set_input_grad(0, transpose(ctx.output_grad(0), inverse));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    Shape order{0};
    for (const Index axis : settings) order.push_back(axis + 1);
    return {transpose(ctx.input(0), order)};
  }
};

class Broadcast : public OpWith<Shape, linear_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "broadcast_to"; }
  void infer(InferContext& ctx) const override {
    if (!broadcasts_to(ctx.input(0).shape, settings)) {
      fail(name(), "shape ", ctx.input(0).shape, " does not broadcast to ", settings,
           "; only axes of size 1 can grow");
    }
    ctx.add_view(settings, kernels::broadcast_strides(ctx.input(0), settings));
  }
  void compute(ComputeContext& /*ctx*/) const override {}
  void grad(GradientContext& ctx) const override { ctx.set_input_grad(0, ctx.output_grad(0)); }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {broadcast_to(aligned_input(ctx, 0, settings.size()), with_batch(ctx, settings))};
  }
};

Shape axes_in_order(Index rank) {
  Shape order;
  for (Index axis = 0; axis < rank; ++axis) order.push_back(axis);
  return order;
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  Shape resolved = shape;
  Index* const open = std::ranges::find(resolved, -1);
  if (open != resolved.end()) *open = 1;
  if (std::ranges::contains(resolved, -1)) fail("reshape", "shape ", shape, " has more than one -1");
  detail::check_shape("reshape", resolved, x.dtype());
  if (open != resolved.end()) {
    if (resolved.product() == 0) fail("reshape", "the -1 in shape ", shape, " could be any size; give it");
    *open = x.size() / resolved.product();
  }
  if (resolved.product() != x.size())
    fail("reshape", "shape ", x.shape(), " has ", x.size(), " elements, which do not fill shape ", shape);
  return call(make_op<Reshape>(resolved), x);
}

Tensor flatten(const Tensor& x, Index first, Index last) {
  const Shape shape = x.rank() == 0 ? Shape{1} : x.shape();
  const Index begin = axis_among("flatten", first, shape.size(), x.shape());
  const Index end = axis_among("flatten", last, shape.size(), x.shape()) + 1;
  if (begin >= end) fail("flatten", "axis ", first, " comes after axis ", last, " in shape ", x.shape());
  return reshape(
      x, shape.sub(0, begin).joined({shape.sub(begin, end).product()}).joined(shape.sub(end, shape.size())));
}

Tensor expand_dims(const Tensor& x, Index axis) {
  Shape shape = x.shape();
  shape.insert(axis_among("expand_dims", axis, x.rank() + 1, x.shape()), 1);
  return reshape(x, shape);
}

Tensor transpose(const Tensor& x, const Shape& axes) {
  if (axes.size() != x.rank())
    fail("transpose", "axes ", axes, " do not name each axis of shape ", x.shape(), " once");
  axes_of("transpose", axes, x);
  Shape order = axes;
  for (Index& axis : order) axis = axis_of("transpose", axis, x);
  return call(make_op<Transpose>(order), x);
}

Tensor transpose(const Tensor& x) {
  Shape order = axes_in_order(x.rank());
  std::ranges::reverse(order);
  return call(make_op<Transpose>(order), x);
}

Tensor swapaxes(const Tensor& x, Index a, Index b) {
  Shape order = axes_in_order(x.rank());
  std::swap(order[axis_of("swapaxes", a, x)], order[axis_of("swapaxes", b, x)]);
  return call(make_op<Transpose>(order), x);
}

Tensor moveaxis(const Tensor& x, Index source, Index destination) {
  Shape order = axes_in_order(x.rank());
  const Index moved = axis_of("moveaxis", source, x);
  order.erase(moved);
  order.insert(axis_of("moveaxis", destination, x), moved);
  return call(make_op<Transpose>(order), x);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) { return call(make_op<Broadcast>(shape), x); }

}  // namespace xg
