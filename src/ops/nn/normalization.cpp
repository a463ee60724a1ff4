#include "xgrad/normalization.hpp"

#include <algorithm>
#include <limits>

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/nn/norm.hpp"
#include "kernels/dispatch.hpp"
#include "ops/nn/fused.hpp"
#include "ops/nn/geometry.hpp"
#include "ops/settings.hpp"

namespace xg {

using namespace ops;

namespace {

struct Moments {
  Moments(const Tensor& x, const Axes& axes, bool centred)
      : centre(centred ? mean(x, axes, {.keepdims = true}) : Tensor()),
        deviation(centred ? x - centre : x),
        variance(mean(square(deviation), axes, {.keepdims = true})) {}
  Tensor standardized(double eps) const { return deviation / sqrt(variance + eps); }

  Tensor centre, deviation, variance;
};

/// Every norm takes x, a weight and a bias, and gives y and the statistics of x.
template <class Kernel>
struct Norm : LayerDefaults {
  Kernel kernel;
  Kernel settings() const { return kernel; }

  static Index outputs() { return 2; }
  static std::optional<Cut> cut_if(bool possible) {
    return possible ? std::optional(Cut{{0, Cut::whole, Cut::whole}, {0, 0}}) : std::nullopt;
  }
  void forward(ComputeContext& ctx) const {
    kernel.forward(ctx.input_array(0), ctx.input_array(1), ctx.input_array(2), ctx.output_array(0),
                   ctx.output_array(1));
  }
  void backward(const BackwardCall& call) const {
    kernel.backward(*call.result_grad(0), call.input(0), call.input(1), call.saved(0),
                    {call.input_grad(0), call.input_grad(1), call.input_grad(2)});
  }
};

/// Over the last axis.
struct RowNorm : Norm<kernels::RowNorm> {
  std::string_view name() const { return kernel.centred ? "layer_norm" : "rms_norm"; }
  std::string_view backward_name() const {
    return kernel.centred ? "layer_norm_backward" : "rms_norm_backward";
  }
  static void infer(InferContext& ctx) {
    const Array& x = ctx.input(0);
    ctx.add_output(x.shape, x.dtype);
    ctx.add_output(x.shape.sub(0, x.rank() - 1).joined({2}), x.dtype);
  }
  static std::optional<Cut> cut(const ComputeContext& ctx) { return cut_if(ctx.input_array(0).rank() > 1); }
  TensorList compose(const TensorList& in) const {
    const auto along_rows = [&](const Tensor& parameter) {
      Shape shape = parameter.shape();
      while (shape.size() < in[0].rank()) shape.insert(shape.size() - 1, 1);
      return reshape(parameter, shape);
    };
    return {(Moments(in[0], -1, kernel.centred).standardized(kernel.eps) * along_rows(in[1])) +
            along_rows(in[2])};
  }
  TensorList compose_saved(const TensorList& in) const {
    const Moments moments(in[0], -1, kernel.centred);
    const Tensor centre =
        kernel.centred ? moments.centre : detail::repeated_zero(moments.variance.shape(), in[0].dtype());
    return {concatenate({centre, rsqrt(moments.variance + kernel.eps)}, -1)};
  }
};

/// Of x (batch, channels, cells).
struct ChannelNorm : Norm<kernels::ChannelNorm> {
  std::string_view name() const { return kernel.across_batch ? "batch_norm" : "group_norm"; }
  std::string_view backward_name() const {
    return kernel.across_batch ? "batch_norm_backward" : "group_norm_backward";
  }
  static Strides gradient_strides(Index i, const Array& input) {
    return i == 0 ? kernels::ChannelNorm::strides_for(input) : Strides{1};
  }
  void infer(InferContext& ctx) const {
    const Array& x = ctx.input(0);
    ctx.add_output(x.shape, x.dtype, kernels::ChannelNorm::strides_for(x));
    ctx.add_output({kernel.across_batch ? 1 : x.shape[0], kernel.groups, 2}, x.dtype);
  }
  std::optional<Cut> cut(const ComputeContext& /*ctx*/) const { return cut_if(!kernel.across_batch); }
  Moments moments_of(const Tensor& x) const {
    const Shape grouped =
        x.shape()
            .sub(0, x.rank() - 2)
            .joined({kernel.groups, x.size(-2) / std::max<Index>(kernel.groups, 1), x.size(-1)});
    const Axes axes = kernel.across_batch ? Axes{-4, -2, -1} : Axes{-2, -1};
    return {reshape(x, grouped), axes, true};
  }
  TensorList compose_saved(const TensorList& in) const {
    const Moments moments = moments_of(in[0]);
    return {flatten(concatenate({moments.centre, moments.variance}, -1), -2)};
  }
  TensorList compose(const TensorList& in) const {
    const Tensor y = reshape(moments_of(in[0]).standardized(kernel.eps), in[0].shape());
    const auto along_channels = [](const Tensor& parameter) {
      return expand_dims(expand_dims(parameter, -1), -3);
    };
    return {(y * along_channels(in[1])) + along_channels(in[2])};
  }
};

/// Writes a running mean and variance, and reads a batch's statistics.
class UpdateRunning : public OpWith<RunningSettings, constant_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "batch_norm_update"; }
  void infer(InferContext& /*ctx*/) const override {}
  void compute(ComputeContext& ctx) const override {
    const kernels::Packed batch(ctx.input_array(2));
    kernels::with_float(ctx.input_array(2).dtype, [&]<class T> {
      for (const Index which : {0, 1}) {
        const Array& running = ctx.input_mut_array(which);
        const double share = settings.momentum * (which == 0 ? 1 : settings.correction);
        for (Index c = 0; c < running.size; ++c) {
          T& value = running.as<T>()[c];
          value =
              static_cast<T>(((1 - settings.momentum) * value) + (share * batch.as<T>()[(2 * c) + which]));
        }
      }
    });
  }
};

double checked_eps(std::string_view op, double eps) {
  if (!(eps >= 0)) fail(op, "eps is ", eps, "; it must not be negative");
  return eps;
}

/// A user's operands, in one dtype.
struct Operands {
  Operands(std::string_view op, const Tensor& input, const Shape& shape, const Tensor& given_weight,
           const Tensor& given_bias)
      : x(as_dtype(input, floating(common_dtype(op, input, given_weight, given_bias)))),
        weight(operand_or(op, "the weight", given_weight, shape, x.dtype(), 1)),
        bias(operand_or(op, "the bias", given_bias, shape, x.dtype(), 0)) {}
  Tensor x, weight, bias;
};

Tensor normalize_rows(std::string_view op, const Tensor& x, const Shape& shape, const Tensor& weight,
                      const Tensor& bias, std::optional<double> eps, bool centred) {
  const Index leading = x.rank() - shape.size();
  if (shape.empty() || leading < 0 || x.shape().sub(leading, x.rank()) != shape)
    fail(op, "the input has shape ", x.shape(), "; the shape to normalise, ", shape,
         ", must be its last axes");
  const Operands in(op, x, shape, weight, bias);
  const double usual_eps = kernels::with_float(
      in.x.dtype(), []<class T>() -> double { return std::numeric_limits<T>::epsilon(); });
  const auto rows = [&](const Tensor& operand) {
    return shape.size() == 1 ? operand : flatten(operand, -shape.size());
  };
  const RowNorm layer{{{}, {checked_eps(op, eps.value_or(usual_eps)), centred}}};
  return as_shape(call_for<2>(make_op<Fused<RowNorm>>(layer), rows(in.x), rows(in.weight), rows(in.bias))[0],
                  x.shape());
}

Operands by_channel(std::string_view op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                    DataLayout layout) {
  if (x.rank() < 2) fail(op, "the input has shape ", x.shape(), "; it needs a batch axis and a channel axis");
  const Tensor input = channels_first(op, x, x.rank() - 2, layout);
  return {op, input, {input.size(1)}, weight, bias};
}

/// The number of cells in one channel of one sample.
Index cells_of(const Tensor& x) { return x.shape().sub(2, x.rank()).product(); }

/// Gives y and the statistics.
std::array<Tensor, 2> normalize_channels(const Operands& in, const kernels::ChannelNorm& kernel,
                                         DataLayout layout) {
  const Tensor x = as_shape(in.x, {in.x.size(0), in.x.size(1), cells_of(in.x)});
  const auto [y, statistics] =
      call_for<2>(make_op<Fused<ChannelNorm>>(ChannelNorm{{{}, kernel}}), x, in.weight, in.bias);
  return {in_layout(as_shape(y, in.x.shape()), layout), statistics};
}

std::array<Tensor, 2> normalize_batch(const Operands& in, const BatchNormOptions& options) {
  if (in.x.size(0) * cells_of(in.x) == 1) {
    fail("batch_norm", "input ", in.x.shape(),
         " has one value per channel, which has no variance; use a larger batch, or evaluation mode");
  }
  return normalize_channels(in, {checked_eps("batch_norm", options.eps), in.x.size(1), true},
                            options.data_layout);
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Shape& shape, const Tensor& weight, const Tensor& bias,
                  const LayerNormOptions& options) {
  return normalize_rows("layer_norm", x, shape, weight, bias, options.eps, true);
}

Tensor rms_norm(const Tensor& x, const Shape& shape, const Tensor& weight, const RmsNormOptions& options) {
  return normalize_rows("rms_norm", x, shape, weight, {}, options.eps, false);
}

Tensor group_norm(const Tensor& x, Index groups, const Tensor& weight, const Tensor& bias,
                  const GroupNormOptions& options) {
  constexpr std::string_view op = "group_norm";
  const Operands in = by_channel(op, x, weight, bias, options.data_layout);
  if (groups < 1 || in.x.size(1) % groups != 0)
    fail(op, "groups is ", groups, "; it must be positive and divide the ", in.x.size(1), " channels");
  return normalize_channels(in, {checked_eps(op, options.eps), groups, false}, options.data_layout)[0];
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const InstanceNormOptions& options) {
  constexpr std::string_view op = "instance_norm";
  const Operands in = by_channel(op, x, weight, bias, options.data_layout);
  if (cells_of(in.x) == 1)
    fail(op, "input ", x.shape(), " has one value per channel, which has no variance; it needs spatial axes");
  return normalize_channels(in, {checked_eps(op, options.eps), in.x.size(1), false}, options.data_layout)[0];
}

Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const BatchNormOptions& options) {
  return normalize_batch(by_channel("batch_norm", x, weight, bias, options.data_layout), options)[0];
}

Tensor batch_norm(const Tensor& x, const Variable& running_mean, const Variable& running_var,
                  const Tensor& weight, const Tensor& bias, Mode mode, const BatchNormOptions& options) {
  constexpr std::string_view op = "batch_norm";
  const Operands in = by_channel(op, x, weight, bias, options.data_layout);
  const Shape& channels = in.weight.shape();
  if (running_mean.shape() != channels || running_var.shape() != channels) {
    fail(op, "the running mean and variance have shapes ", running_mean.shape(), " and ", running_var.shape(),
         "; both must be ", channels);
  }
  if (running_mean.dtype() != running_var.dtype() || !is_differentiable(running_mean.dtype())) {
    fail(op, "the running mean and variance are ", running_mean.dtype(), " and ", running_var.dtype(),
         "; both must be float32, or both float64");
  }
  if (!(options.momentum >= 0 && options.momentum <= 1))
    fail(op, "the momentum is ", options.momentum, "; it must be from 0 to 1");

  if (mode == Mode::eval) {
    const auto known = [&](const Variable& running) {
      return as_dtype(stop_gradient(running), in.x.dtype());
    };
    const Shape aligned = channels.joined(Shape::filled(x.rank() - 2, 1));
    const Tensor scale = in.weight / sqrt(known(running_var) + checked_eps(op, options.eps));
    const Tensor shift = in.bias - (known(running_mean) * scale);
    return in_layout((in.x * reshape(scale, aligned)) + reshape(shift, aligned), options.data_layout);
  }
  const auto [y, statistics] = normalize_batch(in, options);
  if (const auto count = static_cast<double>(in.x.size(0) * cells_of(in.x)); count > 0) {
    detail::call_writing(make_op<UpdateRunning>(RunningSettings{options.momentum, count / (count - 1)}),
                         {detail::write(running_mean), detail::write(running_var),
                          detail::read(as_dtype(statistics, running_mean.dtype()))});
  }
  return y;
}

}  // namespace xg
