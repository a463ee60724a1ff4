#include <limits>

#include "io/onnx/import/rule.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/random.hpp"

namespace xg::io::onnx {
namespace {

using ops::as_dtype;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The second operand. Before opset 7 it lined up with the first at an axis, rather than at the end.
Tensor second(const Call& in) {
  if (!in.has("axis")) return in[1];
  return reshape(
      in[1], in[1].shape().joined(Shape::filled(in[0].rank() - in.axis(in[0].rank(), 0) - in[1].rank(), 1)));
}

/// Integers round towards zero.
Tensor quotient(const Call& in) {
  const Tensor& a = in[0];
  const Tensor b = second(in);
  if (is_differentiable(a.dtype())) return a / b;
  return floor_divide(a, b) + logical_and(remainder(a, b), (a < 0) != (b < 0));
}

Tensor modulus(const Call& in) {
  if (!in.flag("fmod")) return remainder(in[0], in[1]);
  const Tensor size = remainder(abs(in[0]), abs(in[1]));
  return where(in[0] < 0, -size, size);
}

Tensor power(const Call& in) {
  const DType dtype = in[0].dtype();
  if (!is_differentiable(dtype)) {
    return as_dtype(pow(in[0], is_differentiable(in[1].dtype()) ? as_dtype(in[1], DType::f64) : in[1]),
                    dtype);
  }
  // A known exponent can have a faster formula.
  if (in.value(1).fixed && in[1].rank() == 0) return pow(in[0], in[1].item<double>());
  return pow(in[0], as_dtype(second(in), dtype));
}

Tensor shifted(const Call& in) {
  const Tensor bits = as_dtype(in[1], DType::i64);
  if (in.word("direction", {"LEFT", "RIGHT"}) == "LEFT") return as_dtype(in[0] * pow(2, bits), in[0].dtype());
  return as_dtype(where(bits > 62, 0, floor_divide(in[0], pow(2, minimum(bits, 62)))), in[0].dtype());
}

Tensor fold(const Call& in, Tensor (*combine)(const Operand&, const Operand&)) {
  Tensor result = in[0];
  for (Index i = 1; i < in.size(); ++i) result = combine(result, in[i]);
  return result;
}

Tensor clipped(const Call& in) {
  if (in.opset < 11) return clip(in[0], in.real("min", -infinity), in.real("max", infinity));
  if (!in.has(1) && !in.has(2)) return in[0];
  // A bound that is left out is one that never binds.
  return clip(in[0], in.has(1) ? in[1] : stop_gradient(in[0]),
              in.has(2) ? in[2] : stop_gradient(maximum(in[0], in[1])));
}

Tensor sloped(const Call& in) {
  // Before opset 7 the slopes were by channel.
  const bool by_channel = in.opset < 7 && in[1].rank() == 1 && in[1].size() > 1;
  return where(in[0] > 0, in[0], in[0] * (by_channel ? along(1, in[0].rank(), in[1]) : in[1]));
}

Tensor infinite(const Call& in) {
  const Tensor is_detected =
      where(in[0] > 0, in.flag("detect_positive", true), in.flag("detect_negative", true));
  return logical_and(isinf(in[0]), is_detected);
}

Tensor shrunk(const Call& in) {
  const Tensor moved = in[0] - (sign(in[0]) * in.real("bias", 0));
  return as_dtype(where(abs(in[0]) > in.real("lambd", 0.5), moved, 0), in[0].dtype());
}

Values converted(const Call& in, DType type) {
  if (type == DType::bf16 && in.value(0).type != type && in.opset < 19)
    in.fail(
        "xgrad does not support a cast to bfloat16 before opset 19, which some runtimes round and some cut");
  return {{in[0], type}};
}

void refuse_seed(const Call& in) {
  if (in.has("seed"))
    in.fail("xgrad does not support its seed, since no two runtimes draw alike; use xg::seed");
}

Values dropped(const Call& in) {
  const bool trains = in.opset < 7 ? !in.flag("is_test") : in.has(2) && in[2].item<bool>();
  const double rate = !trains ? 0 : in.has(1) ? in[1].item<double>() : in.real("ratio", 0.5);
  if (rate != 0) refuse_seed(in);
  if (!in.wants(1)) return {rate == 0 ? in[0] : dropout(in[0], rate)};
  const Tensor factors = dropout(ones_like(in[0]), rate);
  return {in[0] * factors, as_dtype(factors != 0, in.opset < 10 ? in[0].dtype() : DType::boolean)};
}

Values drawn(const Call& in) {
  refuse_seed(in);
  const DType type = in.dtype("dtype", in.has(0) ? *in.value(0).type : DType::f32);
  const Shape shape = in.has(0) ? in[0].shape() : Shape(in.attribute<Integers>("shape"));
  return {{normal(in.real("mean", 0), in.real("scale", 1), shape, widened(type)), type}};
}

/// A scale or a zero point: one for the whole tensor, or one for each position along an axis.
Tensor per_slice(const Call& in, Index i) {
  if (in.integer("block_size", 0) != 0) in.fail("xgrad does not support its block_size");
  if (!in.has(i)) return zeros({}, DType::u8);
  return in[i].size() == 1 ? reshape(in[i], {}) : along(in.axis(in[0].rank(), 1), in[0].rank(), in[i]);
}

Values quantized(const Call& in) {
  const DType type = in.has(2) ? *in.value(2).type : in.dtype("output_dtype", DType::u8);
  return {{cast(round(in[0] / per_slice(in, 1)) + per_slice(in, 2), type), type}};  // The cast saturates.
}

Values quantized_to_range(const Call& in) {
  const Tensor low = minimum(min(in[0]), 0);
  const Tensor span = maximum(max(in[0]), 0) - low;
  const Tensor scale = where(span == 0, 1, span / 255);
  const Tensor zero = cast(round(-low / scale), DType::u8);
  return {cast(round(in[0] / scale) + zero, DType::u8), scale, zero};
}

}  // namespace

Rules pointwise_rules() {
  constexpr std::string_view old = "axis broadcast";
  static const Rule rules[]{
      {"Add", "xx", old, +[](const Call& in) { return in[0] + second(in); }},
      {"Sub", "xx", old, +[](const Call& in) { return in[0] - second(in); }},
      {"Mul", "xx", old, +[](const Call& in) { return in[0] * second(in); }},
      {"Div", "xx", old, quotient},
      {"Mod", "xx", "fmod", modulus},
      {"Pow", "xx", old, power},
      {"BitShift", "xx", "direction", shifted},
      {"Equal", "xx", old, +[](const Call& in) { return in[0] == second(in); }},
      {"Less", "xx", old, +[](const Call& in) { return in[0] < second(in); }},
      {"Greater", "xx", old, +[](const Call& in) { return in[0] > second(in); }},
      {"LessOrEqual", "xx", "", +[](const Call& in) { return in[0] <= in[1]; }},
      {"GreaterOrEqual", "xx", "", +[](const Call& in) { return in[0] >= in[1]; }},
      {"And", "xx", old, +[](const Call& in) { return logical_and(in[0], second(in)); }},
      {"Or", "xx", old, +[](const Call& in) { return logical_or(in[0], second(in)); }},
      {"Xor", "xx", old, +[](const Call& in) { return logical_xor(in[0], second(in)); }},
      {"Not", "x", "", logical_not},
      {"Where", "xxx", "", +[](const Call& in) { return where(in[0], in[1], in[2]); }},
      {"Sum", "x*", "", +[](const Call& in) { return fold(in, operator+); }},
      {"Mean", "x*", "", +[](const Call& in) { return fold(in, operator+) / in.size(); }},
      {"Max", "x*", "", +[](const Call& in) { return fold(in, maximum); }},
      {"Min", "x*", "", +[](const Call& in) { return fold(in, minimum); }},
      {"Clip", "x|kk", "min max", clipped},

      {"Abs", "x", "", abs},
      {"Neg", "x", "", neg},
      {"Sign", "x", "", sign},
      {"Floor", "x", "", floor},
      {"Ceil", "x", "", ceil},
      {"Round", "x", "", round},
      {"Reciprocal", "x", "", reciprocal},
      {"Sqrt", "x", "", sqrt},
      {"Exp", "x", "", exp},
      {"Log", "x", "", log},
      {"Sin", "x", "", sin},
      {"Cos", "x", "", cos},
      {"Tan", "x", "", tan},
      {"Asin", "x", "", asin},
      {"Acos", "x", "", acos},
      {"Atan", "x", "", atan},
      {"Sinh", "x", "", sinh},
      {"Cosh", "x", "", cosh},
      {"Tanh", "x", "", tanh},
      {"Asinh", "x", "", asinh},
      {"Acosh", "x", "", acosh},
      {"Atanh", "x", "", atanh},
      {"Erf", "x", "", +[](const Tensor& x) { return as_dtype(erf(x), x.dtype()); }},
      {"IsNaN", "x", "", isnan},
      {"IsInf", "x", "detect_negative detect_positive", infinite},

      {"Relu", "x", "", relu},
      {"Sigmoid", "x", "", sigmoid},
      {"HardSwish", "x", "", hardswish},
      {"Softplus", "x", "", +[](const Tensor& x) { return softplus(x); }},
      {"Softsign", "x", "", +[](const Tensor& x) { return x / (1 + abs(x)); }},
      {"Mish", "x", "", +[](const Tensor& x) { return x * tanh(softplus(x)); }},
      {"Swish", "x", "alpha", +[](const Call& in) { return in[0] * sigmoid(in.real("alpha", 1) * in[0]); }},
      {"LeakyRelu", "x", "alpha",
       +[](const Call& in) { return leaky_relu(in[0], {in.real("alpha", 0.01)}); }},
      {"PRelu", "xx", "", sloped},
      {"ThresholdedRelu", "x", "alpha",
       +[](const Call& in) { return where(in[0] > in.real("alpha", 1), in[0], 0); }},
      {"Elu", "x", "alpha", +[](const Call& in) { return elu(in[0], {in.real("alpha", 1)}); }},
      {"Celu", "x", "alpha",
       +[](const Call& in) {
         return where(in[0] > 0, in[0], in.real("alpha", 1) * expm1(in[0] / in.real("alpha", 1)));
       }},
      {"Selu", "x", "alpha gamma",
       +[](const Call& in) {
         return in.real("gamma", 1.0507009873554805) * elu(in[0], {in.real("alpha", 1.6732632423543772)});
       }},
      {"HardSigmoid", "x", "alpha beta",
       +[](const Call& in) { return clip((in.real("alpha", 0.2) * in[0]) + in.real("beta", 0.5), 0, 1); }},
      {"Gelu", "x", "approximate",
       +[](const Call& in) {
         return gelu(in[0],
                     {in.word("approximate", {"none", "tanh"}) == "tanh" ? GeluForm::tanh : GeluForm::erf});
       }},
      {"Shrink", "x", "bias lambd", shrunk},

      {"Dropout", "x|hh", "is_test ratio seed", dropped, false},
      {"RandomNormal", "", "dtype mean scale seed shape", drawn, false},
      {"RandomNormalLike", "s", "dtype mean scale seed", drawn, false},

      // Their other attributes are for floats of eight bits.
      {"Cast", "x", "to saturate round_mode",
       +[](const Call& in) { return converted(in, dtype_with_code(in.integer("to")).value()); }},
      {"CastLike", "xs", "saturate round_mode",
       +[](const Call& in) { return converted(in, in.value(1).type.value()); }},
      {"QuantizeLinear", "xk|k", "axis block_size output_dtype saturate", quantized},
      {"DequantizeLinear", "xk|k", "axis block_size",
       +[](const Call& in) { return (as_dtype(in[0], DType::i32) - per_slice(in, 2)) * per_slice(in, 1); }},
      {"DynamicQuantizeLinear", "x", "", quantized_to_range},
  };
  return rules;
}

}  // namespace xg::io::onnx
