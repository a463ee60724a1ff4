// Every pointwise formula, once. A formula is generic over its value type, which may be an integer
// or a vector of floats, so it has no branches: it chooses with `select`.
#pragma once
#include <cstdint>
#include <type_traits>

#include "kernels/functions.hpp"

namespace xg::kernels::formulas {

/// The dtypes that a formula takes. One that returns a comparison gives bool.
enum class Domain : std::uint8_t {
  floats,
  numbers,   ///< Floats and integers.
  anything,  ///< bool as well.
  choice,    ///< Anything, after a first operand that is a bool.
};
template <Domain domain>
inline constexpr std::integral_constant<Domain, domain> on;

template <class Define>
void define_arithmetic(const Define& define) {
  using enum Domain;
  define("add", on<anything>, []<class V>(V a, V b) -> V { return a + b; });
  define("subtract", on<numbers>, []<class V>(V a, V b) -> V { return a - b; });
  define("multiply", on<anything>, []<class V>(V a, V b) { return product(a, b); });
  define("divide", on<floats>, []<class V>(V a, V b) { return a / b; });
  define("negative", on<numbers>, []<class V>(V x) { return negated(x); });
  define("square", on<numbers>, []<class V>(V x) -> V { return x * x; });
  define("cube", on<numbers>, []<class V>(V x) -> V { return x * x * x; });
  define("abs", on<numbers>, []<class V>(V x) { return magnitude(x); });
  define("abs_backward", on<floats>,
         []<class V>(V g, V x) { return select(abs(x) > V(0), times_sign_of(g, x), V(0)); });
  define("sign", on<numbers>,
         []<class V>(V x) { return select(x > V(0), V(1), select(V(0) > x, V(-1), x)); });
  define("clip", on<numbers>, []<class V>(V x, V low, V high) { return smaller(larger(x, low), high); });
  define("maximum", on<anything>, []<class V>(V a, V b) { return larger(a, b); });
  define("minimum", on<anything>, []<class V>(V a, V b) { return smaller(a, b); });
  define("maximum_backward", on<floats>,
         []<class V>(V g, V a, V b) { return select(a == b, V(0.5) * g, select(a < b, V(0), g)); });
  define("where", on<choice>, []<class V>(auto condition, V a, V b) { return select(condition, a, b); });
  define("chain", on<floats>, []<class V>(V g, V partial) { return gated(g, partial); });
  define("chain_divide", on<floats>,
         []<class V>(V g, V divisor) { return select(g == V(0), V(0), g / divisor); });

  define("equal", on<anything>, []<class V>(V a, V b) { return a == b; });
  define("not_equal", on<anything>, []<class V>(V a, V b) { return differ(a, b); });
  define("less", on<anything>, []<class V>(V a, V b) { return a < b; });
  define("less_equal", on<anything>, []<class V>(V a, V b) { return a <= b; });
}

template <class Define>
void define_maths(const Define& define) {
  using enum Domain;
  define("floor", on<floats>, []<class V>(V x) { return with_sign_of(floor(x), x); });
  define("ceil", on<floats>, []<class V>(V x) { return with_sign_of(ceil(x), x); });
  define("round", on<floats>, []<class V>(V x) { return with_sign_of(nearbyint(x), x); });
  define("floor_divide", on<numbers>, []<class V>(V a, V b) { return floored_quotient(a, b); });
  define("remainder", on<numbers>, []<class V>(V a, V b) { return floored_remainder(a, b); });

  define("sqrt", on<floats>, []<class V>(V x) { return sqrt(x); });
  define("rsqrt", on<floats>, []<class V>(V x) { return V(1) / sqrt(x); });
  define("pow", on<numbers>, []<class V>(V x, V y) { return power(x, y); });
  define("exp", on<floats>, []<class V>(V x) { return exponential(x); });
  define("exp2", on<floats>, []<class V>(V x) { return two_to_the(x); });
  define("exp10", on<floats>, []<class V>(V x) { return ten_to_the(x); });
  define("expm1", on<floats>, []<class V>(V x) { return exponential_less_one(x); });
  define("log", on<floats>, []<class V>(V x) { return logarithm(x); });
  define("log2", on<floats>, []<class V>(V x) { return binary_logarithm(x); });
  define("log10", on<floats>, []<class V>(V x) { return decimal_logarithm(x); });
  define("log1p", on<floats>, []<class V>(V x) { return logarithm_of_one_plus(x); });

  define("sin", on<floats>, []<class V>(V x) { return sine(x); });
  define("cos", on<floats>, []<class V>(V x) { return cosine(x); });
  define("tan", on<floats>, []<class V>(V x) { return tangent(x); });
  define("asin", on<floats>, []<class V>(V x) { return angle_of(x, other_side(x)); });
  define("acos", on<floats>, []<class V>(V x) { return angle_of(other_side(x), x); });
  define("atan", on<floats>, []<class V>(V x) { return angle_of(x, V(1)); });
  define("atan2", on<floats>, []<class V>(V y, V x) { return angle_of(y, x); });
  define("hypot", on<floats>, []<class V>(V a, V b) { return hypotenuse(a, b); });

  define("sinh", on<floats>, []<class V>(V x) {
    // Far out, exp(x) overflows before its half does, so that comes from exp(x / 2).
    const auto far = abs(x) > V(40);
    const V e = exponential_less_one(select(far, V(0.5), V(1)) * abs(x));
    const V whole = e + V(1);
    return times_sign_of(V(0.5) * select(far, whole, e + (e / whole)) * select(far, whole, V(1)), x);
  });
  define("cosh", on<floats>, []<class V>(V x) {
    const auto far = abs(x) > V(40);
    const V e = exponential(select(far, V(0.5), V(1)) * abs(x));
    return select(far, V(0.5) * e * e, (V(0.5) * e) + (V(0.5) / e));
  });
  define("asinh", on<floats>, []<class V>(V x) {
    const V a = abs(x);
    return times_sign_of(inverse_hyperbolic(a, a + (a * a / (V(1) + sqrt(multiply_add(a, a, V(1)))))), x);
  });
  define("acosh", on<floats>,
         []<class V>(V x) { return inverse_hyperbolic(x, (x - V(1)) + (sqrt(x - V(1)) * sqrt(x + V(1)))); });
  define("atanh", on<floats>, []<class V>(V x) {
    const V a = at_most(abs(x), V(2));
    return times_sign_of(V(0.5) * logarithm_of_one_plus((a + a) / (V(1) - a)), x);
  });

  define("erf", on<floats>, []<class V>(V x) {
    return select(abs(x) < V(0.75), small_erf(x), times_sign_of(V(1) - erfc_of_magnitude(x), x));
  });
  define("erfc", on<floats>, []<class V>(V x) {
    const V tail = erfc_of_magnitude(x);
    return select(x < V(0), V(2) - tail, tail);
  });
  define("lgamma", on<floats>, []<class V>(V x) { return log_gamma(x); });
  define("polygamma", on<floats>, []<class V>(V order, V x) { return polygamma(order, x); });
}

/// A `_backward` formula takes the arriving gradient first.
template <class Define>
void define_activations(const Define& define) {
  using enum Domain;
  define("relu", on<numbers>, []<class V>(V x) { return select(x <= V(0), V(0), x); });
  define("relu_backward", on<floats>, []<class V>(V g, V y) { return select(y <= V(0), V(0), g); });
  define("leaky_relu", on<floats>, []<class V>(V x, V slope) { return select(x > V(0), x, slope * x); });
  define("leaky_relu_backward", on<floats>,
         []<class V>(V g, V x, V slope) { return select(x > V(0), g, gated(g, slope)); });
  define("hardsigmoid", on<floats>, []<class V>(V x) { return hard_logistic(x); });
  define("hardsigmoid_backward", on<floats>,
         []<class V>(V g, V x) { return select(abs(x) < V(3), g * V(1.0 / 6), V(0)); });
  define("hardswish", on<floats>, []<class V>(V x) { return gated(hard_logistic(x), x); });
  define("hardswish_backward", on<floats>, []<class V>(V g, V x) {
    return select(x <= V(-3), V(0), select(x >= V(3), g, gated(g, multiply_add(x, V(1.0 / 3), V(0.5)))));
  });
  define("tanh", on<floats>, []<class V>(V x) { return hyperbolic_tangent(x); });
  define("tanh_backward", on<floats>,
         []<class V>(V g, V y) { return gated(g, negated_multiply_add(y, y, V(1))); });
  define("tanh_input_backward", on<floats>,
         []<class V>(V g, V x) { return gated(g, V(4) * logistic_slope(x + x)); });
  define("tanh_curvature", on<floats>, []<class V>(V h, V g, V y) { return gated(gated(h, g), V(-2) * y); });
  define("sigmoid", on<floats>, []<class V>(V x) { return logistic(x); });
  define("sigmoid_backward", on<floats>, []<class V>(V g, V x) { return gated(g, logistic_slope(x)); });
  define("elu", on<floats>,
         []<class V>(V x, V alpha) { return select(x > V(0), x, alpha * exponential_less_one(x)); });
  define("elu_backward", on<floats>,
         []<class V>(V g, V x, V alpha) { return select(x > V(0), g, gated(g, alpha * exponential(x))); });
  define("softplus", on<floats>, []<class V>(V x, V beta) {
    return select(beta * x > V(0), x, V(0)) + (logarithm_of_one_plus(exponential(-abs(beta * x))) / beta);
  });
  define("softplus_backward", on<floats>,
         []<class V>(V g, V x, V beta) { return gated(g, logistic(beta * x)); });
  define("logistic_loss", on<floats>, []<class V>(V x, V positive, V negative) {
    // Neither term cancels the other, so a tiny loss keeps its precision.
    const V tail = logarithm_of_one_plus(exponential(-abs(x)));
    return gated(positive, tail - at_most(x, V(0))) + gated(negative, tail + at_least(x, V(0)));
  });
  define("logistic_loss_slope", on<floats>, []<class V>(V x, V positive, V negative) {
    const V e = exponential(-abs(x));
    return select(x >= V(0), negative - (positive * e), (negative * e) - positive) / (V(1) + e);
  });
  define("huber", on<floats>, []<class V>(V error, V delta) {
    const V clipped = at_most(abs(error), delta);
    return clipped * (abs(error) - (V(0.5) * clipped));
  });
  define("silu", on<floats>, []<class V>(V x) { return gated(logistic(x), x); });
  define("silu_backward", on<floats>,
         []<class V>(V g, V x) { return gated(g, logistic(x) + gated(logistic_slope(x), x)); });
  define("gelu", on<floats>, []<class V>(V x) {
    const V a = at_most(abs(x), end_of_tail<V>());
    return negated_multiply_add(a * tail_over_bell(a), bell(a, 0.5), at_least(x, V(0)));
  });
  define("gelu_backward", on<floats>, []<class V>(V g, V x) {
    const V a = at_most(abs(x), end_of_tail<V>());
    const V slope_below = bell(a, 0.5) * negated_multiply_add(a, V(normal_peak), tail_over_bell(a));
    return gated(g, select(x < V(0), slope_below, V(1) - slope_below));
  });
  define("gelu_tanh", on<floats>, []<class V>(V x) { return gated(logistic(gelu_argument(x)), x); });
  define("gelu_tanh_backward", on<floats>, []<class V>(V g, V x) {
    const V inner_slope = V(gelu_linear) + (V(3 * gelu_cubic) * x * x);
    return gated(g, logistic(gelu_argument(x)) + gated(logistic_slope(gelu_argument(x)), x * inner_slope));
  });
}

}  // namespace xg::kernels::formulas
