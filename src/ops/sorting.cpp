// A sort finds positions and then gathers at them, which gives it its derivative.
#include "kernels/cpu/sort.hpp"
#include "ops/common.hpp"
#include "ops/cuts.hpp"
#include "ops/settings.hpp"
#include "xgrad/index.hpp"

namespace xg {

using namespace ops;

namespace {

/// Along the last axis.
class Order : public OpWith<OrderSettings, constant_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "argsort"; }
  void infer(InferContext& ctx) const override {
    Shape shape = ctx.input(0).shape;
    shape.back() = settings.kept;
    ctx.add_output(shape, DType::i64);
  }
  void compute(ComputeContext& ctx) const override {
    kernels::argsort_rows(ctx.input_array(0), settings.descending, ctx.output_array(0));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    return cut_as_broadcast(ctx, ctx.input_array(0).rank() - 1);
  }
};

Tensor order_along(std::string_view op, const Tensor& x, Index axis, bool descending,
                   std::optional<Index> kept = {}) {
  common_dtype(op, x);
  axis = axis_of(op, axis, x);
  const Index length = x.shape()[axis];
  if (kept && (*kept < 0 || *kept > length))
    fail(op, "k is ", *kept, ", but axis ", axis, " of shape ", x.shape(), " allows 0 to ", length);
  const OpHandle order = make_op<Order>(OrderSettings{kept.value_or(length), descending});
  return axis == x.rank() - 1 ? call(order, x) : moveaxis(call(order, moveaxis(x, axis, -1)), -1, axis);
}

}  // namespace

Tensor argsort(const Tensor& x, Index axis, const SortOptions& options) {
  return order_along("argsort", x, axis, options.descending);
}

Tensor sort(const Tensor& x, Index axis, const SortOptions& options) {
  return take_along_axis(x, order_along("sort", x, axis, options.descending), axis);
}

Topk topk(const Tensor& x, Index k, Index axis, const TopkOptions& options) {
  const Tensor indices = order_along("topk", x, axis, options.largest, k);
  return {take_along_axis(x, indices, axis), indices};
}

}  // namespace xg
