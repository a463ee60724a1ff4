// The logarithm of the gamma function, and its derivatives.
#pragma once
#include "kernels/cpu/vector/maths.hpp"
#include "kernels/cpu/vector/shuffle.hpp"

namespace xg::kernels {
namespace {
namespace maths {

/// The Bernoulli numbers from the second to the eighteenth.
constexpr std::array bernoulli{1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,    5.0 / 66,
                               -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798};

/// For a finite positive x.
template <class T>
Vec<T> log_gamma_of_positive(Vec<T> x) {
  using V = Vec<T>;
  static constexpr auto stirling = [] {
    std::array<T, sizeof(T) == 4 ? 2 : 8> terms{};
    for (int k = 0; k < std::ssize(terms); ++k)
      terms[k] = static_cast<T>(bernoulli[k] / (((2 * k) + 1) * ((2 * k) + 2)));
    return terms;
  }();
  const V logarithm = formulas::logarithm(x);
  // Below a half it comes from x + 1. The zeros at 1 and 2 are factors, which keeps the precision near them.
  const auto small = x < V(0.5);
  const V t = x + xsimd::select(small, V(0.5), V(-0.5));
  const V ratio =
      polynomial(Coefficients<T>::log_gamma, t) / polynomial(Coefficients<T>::log_gamma_divisor, t);
  const V factor = xsimd::select(small, x, x - T(2));
  const V near = multiply_add(factor * (x - T(1)), ratio, xsimd::select(small, -logarithm, V(0)));

  constexpr double constant = 0.41893853320467274178;  // (log(2 pi) - 1) / 2.
  const V inverse = T(1) / x;
  const V far = multiply_add(x - T(0.5), logarithm - T(1),
                             multiply_add(inverse, polynomial(stirling, inverse * inverse), V(constant)));
  return xsimd::select(x < V(8), near, far);
}

inline Vec<double> whole_power(Vec<double> x, int exponent) {
  Vec<double> result(1);
  for (int k = 0; k < exponent; ++k) result *= x;
  return result;
}

/// For x from zero up. It steps x up to where the asymptotic series reaches full precision.
[[gnu::noinline]] inline Vec<double> polygamma_of_positive(int n, Vec<double> x) {
  using V = Vec<double>;
  const int most_steps = 9 + (2 * n);
  const V steps = clamped<double>(xsimd::ceil(V(most_steps) - x), 0, most_steps);
  V sum(0);
  for (int k = most_steps; k-- > 0;)
    sum += xsimd::select(V(k) < steps, whole_power(1.0 / (x + V(k)), n + 1), V(0));
  x += steps;

  const V inverse = 1.0 / x;
  const V square = inverse * inverse;
  V series = 0.5 * inverse;
  V weight = 0.5 * (n + 1) * square;
#pragma GCC unroll 9
  for (int k = 1; k <= std::ssize(bernoulli); ++k) {
    series += bernoulli[k - 1] * weight;
    weight *= square * (((2 * k) + n) * ((2 * k) + n + 1) * (1.0 / (((2 * k) + 1) * ((2 * k) + 2))));
  }
  if (n == 0) return formulas::logarithm(x) - series - sum;
  sum += whole_power(inverse, n) * (series + (1.0 / n));
  for (int k = 2; k <= n; ++k) sum *= V(-k);
  return sum;
}

inline Vec<double> polygamma_of_order(int n, Vec<double> x) {
  using V = Vec<double>;
  const bool even = n % 2 == 0;
  const auto negative = x < V(0);
  V result = polygamma_of_positive(n, xsimd::select(negative, 1.0 - x, x));
  if (xsimd::any(negative)) {
    // The reflection formula's other side has period one, so it is the same at x's fractional part.
    const V fraction = x - xsimd::floor(x);
    const V mirrored = result - polygamma_of_positive(n, xsimd::ceil(x) - x);
    const V pole(even ? std::numeric_limits<double>::quiet_NaN() : infinity<double>);
    const V reflected = polygamma_of_positive(n, fraction) + (even ? mirrored : -mirrored);
    result = xsimd::select(negative, xsimd::select(fraction == V(0), pole, reflected), result);
  }
  return even ? xsimd::select(x == V(0), -1.0 / x, result) : result;
}

inline Vec<float> polygamma_of_order(int n, Vec<float> x) {
  return narrowed(polygamma_of_order(n, widened<0>(x)), polygamma_of_order(n, widened<1>(x)));
}

}  // namespace maths
}  // namespace

template <class V>
V formulas::log_gamma(V x) {
  using T = typename V::value_type;
  // Zero is among the quick cases because the lanes past a row's end hold it.
  const auto quick = x >= V(0) && x < V(maths::infinity<T>);
  return maths::or_lane_by_lane<T>(
      quick, maths::log_gamma_of_positive<T>(x), [](double a, double) { return special::log_gamma(a); }, x);
}

template <class V>
V formulas::polygamma(V order, V x) {
  using T = typename V::value_type;
  V result = maths::polygamma_of_order(static_cast<int>(order.data[0]), x);
  for (Index i = 1; i < lanes<T> && !xsimd::all(order == V(order.data[0])); ++i) {
    const T own = order.data[i];
    if (own != order.data[i - 1])
      result = xsimd::select(order == V(own), maths::polygamma_of_order(static_cast<int>(own), x), result);
  }
  return result;
}

}  // namespace xg::kernels
