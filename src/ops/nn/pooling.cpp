#include "xgrad/pooling.hpp"

#include <algorithm>

#include "ops/batching.hpp"
#include "ops/cuts.hpp"
#include "ops/nn/pooling.hpp"

namespace xg {

using namespace ops;

namespace {

using kernels::WindowAxis;

Shape result_shape(const kernels::Pool& pool, const Shape& operand) {
  return spatial_shape(operand.sub(0, 2), pool.window, operand.size() - 2,
                       pool.transposed ? &WindowAxis::input : &WindowAxis::output);
}

template <const OpTraits& op_traits>
class PoolOp : public OpWith<kernels::Pool, op_traits> {
 public:
  using PoolOp::OpWith::OpWith;
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_merged_batch(ctx); }
  std::optional<Cut> cut(const ComputeContext& ctx) const override { return cut_first_axes(ctx); }
};

/// A weighted sum over each window or, given a second input, the tap that won it. Or the transpose of either.
class LinearPool : public PoolOp<linear_traits> {
 public:
  using PoolOp::PoolOp;
  std::string_view name() const override {
    using enum kernels::Pooling;
    if (settings.kind == maximum) return settings.transposed ? "max_pool_backward" : "max_pool_pick";
    if (settings.kind >= nearest) return settings.transposed ? "interpolate_backward" : "interpolate";
    return settings.transposed ? "avg_pool_backward" : "avg_pool";
  }
  void infer(InferContext& ctx) const override {
    add_channels_last_output(ctx, result_shape(settings, ctx.input(0).shape), ctx.input(0).dtype);
  }
  void compute(ComputeContext& ctx) const override {
    const Array source = as_volume(ctx.input_array(0));
    const Array target = as_volume(ctx.output_array(0));
    if (ctx.input_count() == 1) return settings.weighted_sum(source, target);
    settings.pick(source, as_volume(ctx.input_array(1)), target);
  }
  void grad(GradientContext& ctx) const override {
    const OpHandle transposed = make_op<LinearPool>(settings.transpose());
    const Tensor& g = ctx.output_grad(0);
    ctx.set_input_grad(0, ctx.input_count() == 2 ? call(transposed, g, ctx.input(1)) : call(transposed, g));
  }
};

constexpr OpTraits max_pool_traits{.reads = Reads::outputs, .pure = true};

/// Gives the maxima, and which tap of its window each was.
class MaxPool : public PoolOp<max_pool_traits> {
 public:
  using PoolOp::PoolOp;
  std::string_view name() const override { return "max_pool"; }
  void infer(InferContext& ctx) const override {
    const Shape shape = result_shape(settings, ctx.input(0).shape);
    add_channels_last_output(ctx, shape, ctx.input(0).dtype);
    add_channels_last_output(ctx, shape, ctx.input(0).dtype == DType::f32 ? DType::i32 : DType::i64);
  }
  void compute(ComputeContext& ctx) const override {
    settings.maximum(as_volume(ctx.input_array(0)), as_volume(ctx.output_array(0)),
                     as_volume(ctx.output_array(1)));
  }
  void grad(GradientContext& ctx) const override {
    ctx.set_input_grad(0, call(make_op<LinearPool>(settings.transpose()), ctx.output_grad(0), ctx.output(1)));
  }
};

kernels::Window pool_window(std::string_view op, const Tensor& x, const PerAxis& size,
                            const PoolOptions& options) {
  const Index dimensions = x.rank() - 2;
  const Shape taps = per_axis(op, "window's size", size, dimensions, 1);
  detail::check_shape(op, taps, DType::u8);
  if (taps.product() > INT32_MAX) fail(op, "a window of ", taps, " has more than ", INT32_MAX, " cells");
  const kernels::Window window = WindowSettings(op, dimensions, taps, options.stride.value_or(size),
                                                options.dilation, options.padding, options.padding_style)
                                     .over(x.shape(), options.ceil_mode);
  for (const WindowAxis& axis : window) {
    const Index padding = std::max(axis.pad_before, axis.pad_after);
    if (axis.input == 0 || padding > (axis.taps - 1) * axis.dilation) {
      fail(op, "with padding ", padding, " round ", axis.input, " cells, a window of ", taps,
           " would hold padding alone; pad less");
    }
  }
  return window;
}

Tensor max_pool(std::string_view op, Index dimensions, const Tensor& x, const PerAxis& size,
                const PoolOptions& options) {
  const DType dtype = common_dtype(op, x);
  if (dtype == DType::i64) fail(op, "it does not take int64; cast to int32 or a float first");
  // A float holds each of the other integer types exactly.
  const Tensor input = as_dtype(channels_first(op, x, dimensions, options.data_layout),
                                dtype == DType::i32 ? DType::f64 : floating(dtype));
  const auto [maxima, taps] = call_for<2>(
      make_op<MaxPool>(kernels::Pool{pool_window(op, input, size, options), kernels::Pooling::maximum}),
      input);
  return in_layout(as_dtype(maxima, dtype), options.data_layout);
}

Tensor avg_pool(std::string_view op, Index dimensions, const Tensor& x, const PerAxis& size,
                const PoolOptions& options) {
  using enum kernels::Pooling;
  const Tensor input = as_float(op, channels_first(op, x, dimensions, options.data_layout));
  const kernels::Pool settings{pool_window(op, input, size, options),
                               options.count_include_pad ? average_with_padding : average};
  return in_layout(weighted_pool(settings, input), options.data_layout);
}

}  // namespace

Tensor ops::weighted_pool(const kernels::Pool& pool, const Tensor& x) {
  return call(make_op<LinearPool>(pool), x);
}

Tensor max_pool1d(const Tensor& x, const PerAxis& window, const PoolOptions& options) {
  return max_pool("max_pool1d", 1, x, window, options);
}

Tensor max_pool2d(const Tensor& x, const PerAxis& window, const PoolOptions& options) {
  return max_pool("max_pool2d", 2, x, window, options);
}

Tensor max_pool3d(const Tensor& x, const PerAxis& window, const PoolOptions& options) {
  return max_pool("max_pool3d", 3, x, window, options);
}

Tensor avg_pool1d(const Tensor& x, const PerAxis& window, const PoolOptions& options) {
  return avg_pool("avg_pool1d", 1, x, window, options);
}

Tensor avg_pool2d(const Tensor& x, const PerAxis& window, const PoolOptions& options) {
  return avg_pool("avg_pool2d", 2, x, window, options);
}

Tensor avg_pool3d(const Tensor& x, const PerAxis& window, const PoolOptions& options) {
  return avg_pool("avg_pool3d", 3, x, window, options);
}

}  // namespace xg
