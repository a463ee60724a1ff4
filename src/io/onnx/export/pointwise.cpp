#include <numbers>

#include "io/onnx/export/writer.hpp"
#include "ops/pointwise_op.hpp"
#include "xgrad/activations.hpp"

namespace xg::io::onnx {
namespace {

using namespace kernels::formulas;
using ops::chain;
using std::numbers::pi;
using X = const std::vector<Tensor>&;

const auto& twins = *new std::map<std::string_view, std::string_view>{
    {"abs", "Abs"},
    {"acos", "Acos"},
    {"acosh", "Acosh"},
    {"add", "Add"},
    {"asin", "Asin"},
    {"asinh", "Asinh"},
    {"atan", "Atan"},
    {"atanh", "Atanh"},
    {"ceil", "Ceil"},
    {"cos", "Cos"},
    {"cosh", "Cosh"},
    {"divide", "Div"},
    {"equal", "Equal"},
    {"erf", "Erf"},
    {"exp", "Exp"},
    {"floor", "Floor"},
    {"hardswish", "HardSwish"},
    {"less", "Less"},
    {"less_equal", "LessOrEqual"},
    {"log", "Log"},
    {"maximum", "Max"},
    {"minimum", "Min"},
    {"multiply", "Mul"},
    {"negative", "Neg"},
    {"pow", "Pow"},
    {"round", "Round"},
    {"sigmoid", "Sigmoid"},
    {"sign", "Sign"},
    {"sin", "Sin"},
    {"sinh", "Sinh"},
    {"sqrt", "Sqrt"},
    {"subtract", "Sub"},
    {"tan", "Tan"},
    {"tanh", "Tanh"},
    {"where", "Where"},
};

// Near zero, these two divide out the error of rounding `u`.
Tensor exact_expm1(X x) {
  const Tensor u = exp(x[0]);
  return where(u == 1, x[0], where(abs(x[0]) < 1, (u - 1) * x[0] / log(u), u - 1));
}

Tensor exact_log1p(X x) {
  const Tensor u = 1 + x[0];
  return where(u == 1, x[0], where(x[0] < 1, log(u) * x[0] / (u - 1), log(u)));
}

Tensor angle(X x) {
  const Tensor within_half = where(x[0] == 0, 0, atan(x[0] / x[1]));
  return where(x[1] < 0, where(x[0] < 0, within_half - pi, within_half + pi), within_half);
}

Tensor hypotenuse(X x) {
  const Tensor larger = maximum(abs(x[0]), abs(x[1]));
  const Tensor smaller = minimum(abs(x[0]), abs(x[1]));
  return larger * sqrt(1 + square(where(larger == smaller, 1, smaller / larger)));
}

Tensor logistic_slope(const Tensor& x) { return sigmoid(x) * sigmoid(-x); }
Tensor gelu_argument(const Tensor& x) { return x * (gelu_linear + (gelu_cubic * square(x))); }
Tensor twice_normal_share(const Tensor& x) { return erf(x / std::numbers::sqrt2) + 1; }

/// A `_backward` formula takes the arriving gradient first.
const auto& compositions = *new std::map<std::string_view, Tensor (*)(X)>{
    {"abs_backward", [](X x) { return x[0] * sign(x[1]); }},
    {"atan2", angle},
    {"chain", [](X x) { return where(x[0] == 0, 0, x[0] * x[1]); }},
    {"chain_divide", [](X x) { return where(x[0] == 0, 0, x[0] / x[1]); }},
    {"clip", [](X x) { return minimum(maximum(x[0], x[1]), x[2]); }},
    {"cube", [](X x) { return x[0] * x[0] * x[0]; }},
    {"elu", [](X x) { return where(x[0] > 0, x[0], x[1] * expm1(x[0])); }},
    {"elu_backward", [](X x) { return where(x[1] > 0, x[0], x[0] * x[2] * exp(x[1])); }},
    {"erfc", [](X x) { return 1 - erf(x[0]); }},
    {"exp10", [](X x) { return pow(10, x[0]); }},
    {"exp2", [](X x) { return pow(2, x[0]); }},
    {"expm1", exact_expm1},
    {"floor_divide", [](X x) { return round((x[0] - remainder(x[0], x[1])) / x[1]); }},
    {"gelu", [](X x) { return x[0] * twice_normal_share(x[0]) * 0.5; }},
    {"gelu_backward",
     [](X x) {
       return x[0] * ((0.5 * twice_normal_share(x[1])) + (normal_peak * x[1] * exp(-0.5 * square(x[1]))));
     }},
    {"gelu_tanh", [](X x) { return x[0] * sigmoid(gelu_argument(x[0])); }},
    {"gelu_tanh_backward",
     [](X x) {
       const Tensor inner = gelu_argument(x[1]);
       return x[0] * (sigmoid(inner) +
                      chain(logistic_slope(inner), x[1] * (gelu_linear + (3 * gelu_cubic * square(x[1])))));
     }},
    {"hardsigmoid", [](X x) { return clip((x[0] / 6) + 0.5, 0, 1); }},
    {"hardsigmoid_backward", [](X x) { return where(abs(x[1]) < 3, x[0] / 6, 0); }},
    {"hardswish_backward",
     [](X x) { return where(x[1] <= -3, 0, where(x[1] >= 3, x[0], x[0] * ((x[1] / 3) + 0.5))); }},
    {"huber",
     [](X x) {
       const Tensor near = minimum(abs(x[0]), x[1]);
       return near * (abs(x[0]) - (0.5 * near));
     }},
    {"hypot", hypotenuse},
    {"leaky_relu", [](X x) { return where(x[0] > 0, x[0], x[1] * x[0]); }},
    {"leaky_relu_backward", [](X x) { return where(x[1] > 0, x[0], x[0] * x[2]); }},
    {"log10", [](X x) { return log(x[0]) / std::numbers::ln10; }},
    {"log1p", exact_log1p},
    {"log2", [](X x) { return log(x[0]) / std::numbers::ln2; }},
    {"logistic_loss", [](X x) { return chain(x[1], softplus(-x[0])) + chain(x[2], softplus(x[0])); }},
    {"logistic_loss_slope", [](X x) { return (x[2] * sigmoid(x[0])) - (x[1] * sigmoid(-x[0])); }},
    {"maximum_backward", [](X x) { return where(x[1] == x[2], 0.5 * x[0], where(x[1] < x[2], 0, x[0])); }},
    {"relu", [](X x) { return maximum(x[0], 0); }},
    {"relu_backward", [](X x) { return where(x[1] <= 0, 0, x[0]); }},
    {"rsqrt", [](X x) { return 1 / sqrt(x[0]); }},
    {"sigmoid_backward", [](X x) { return x[0] * logistic_slope(x[1]); }},
    {"silu", [](X x) { return x[0] * sigmoid(x[0]); }},
    {"silu_backward", [](X x) { return x[0] * (sigmoid(x[1]) + (logistic_slope(x[1]) * x[1])); }},
    {"softplus",
     [](X x) { return where(x[1] * x[0] > 0, x[0], 0) + (log1p(exp(-abs(x[1] * x[0]))) / x[1]); }},
    {"softplus_backward", [](X x) { return x[0] * sigmoid(x[2] * x[1]); }},
    {"square", [](X x) { return x[0] * x[0]; }},
    {"tanh_backward", [](X x) { return x[0] * (1 - square(x[1])); }},
    {"tanh_curvature", [](X x) { return -2 * x[0] * x[1] * x[2]; }},
};

/// For floats, ONNX's remainder has the sign of the dividend.
Names float_remainder(const Site& call) {
  const Term truncated{call.writer.add("Mod", call.input_names(), {{"fmod", Index{1}}}), call.out[0]};
  const auto floored = [](X x) {
    return std::vector{where((x[0] != 0) * ((x[0] < 0) != (x[1] < 0)), x[0] + x[1], x[0])};
  };
  return call.writer.write(floored, {truncated, call.in[1]});
}

/// The twins that take only some operands. It is empty if there is none for these.
std::string special_twin(const Site& call) {
  Writer& w = call.writer;
  const Names in = call.input_names();
  const DType dtype = call.in.back().dtype();
  const auto is_number = [&](std::size_t i) {
    return call.in[i].constant.defined() && call.in[i].rank() == 0 && dtype == DType::f32;
  };
  if (call.is("not_equal") && dtype != DType::u8) return w.add("Not", {w.add("Equal", in)});
  if (dtype == DType::boolean)
    return call.is("add") ? w.add("Or", in) : call.is("multiply") ? w.add("And", in) : "";
  if (dtype == DType::u8) return "";
  if (!is_differentiable(dtype)) {
    if (call.is("floor_divide")) return w.add("Div", {w.add("Sub", {in[0], w.add("Mod", in)}), in[1]});
    return call.is("remainder") ? w.add("Mod", in) : "";
  }
  if (call.is("relu")) return w.add("Relu", in);
  if (call.is("clip") && is_number(1) && is_number(2)) return w.add("Clip", in);
  if ((call.is("leaky_relu") || call.is("elu")) && is_number(1))
    return w.add(call.is("elu") ? "Elu" : "LeakyRelu", {in[0]},
                 {{"alpha", call.in[1].constant.item<double>()}});
  return call.is("remainder") ? float_remainder(call)[0] : "";
}

}  // namespace

Names translate_pointwise(const Site& call) {
  if (const auto* dtype = ops::settings_of<DType>(*call.op)) return {call.writer.cast(call.in[0], *dtype)};
  if (dynamic_cast<const ops::Pointwise*>(call.op.get()) == nullptr) return {};
  if (std::string name = special_twin(call); !name.empty()) return {name};
  if (call.in.back().dtype() <= DType::u8) return call.on_int32(call.is("where") ? 1 : 0);
  if (const auto twin = twins.find(call.op->name()); twin != twins.end())
    return {call.writer.add(std::string(twin->second), call.input_names())};
  const auto composition = compositions.find(call.op->name());
  if (composition == compositions.end()) return {};
  return call.compose([&](X x) { return std::vector{composition->second(x)}; });
}

}  // namespace xg::io::onnx
