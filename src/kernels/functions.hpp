// What formulas.hpp is written with: functions that each back end defines, and others built on those.
#pragma once
#include <limits>
#include <numbers>
#include <type_traits>

namespace xg::kernels::formulas {

// A back end defines these for its floats. `select`, `abs`, `sqrt` and the like are found by
// argument-dependent lookup.
// clang-format off
template <class V> V multiply_add(V a, V b, V c);  ///< With one rounding, where the processor can.
template <class V> V negated_multiply_add(V a, V b, V c);  ///< c - a * b.
template <class V> V at_most(V x, V limit);  ///< A NaN in `x` stays, as in the next.
template <class V> V at_least(V x, V limit);
template <class V> V times_sign_of(V x, V y);  ///< Zeros have a sign too.
template <class V> V exponential(V x);
template <class V> V two_to_the(V x);
template <class V> V ten_to_the(V x);
template <class V> V exponential_less_one(V x);
template <class V> V logarithm(V x);
template <class V> V binary_logarithm(V x);
template <class V> V decimal_logarithm(V x);
template <class V> V sine(V x);
template <class V> V cosine(V x);
template <class V> V tangent(V x);
template <class V> V hyperbolic_tangent(V x);
template <class V> V bell(V a, double scale);  ///< exp(-scale * a^2), down to where that vanishes. `scale` is a power of two.
template <class V> V tail_over_bell(V a);  ///< The normal tail beyond `a`, over `bell(a, 0.5)`, from 0 to `end_of_tail`.
template <class V> V small_erf(V x);  ///< From -0.75 to 0.75.
template <class V> V log_gamma(V x);
template <class V> V polygamma(V order, V x);
// These three take integers too.
template <class V> V power(V x, V y);
template <class V> V floored_quotient(V a, V b);
template <class V> V floored_remainder(V a, V b);
// clang-format on

template <class T>
  requires std::is_integral_v<T>
T select(bool condition, T a, T b) {
  return condition ? a : b;
}

template <class V>
V product(V a, V b) {
  if constexpr (std::is_same_v<V, bool>) {
    return a && b;
  } else {
    return a * b;
  }
}

template <class V>
V with_sign_of(V x, V y) {
  return times_sign_of(abs(x), y);
}

/// xsimd 8's minus subtracts from zero, which loses the sign of a zero.
template <class V>
V negated(V x) {
  if constexpr (std::is_integral_v<V>) {
    return -x;
  } else {
    return times_sign_of(x, V(-1));
  }
}

template <class V>
V magnitude(V x) {
  if constexpr (std::is_integral_v<V>) {
    return x > 0 ? x : -x;
  } else {
    return abs(x);
  }
}

/// True if either is NaN, which xsimd 8's `!=` is not.
template <class V>
auto differ(V a, V b) {
  return !(a == b);
}

/// NaN wins, as in the next.
template <class V>
V larger(V a, V b) {
  if constexpr (std::is_integral_v<V>) {
    return a > b ? a : b;
  } else {
    return select(a == a, at_least(b, a), a);
  }
}

template <class V>
V smaller(V a, V b) {
  if constexpr (std::is_integral_v<V>) {
    return a < b ? a : b;
  } else {
    return select(a == a, at_most(b, a), a);
  }
}

/// A product that is zero wherever `a` is, even if `b` is infinite or NaN.
template <class V>
V gated(V a, V b) {
  return select(a == V(0), V(0), a * b);
}

inline constexpr double infinity = std::numeric_limits<double>::infinity();

template <class V>
V logarithm_of_one_plus(V x) {
  // The second term makes up for the rounding of the sum.
  const V sum = V(1) + x;
  const V lost = select(sum > V(0) && x < V(0x1p60), (x - (sum - V(1))) / sum, V(0));
  return select(x == V(0), x, logarithm(sum) + lost);
}

/// asinh or acosh of `a`, given the exponential of that less one, which may have overflowed.
template <class V>
V inverse_hyperbolic(V a, V excess) {
  const auto far = a > V(0x1p60);
  return logarithm_of_one_plus(select(far, a, excess)) + select(far, V(std::numbers::ln2), V(0));
}

/// Of a right triangle with hypotenuse 1 and side `x`.
template <class V>
V other_side(V x) {
  return sqrt((V(1) - x) * (V(1) + x));
}

/// The smaller magnitude over the larger. It is 0 for two zeros and 1 for two infinities.
template <class V>
V slope_of(V a, V b) {
  const V low = smaller(abs(a), abs(b));
  const V high = larger(abs(a), abs(b));
  return select(high == V(0), V(0), select(low == high, V(1), low / high));
}

template <class V>
V hypotenuse(V a, V b) {
  const V slope = slope_of(a, b);
  const auto infinite = abs(a) == V(infinity) || abs(b) == V(infinity);
  return select(infinite, V(infinity), larger(abs(a), abs(b)) * sqrt(multiply_add(slope, slope, V(1))));
}

/// C's atan2.
template <class V>
V angle_of(V y, V x) {
  V angle = atan(slope_of(y, x));
  angle = select(abs(y) > abs(x), V(std::numbers::pi / 2) - angle, angle);
  angle = select(times_sign_of(V(1), x) < V(0), V(std::numbers::pi) - angle, angle);
  return times_sign_of(angle, y);
}

template <class V>
V logistic(V x) {
  const V e = exponential(-abs(x));
  return select(x >= V(0), V(1), e) / (V(1) + e);
}

/// logistic(x) * logistic(-x), which keeps its precision where logistic(x) rounds to one.
template <class V>
V logistic_slope(V x) {
  const V e = exponential(-abs(x));
  return e / ((V(1) + e) * (V(1) + e));
}

template <class V>
V hard_logistic(V x) {
  return at_most(at_least(x + V(3), V(0)), V(6)) / V(6);
}

inline constexpr double normal_peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

/// Beyond this many deviations the normal density rounds to zero.
template <class V>
V end_of_tail() {
  return V(sizeof(typename V::value_type) == 4 ? 14.6 : 39);
}

template <class V>
V erfc_of_magnitude(V x) {
  const V a = at_most(abs(x), end_of_tail<V>() * V(std::numbers::sqrt2 / 2));
  return V(2) * tail_over_bell(a * V(std::numbers::sqrt2)) * bell(a, 1);
}

// The tanh form of gelu is x * logistic(x * (gelu_linear + gelu_cubic * x^2)).
inline constexpr double gelu_linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr double gelu_cubic = 0.044715 * gelu_linear;

template <class V>
V gelu_argument(V x) {
  return x * (V(gelu_linear) + (V(gelu_cubic) * x * x));
}

}  // namespace xg::kernels::formulas
