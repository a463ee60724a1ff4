// Products, convolutions, pools, and the fused layers that ONNX has too. The others are composed.
#include <algorithm>
#include <cmath>

#include "io/onnx/export/writer.hpp"
#include "kernels/cpu/nn/norm.hpp"
#include "kernels/cpu/nn/pool.hpp"
#include "kernels/cpu/nn/recurrent.hpp"
#include "ops/matmul.hpp"
#include "ops/nn/conv.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/index.hpp"
#include "xgrad/matmul.hpp"

namespace xg::io::onnx {
namespace {

using kernels::Pooling;
using kernels::WindowAxis;
using ops::settings_of;
using X = const std::vector<Tensor>&;

Names multiplied(const Site& call, const ops::MatMul& product) {
  if (call.in[0].dtype() == DType::u8) return call.on_int32();
  const Array wide(nullptr, DType::f32, {1, 2});
  const bool turns_a = product.left(wide).shape != wide.shape;
  const bool turns_b = product.right(wide).shape != wide.shape;
  if (call.out[0].rank() == 2 && is_differentiable(call.out[0].dtype))
    return {call.writer.add("Gemm", call.input_names(),
                            {{"transA", Index{turns_a}}, {"transB", Index{turns_b}}})};
  if (!turns_a && !turns_b) return {call.writer.add("MatMul", call.input_names())};
  return call.compose([&](X in) {
    return std::vector{
        matmul(turns_a ? swapaxes(in[0], -1, -2) : in[0], turns_b ? swapaxes(in[1], -1, -2) : in[1])};
  });
}

/// The axes of a window that a call uses.
struct UsedAxes {
  UsedAxes(const Site& call, const kernels::Window& window)
      : axes(std::span(window).last(call.in[0].rank() - 2)) {}

  template <class Of>
  Integers each(const Of& of) const {
    Integers values;
    for (const WindowAxis& axis : axes) values.push_back(std::invoke(of, axis));
    return values;
  }
  Attributes attributes() const {
    Integers pads = each(&WindowAxis::pad_before);
    for (const WindowAxis& axis : axes) pads.push_back(axis.pad_after);
    Attributes all{
        {"kernel_shape", each(&WindowAxis::taps)}, {"strides", each(&WindowAxis::stride)}, {"pads", pads}};
    if (std::ranges::max(each(&WindowAxis::dilation)) > 1) all["dilations"] = each(&WindowAxis::dilation);
    return all;
  }

  std::span<const WindowAxis> axes;
};

/// The cells of the padded input after the last window. It is negative if that hangs over the end.
Index left_over(const WindowAxis& axis) {
  return axis.input + axis.pad_before + axis.pad_after - ((axis.output - 1) * axis.stride) -
         ((axis.taps - 1) * axis.dilation) - 1;
}

Names convolved(const Site& call, const ops::ConvSettings& conv) {
  if (conv.result == ops::ConvSettings::w) return {};
  const UsedAxes window(call, conv.geometry.window);
  Attributes attributes = window.attributes();
  attributes["group"] = conv.geometry.groups;
  if (conv.result == ops::ConvSettings::y) return {call.writer.add("Conv", call.input_names(), attributes)};
  attributes["output_padding"] = window.each(left_over);
  return {call.writer.add("ConvTranspose", call.input_names(), attributes)};
}

/// A matrix for each axis averages its windows, which need not be of one length.
Names adapted(const Site& call) {
  return call.compose([&](X in) {
    Tensor x = in[0];
    for (Index axis = 2; axis < x.rank(); ++axis) {
      const Index from = x.size(axis);
      const Index to = call.out[0].shape[axis];
      const Tensor cells = expand_dims(arange(from), 1);
      const Tensor covers =
          cast(((cells + 1) * to > arange(to) * from) * (cells * to < (arange(to) + 1) * from), x.dtype());
      x = moveaxis(matmul(moveaxis(x, axis, -1), covers / sum(covers, 0)), -1, axis);
    }
    return std::vector{x};
  });
}

/// Picks the cells itself, for a factor whose rounding to float32 would make Resize pick others.
Names gathered_nearest(const Site& call, const kernels::Pool& pool) {
  return call.compose([&](X in) {
    Tensor x = in[0];
    for (Index axis = 2; axis < x.rank(); ++axis) {
      const Tensor cells = arange(0, call.out[0].shape[axis], 1, DType::f64);
      const Tensor places = (cells + (pool.kind == Pooling::nearest ? 0 : 0.5)) / pool.scale_factor;
      x = take(x, cast(minimum(floor(places * kernels::past_rounding), x.size(axis) - 1), DType::i64), axis);
    }
    return std::vector{x};
  });
}

Names resized(const Site& call, const kernels::Pool& pool) {
  if (pool.kind < Pooling::linear && static_cast<float>(pool.scale_factor) != pool.scale_factor)
    return gathered_nearest(call, pool);
  Writer& w = call.writer;
  const bool has_corners = pool.kind == Pooling::linear_between_corners;
  Attributes attributes{{"mode", pool.kind >= Pooling::linear ? "linear" : "nearest"},
                        {"coordinate_transformation_mode", has_corners                     ? "align_corners"
                                                           : pool.kind == Pooling::nearest ? "asymmetric"
                                                                                           : "half_pixel"},
                        {"nearest_mode", pool.kind == Pooling::nearest ? "floor" : "round_prefer_ceil"}};
  const Term& x = call.in[0];
  if (pool.scale_factor == 0 || has_corners)
    return {w.add("Resize", {x.name, "", "", w.integers(call.out[0].shape)}, attributes)};
  // The nearest float32 may be too small to give the last cell.
  auto factor = static_cast<float>(pool.scale_factor);
  if (factor < pool.scale_factor) factor = std::nextafter(factor, 2 * factor);
  std::vector<float> scales(x.rank(), factor);
  for (Index axis = 0; axis < x.rank(); ++axis) {
    if (axis < 2 || (pool.kind == Pooling::linear && call.out[0].shape[axis] == x.shape()[axis]))
      scales[axis] = 1;
  }
  return {w.add("Resize", {x.name, "", w.constant(adopt(std::move(scales), {x.rank()}))}, attributes)};
}

Names pooled(const Site& call, const kernels::Pool& pool) {
  if (pool.transposed || call.in.size() > 1) return {};
  if (pool.kind == Pooling::adaptive_average) return adapted(call);
  if (pool.kind >= Pooling::nearest) return resized(call, pool);
  const UsedAxes window(call, pool.window);
  Attributes attributes = window.attributes();
  attributes["ceil_mode"] = Index{std::ranges::min(window.each(left_over)) < 0};
  if (pool.kind == Pooling::maximum) return {call.writer.add("MaxPool", call.input_names(), attributes)};
  if (attributes.contains("dilations")) return {};  // They came in opset 19.
  attributes["count_include_pad"] = Index{pool.kind == Pooling::average_with_padding};
  return {call.writer.add("AveragePool", call.input_names(), attributes)};
}

/// Takes x, two weights, two biases and the state. Gives the last state, and every step's `h`.
Names recurred(const Site& call, bool is_lstm) {
  Writer& w = call.writer;
  const Index hidden = call.in[2].shape()[1];
  const auto in_onnx_order = [&](const Tensor& gates) {
    std::vector<Tensor> parts;
    for (const Index i : is_lstm ? Shape{0, 3, 1, 2} : Shape{1, 0, 2})
      parts.push_back(slice(gates, 0, i * hidden, (i + 1) * hidden));
    return expand_dims(concatenate(parts), 0);
  };
  Names inputs = call.compose([&](X in) {
    std::vector operands{in[0], in_onnx_order(in[1]), in_onnx_order(in[2]),
                         concatenate({in_onnx_order(in[3]), in_onnx_order(in[4])}, 1)};
    for (const Tensor& state : std::span(in).subspan(5)) operands.push_back(expand_dims(state, 0));
    return operands;
  });
  inputs.insert(inputs.begin() + 4, "");  // Every sequence has the full length.
  Attributes attributes{{"hidden_size", hidden}};
  if (!is_lstm) attributes["linear_before_reset"] = Index{1};
  Names outputs = w.add(is_lstm ? "LSTM" : "GRU", inputs, attributes, is_lstm ? 3 : 2);
  for (Index i = 0; i < std::ssize(outputs); ++i)
    outputs[i] = w.add("Squeeze", {outputs[i], w.integers({i == 0 ? 1 : 0})});
  std::ranges::rotate(outputs, outputs.begin() + 1);
  return outputs;
}

/// Takes scores, labels and divisors. Gives the losses beneath each divisor, and their gradient.
Names cross_entropy(const Site& call, Index ignored) {
  return call.compose([&](X in) {
    const Tensor logarithms = log_softmax(in[0]);
    const Tensor labels = expand_dims(in[1], -1);
    const Tensor counts = labels != ignored;
    const Tensor losses = where(counts, -take_along_axis(logarithms, where(counts, labels, 0)), 0);
    const Tensor residuals = where(counts, exp(logarithms) - (labels == arange(in[0].size(-1))), 0);
    Shape beneath;
    for (Index axis = in[2].rank(); axis < in[0].rank(); ++axis) beneath.push_back(axis);
    return std::vector{sum(losses, beneath) / in[2],
                       residuals / reshape(in[2], in[2].shape().joined(Shape::filled(beneath.size(), 1)))};
  });
}

}  // namespace

Names translate_layer(const Site& call) {
  const Op& op = *call.op;
  if (const auto* product = dynamic_cast<const ops::MatMul*>(&op)) return multiplied(call, *product);
  if (const auto* conv = settings_of<ops::ConvSettings>(op)) return convolved(call, *conv);
  if (const auto* pool = settings_of<kernels::Pool>(op)) return pooled(call, *pool);
  if (const auto* layer = settings_of<kernels::RecurrentKernel>(op))
    return recurred(call, layer->cell == kernels::Cell::lstm);
  if (const auto* ignored = settings_of<Index>(op); ignored != nullptr && call.is("cross_entropy"))
    return cross_entropy(call, *ignored);
  // ONNX's own computes in float32, and takes one weight for all rows.
  const auto* norm = settings_of<kernels::RowNorm>(op);
  if (norm != nullptr && norm->centred && call.in[0].dtype() == DType::f32 && call.in[1].rank() == 1)
    return {call.writer.add("LayerNormalization", call.input_names(), {{"epsilon", norm->eps}})};
  return {};
}

}  // namespace xg::io::onnx
