#include "ops/nn/conv.hpp"

#include <algorithm>

#include "ops/batching.hpp"
#include "xgrad/conv.hpp"

namespace xg {
namespace ops {
namespace {

using kernels::WindowAxis;
using Role = ConvSettings::Role;

/// Computes `result` from the two other entries of `by_role`.
Tensor solve_for(Role result, const kernels::ConvGeometry& geometry, const std::array<Tensor, 3>& by_role);

/// A bias (..., channels), shaped to broadcast against (..., channels, spatial...).
Tensor along_channels(const Tensor& bias, Index dimensions) {
  return reshape(bias, bias.shape().joined(Shape::filled(dimensions, 1)));
}

class Conv : public OpWith<ConvSettings, bilinear_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override {
    return std::array{"conv_backward_data", "conv", "conv_backward_filter"}[settings.result];
  }

  void infer(InferContext& ctx) const override {
    const Shape& first = ctx.input(0).shape;
    const Shape& second = ctx.input(1).shape;
    const auto& [window, groups] = settings.geometry;
    const Index dimensions = first.size() - 2;
    const DType dtype = ctx.input(0).dtype;
    if (settings.result == Role::w) {
      ctx.add_output(spatial_shape({second[1], first[1] / groups}, window, dimensions, &WindowAxis::taps),
                     dtype);
    } else if (settings.result == Role::y) {
      add_channels_last_output(
          ctx, spatial_shape({first[0], second[0]}, window, dimensions, &WindowAxis::output), dtype);
    } else {
      add_channels_last_output(
          ctx, spatial_shape({first[0], second[1] * groups}, window, dimensions, &WindowAxis::input), dtype);
    }
  }

  void compute(ComputeContext& ctx) const override {
    const Array first = as_volume(ctx.input_array(0));
    const Array second = as_volume(ctx.input_array(1));
    const Array out = as_volume(ctx.output_array(0));
    switch (settings.result) {
      case Role::x: return kernels::conv_backward_data(settings.geometry, first, second, out);
      case Role::w: return kernels::conv_backward_filter(settings.geometry, first, second, out);
      case Role::y:
        return kernels::conv_forward(settings.geometry, first, second,
                                     ctx.input_count() > 2 ? &ctx.input_array(2) : nullptr, out);
    }
  }

  void grad(GradientContext& ctx) const override {
    const Tensor& g = ctx.output_grad(0);
    std::array<Tensor, 3> by_role{g, g, g};
    for (const Index i : {0, 1}) by_role[role_of(i)] = ctx.input(i);
    if (ctx.input_count() > 2 && ctx.needs_grad(2)) {
      ctx.set_input_grad(2, sum(g, Shape{0, 2, 3, 4}.sub(0, g.rank() - 1)));
    }
    for (const Index i : {1, 0}) {
      if (ctx.needs_grad(i)) ctx.set_input_grad(i, solve_for(role_of(i), settings.geometry, by_role));
    }
  }

  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    const Shape& row = ctx.output_row_shape(0);
    std::array<Tensor, 3> by_role;
    Tensor result;
    if (settings.result != Role::w && !ctx.is_batched(1)) {
      by_role[role_of(0)] = merge_batch(ctx.batched_input(0));
      by_role[Role::w] = ctx.input(1);
      result = split_batch(ctx, solve_for(settings.result, settings.geometry, by_role));
    } else if (ctx.batch_size() == 0) {
      result = detail::repeated_zero(Shape{0}.joined(row), ctx.input(0).dtype());
    } else {
      // Each row has its own weights, so the rows become groups.
      for (const Index i : {0, 1}) {
        const Tensor input = ctx.batched_input(i);
        by_role[role_of(i)] =
            role_of(i) == Role::w ? merge_batch(input) : flatten(swapaxes(input, 0, 1), 1, 2);
      }
      result = solve_for(settings.result,
                         {settings.geometry.window, settings.geometry.groups * ctx.batch_size()}, by_role);
      Shape split = row;
      split.insert(1, ctx.batch_size());
      result = settings.result == Role::w ? split_batch(ctx, result) : swapaxes(reshape(result, split), 0, 1);
    }
    if (ctx.input_count() > 2) result += along_channels(aligned_input(ctx, 2, 2), row.size() - 2);
    return {result};
  }

  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    if (settings.result == Role::w) return Cut{{0, 0}, {Cut::whole}};
    return Cut{Shape{0, Cut::whole, Cut::whole}.sub(0, ctx.input_count()), {0}};
  }

 private:
  Role role_of(Index input) const { return Role(input < settings.result ? input : input + 1); }
};

Tensor solve_for(Role result, const kernels::ConvGeometry& geometry, const std::array<Tensor, 3>& by_role) {
  return call(make_op<Conv>(ConvSettings{geometry, result}), by_role[result == Role::x ? 1 : 0],
              by_role[result == Role::w ? 1 : 2]);
}

/// A user's operands, checked and brought to one dtype and to the default layouts.
struct Operands {
  template <class Descriptor>
  Operands(std::string_view op, Index dimensions, const Tensor& input, const Tensor& weight,
           const Tensor& given_bias, const Descriptor& options) {
    const DType dtype = floating(common_dtype(op, input, weight, given_bias));
    x = as_dtype(channels_first(op, input, dimensions, options.data_layout), dtype);
    if (weight.rank() != input.rank())
      fail(op, "the weight has shape ", weight.shape(), "; it needs ", input.rank(),
           " axes, as the input has");
    w = as_dtype(
        options.weights_layout == WeightsLayout::dhwio ? moveaxis(moveaxis(weight, -1, 0), -1, 1) : weight,
        dtype);
    bias = as_dtype(given_bias, dtype);

    constexpr bool transposed = std::is_same_v<Descriptor, ConvTransposeDescriptor>;
    const Index groups = options.groups;
    if (groups < 1 || groups > std::max<Index>(w.shape()[0], 1) || w.shape()[0] % groups != 0) {
      fail(op, "groups is ", groups, "; it must be positive and divide the ", w.shape()[0],
           transposed ? " channels" : " filters", " of weight ", weight.shape());
    }
    const Index channels = transposed ? w.shape()[0] : w.shape()[1] * groups;
    const Index filters = transposed ? w.shape()[1] * groups : w.shape()[0];
    if (x.shape()[1] != channels) {
      fail(op, "input ", input.shape(), " has ", x.shape()[1], " channels, but weight ", weight.shape(),
           " in ", groups, " group(s) takes ", channels, "; check the layouts");
    }
    if (bias.defined() && bias.shape() != Shape{filters})
      fail(op, "the bias has shape ", bias.shape(), "; it must be (", filters, ')');

    const WindowSettings settings(op, dimensions, w.shape().sub(2, w.rank()), options.stride,
                                  options.dilation, options.padding, options.padding_style);
    if constexpr (transposed) {
      geometry = {settings.producing(x.shape(), options.output_padding), groups};
    } else {
      geometry = {settings.over(x.shape()), groups};
    }
  }

  Tensor x, w, bias;
  kernels::ConvGeometry geometry;
};

Tensor convolve(std::string_view op, Index dimensions, const Tensor& x, const Tensor& weight,
                const Tensor& bias, const Conv3dDescriptor& options) {
  const Operands in(op, dimensions, x, weight, bias, options);
  const OpHandle conv = make_op<Conv>(ConvSettings{in.geometry, Role::y});
  return in_layout(bias.defined() ? call(conv, in.x, in.w, in.bias) : call(conv, in.x, in.w),
                   options.data_layout);
}

Tensor convolve_transposed(std::string_view op, Index dimensions, const Tensor& x, const Tensor& weight,
                           const Tensor& bias, const ConvTransposeDescriptor& options) {
  const Operands in(op, dimensions, x, weight, bias, options);
  const Tensor result = solve_for(Role::x, in.geometry, {Tensor(), in.x, in.w});
  return in_layout(bias.defined() ? result + along_channels(in.bias, dimensions) : result,
                   options.data_layout);
}

}  // namespace
}  // namespace ops

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv1dDescriptor& options) {
  return ops::convolve("conv1d", 1, x, weight, bias, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv2dDescriptor& options) {
  return ops::convolve("conv2d", 2, x, weight, bias, options);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Conv3dDescriptor& options) {
  return ops::convolve("conv3d", 3, x, weight, bias, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeDescriptor& options) {
  return ops::convolve_transposed("conv_transpose1d", 1, x, weight, bias, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeDescriptor& options) {
  return ops::convolve_transposed("conv_transpose2d", 2, x, weight, bias, options);
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeDescriptor& options) {
  return ops::convolve_transposed("conv_transpose3d", 3, x, weight, bias, options);
}

}  // namespace xg
