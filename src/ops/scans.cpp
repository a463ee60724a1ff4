// Running sums and products. The product's derivative is a linked sum, whose own derivative is
// another, so no order divides by an element.
#include "kernels/cpu/scan.hpp"
#include "ops/common.hpp"
#include "ops/cuts.hpp"
#include "xgrad/creation.hpp"

namespace xg {

using namespace ops;
using kernels::Scan;

namespace {

Scan behind_batch(const Scan& scan) { return {scan.axis + 1, scan.backwards}; }
Scan turned(const Scan& scan) { return {scan.axis, !scan.backwards}; }

Tensor all_but_first(const Tensor& x, Index axis) { return slice(x, axis, 1, {}); }
Tensor all_but_last(const Tensor& x, Index axis) { return slice(x, axis, {}, -1); }

class RunningSum : public OpWith<Scan, linear_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "cumsum"; }
  void compute(ComputeContext& ctx) const override {
    kernels::running_sum(settings, ctx.input_array(0), ctx.output_array(0));
  }
  void grad(GradientContext& ctx) const override {
    ctx.set_input_grad(0, call(make_op<RunningSum>(turned(settings)), ctx.output_grad(0)));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {call(make_op<RunningSum>(behind_batch(settings)), ctx.input(0))};
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    return cut_as_broadcast(ctx, settings.axis);
  }
};

/// Takes the terms, and the links between them, which are one fewer along the axis.
class LinkedSum : public OpWith<Scan, general_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "linked_sum"; }
  void compute(ComputeContext& ctx) const override {
    kernels::linked_sum(settings, ctx.input_array(0), ctx.input_array(1), ctx.output_array(0));
  }
  void grad(GradientContext& ctx) const override {
    const Tensor by_term = call(make_op<LinkedSum>(turned(settings)), ctx.output_grad(0), ctx.input(1));
    ctx.set_input_grad(0, by_term);
    if (!ctx.needs_grad(1)) return;
    const auto leaving = settings.backwards ? all_but_first : all_but_last;
    const auto arriving = settings.backwards ? all_but_last : all_but_first;
    ctx.set_input_grad(1, chain(arriving(by_term, settings.axis), leaving(ctx.output(0), settings.axis)));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {call(make_op<LinkedSum>(behind_batch(settings)), ctx.batched_input(0), ctx.batched_input(1))};
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    return cut_as_broadcast(ctx, settings.axis);
  }
};

class RunningProduct : public OpWith<Scan, general_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "cumprod"; }
  void compute(ComputeContext& ctx) const override {
    kernels::running_product(settings, ctx.input_array(0), ctx.output_array(0));
  }
  void grad(GradientContext& ctx) const override {
    const Index axis = settings.axis;
    const Tensor& x = ctx.input(0);
    const Tensor after =
        call(make_op<LinkedSum>(turned(settings)), ctx.output_grad(0), all_but_first(x, axis));
    const Tensor before =
        concatenate({ones_like(slice(x, axis, 0, 1)), all_but_last(ctx.output(0), axis)}, axis);
    ctx.set_input_grad(0, chain(after, before));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {call(make_op<RunningProduct>(behind_batch(settings)), ctx.input(0))};
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    return cut_as_broadcast(ctx, settings.axis);
  }
};

template <class Running>
Tensor accumulate(std::string_view op, const Tensor& x, std::optional<Index> axis) {
  if (!axis) return accumulate<Running>(op, flatten(x), 0);
  if (x.rank() == 0) {
    axes_of(op, *axis, x);
    return reshape(accumulate<Running>(op, x, {}), {});
  }
  const DType dtype = std::max(common_dtype(op, x), DType::i64);
  return call(make_op<Running>(Scan{axis_of(op, *axis, x)}), as_dtype(x, dtype));
}

}  // namespace

Tensor cumsum(const Tensor& x, std::optional<Index> axis) {
  return accumulate<RunningSum>("cumsum", x, axis);
}

Tensor cumprod(const Tensor& x, std::optional<Index> axis) {
  return accumulate<RunningProduct>("cumprod", x, axis);
}

}  // namespace xg
