// Powers, and the transcendental functions.
#include <numbers>

#include "ops/arithmetic.hpp"

namespace xg {

using namespace ops;
using std::numbers::ln10;
using std::numbers::ln2;

namespace {

/// 1 - x^2, which keeps its precision near 1.
Tensor one_less_square(const Tensor& x) { return (1 - x) * (1 + x); }

Tensor erf_rule(const Partial& at) {
  return chain(at.g, 2 * std::numbers::inv_sqrtpi * exp(-square(at.x())));
}

Tensor cube(const Tensor& x) {
  static const Pointwise op("cube", Cost::light, Reads::inputs,
                            [](const Partial& at) { return chain(at.g, 3 * square(at.x())); });
  return op(x);
}

Tensor gamma_derivative(const Operand& order, const Tensor& x) {
  static const Pointwise op("polygamma", Cost::scalar, Reads::inputs, [](const Partial& at) {
    return chain(at.g, gamma_derivative(at.x(0) + 1, at.x(1)));
  });
  return op(order, x);
}

}  // namespace

Tensor pow(const Operand& base, const Operand& exponent) {
  static const Pointwise op("pow", Cost::scalar, Reads::everything, [](const Partial& at) {
    const Tensor& x = at.x(0);
    const Tensor& p = at.x(1);
    if (at.wrt == 0) return chain(at.g, chain(p, pow(x, p - 1)));
    return chain(at.g, at.y() * log(where((x == 0) * (p >= 0), 1, x)));
  });
  if (base.tensor() != nullptr && exponent.tensor() == nullptr) {
    const Tensor x = as_dtype(*base.tensor(), common_dtype("pow", base, exponent));
    if (!is_differentiable(x.dtype()) && exponent.real() < 0) {
      fail("pow", x.dtype(), " to the power ", exponent.real(), " is not an integer; cast to a float first");
    }
    if (exponent.real() == 2) return square(x);
    if (exponent.real() == 3) return cube(x);
    if (exponent.real() == 0.5) return sqrt(x);
    if (exponent.real() == -0.5) return rsqrt(x);
    if (exponent.real() == -1) return 1 / x;
  }
  return op(base, exponent);
}

Tensor sqrt(const Tensor& x) {
  static const Pointwise op("sqrt", Cost::medium, Reads::outputs,
                            [](const Partial& at) { return chain_divide(at.g, 2 * at.y()); });
  return op(x);
}

Tensor rsqrt(const Tensor& x) {
  static const Pointwise op("rsqrt", Cost::medium, Reads::outputs,
                            [](const Partial& at) { return chain(at.g, -0.5 * at.y() * square(at.y())); });
  return op(x);
}

Tensor hypot(const Operand& a, const Operand& b) {
  static const Pointwise op("hypot", Cost::heavy, Reads::everything, [](const Partial& at) {
    return chain(at.g, chain_divide(at.x(at.wrt), at.y()));
  });
  return op(a, b);
}

Tensor exp(const Tensor& x) {
  static const Pointwise op("exp", Cost::medium, Reads::outputs,
                            [](const Partial& at) { return chain(at.g, at.y()); });
  return op(x);
}

Tensor exp2(const Tensor& x) {
  static const Pointwise op("exp2", Cost::medium, Reads::outputs,
                            [](const Partial& at) { return chain(at.g, ln2 * at.y()); });
  return op(x);
}

Tensor exp10(const Tensor& x) {
  static const Pointwise op("exp10", Cost::medium, Reads::outputs,
                            [](const Partial& at) { return chain(at.g, ln10 * at.y()); });
  return op(x);
}

Tensor expm1(const Tensor& x) {
  static const Pointwise op("expm1", Cost::medium, Reads::inputs,
                            [](const Partial& at) { return chain(at.g, exp(at.x())); });
  return op(x);
}

Tensor log(const Tensor& x) {
  static const Pointwise op("log", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return chain_divide(at.g, at.x()); });
  return op(x);
}

Tensor log2(const Tensor& x) {
  static const Pointwise op("log2", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return chain_divide(at.g / ln2, at.x()); });
  return op(x);
}

Tensor log10(const Tensor& x) {
  static const Pointwise op("log10", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return chain_divide(at.g / ln10, at.x()); });
  return op(x);
}

Tensor log1p(const Tensor& x) {
  static const Pointwise op("log1p", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return chain_divide(at.g, 1 + at.x()); });
  return op(x);
}

Tensor sin(const Tensor& x) {
  static const Pointwise op("sin", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return chain(at.g, cos(at.x())); });
  return op(x);
}

Tensor cos(const Tensor& x) {
  static const Pointwise op("cos", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return chain(at.g, -sin(at.x())); });
  return op(x);
}

Tensor tan(const Tensor& x) {
  static const Pointwise op("tan", Cost::heavy, Reads::outputs,
                            [](const Partial& at) { return chain(at.g, 1 + square(at.y())); });
  return op(x);
}

Tensor asin(const Tensor& x) {
  static const Pointwise op("asin", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return chain(at.g, rsqrt(one_less_square(at.x()))); });
  return op(x);
}

Tensor acos(const Tensor& x) {
  static const Pointwise op("acos", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return chain(at.g, -rsqrt(one_less_square(at.x()))); });
  return op(x);
}

Tensor atan(const Tensor& x) {
  static const Pointwise op("atan", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return chain_divide(at.g, 1 + square(at.x())); });
  return op(x);
}

Tensor atan2(const Operand& y, const Operand& x) {
  static const Pointwise op("atan2", Cost::heavy, Reads::inputs, [](const Partial& at) {
    const Tensor radius = hypot(at.x(0), at.x(1));
    return chain(at.g, chain_divide(chain_divide(at.wrt == 0 ? at.x(1) : -at.x(0), radius), radius));
  });
  return op(y, x);
}

Tensor sinh(const Tensor& x) {
  static const Pointwise op("sinh", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return chain(at.g, cosh(at.x())); });
  return op(x);
}

Tensor cosh(const Tensor& x) {
  static const Pointwise op("cosh", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return chain(at.g, sinh(at.x())); });
  return op(x);
}

Tensor asinh(const Tensor& x) {
  static const Pointwise op("asinh", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return chain_divide(at.g, hypot(at.x(), 1)); });
  return op(x);
}

Tensor acosh(const Tensor& x) {
  static const Pointwise op("acosh", Cost::heavy, Reads::inputs, [](const Partial& at) {
    return chain(at.g, rsqrt(at.x() - 1) * rsqrt(at.x() + 1));
  });
  return op(x);
}

Tensor atanh(const Tensor& x) {
  static const Pointwise op("atanh", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return chain_divide(at.g, one_less_square(at.x())); });
  return op(x);
}

Tensor erf(const Tensor& x) {
  static const Pointwise op("erf", Cost::heavy, Reads::inputs, erf_rule);
  return op(x);
}

Tensor erfc(const Tensor& x) {
  static const Pointwise op("erfc", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return -erf_rule(at); });
  return op(x);
}

Tensor lgamma(const Tensor& x) {
  static const Pointwise op("lgamma", Cost::scalar, Reads::inputs,
                            [](const Partial& at) { return chain(at.g, digamma(at.x())); });
  return op(x);
}

Tensor digamma(const Tensor& x) { return gamma_derivative(0, x); }

Tensor polygamma(int order, const Tensor& x) {
  constexpr int highest = 100;
  if (order < 0 || order > highest) fail("polygamma", "the order is ", order, "; give 0 to ", highest);
  return gamma_derivative(order, x);
}

}  // namespace xg
