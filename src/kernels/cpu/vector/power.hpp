// x^y as exp(y log x). The exponential magnifies the logarithm's rounding, so that has to be more precise
// than the result.
#pragma once
#include "kernels/cpu/vector/maths.hpp"
#include "kernels/cpu/vector/shuffle.hpp"

namespace xg::kernels {
namespace {
namespace maths {

/// `a * b`, rounded. The compiler may fuse a plain product into a later sum, and a term that corrects the
/// product's rounding would then add an error.
inline Vec<double> multiply_rounded(Vec<double> a, Vec<double> b) {
  return multiply_add(a, b, Vec<double>(0));
}

/// A number as the sum of two, of which the second makes up for the rounding of the first.
struct Twofold {
  using V = Vec<double>;
  V high, low = V(0);

  /// For an `a` that is zero or the larger.
  static Twofold sum(V a, V b) { return {a + b, b - ((a + b) - a)}; }

  friend Twofold operator+(Twofold larger, Twofold smaller) {
    const Twofold highs = sum(larger.high, smaller.high);
    return {highs.high, highs.low + (larger.low + smaller.low)};
  }
  friend Twofold operator*(Twofold a, Twofold b) {
    const V high = multiply_rounded(a.high, b.high);
    return {high,
            multiply_add(a.high, b.low, multiply_add(a.low, b.high, multiply_add(a.high, b.high, -high)))};
  }
};

/// For a finite positive x, to 65 bits. The logarithm of 1 + f is 2 atanh(s), where s is f / (2 + f).
inline Twofold precise_logarithm(Vec<double> x) {
  using V = Vec<double>;
  static constexpr auto series = [] {
    std::array<double, 12> terms{};
    for (int k = 0; k < std::ssize(terms); ++k) terms[k] = 2.0 / ((2 * k) + 5);
    return terms;
  }();
  const SplitLog<double> split(x);
  const Twofold divisor = Twofold::sum(V(2), split.f);
  const V inverse = 1.0 / divisor.high;
  const V rough = multiply_rounded(split.f, inverse);
  const V left = negated_multiply_add(rough, divisor.low, negated_multiply_add(rough, divisor.high, split.f));
  const Twofold s{rough, left * inverse};
  const Twofold square = s * s;
  const Twofold two_thirds{V(2.0 / 3), V(0x1p-53 / 3)};
  const Twofold cubic = s * square * (two_thirds + Twofold{square.high * polynomial(series, square.high)});
  const Twofold twos{split.exponent * ln2_high<double>, split.exponent * ln2_low<double>};
  const Twofold total = twos + (Twofold{s.high + s.high, s.low + s.low} + cubic);
  return Twofold::sum(total.high, total.low);
}

/// For an `x` that is not negative.
inline Vec<float> power_of_magnitude(Vec<float> x, Vec<float> y) {
  const auto wide = [](Vec<double> a, Vec<double> b) {
    return formulas::exponential(formulas::logarithm(a) * b);
  };
  return narrowed(wide(widened<0>(x), widened<0>(y)), wide(widened<1>(x), widened<1>(y)));
}

inline Vec<double> power_of_magnitude(Vec<double> x, Vec<double> y) {
  using V = Vec<double>;
  if constexpr (!fuses) return lane_by_lane<double>([](double a, double b) { return std::pow(a, b); }, x, y);
  const Twofold logarithm = precise_logarithm(x);
  const Twofold product = logarithm * Twofold{y};
  const V n = nearest<double>(product.high, std::numbers::log2e);
  const Twofold r = Twofold::sum(negated_multiply_add(n, V(ln2_high<double>), product.high),
                                 negated_multiply_add(n, V(ln2_low<double>), product.low));
  const Twofold linear = Twofold::sum(V(1), r.high);
  const V rest = multiply_add(r.high * r.high, polynomial(Coefficients<double>::exp, r.high),
                              multiply_add(r.low, linear.high, linear.low));
  // With zeros, infinities and NaN among the operands, this is as far out as it should be.
  const V rough = with_log_edges<double>(x, logarithm.high) * y;
  const V far = xsimd::select(rough < V(0), V(0), rough * infinity<double>);
  return xsimd::select(xsimd::abs(rough) < V(750), times_power_of_two<double>(linear.high + rest, n), far);
}

}  // namespace maths
}  // namespace

template <class V>
V formulas::power(V x, V y) {
  if constexpr (std::is_integral_v<V>) {
    if constexpr (std::is_signed_v<V>) {
      if (y < 0) return x == 1 || x == -1 ? (y % 2 == 0 ? 1 : x) : 0;
    }
    V result = 1;
    for (; y != 0; y /= 2, x *= x) result *= y % 2 == 0 ? V{1} : x;
    return result;
  } else {
    using T = typename V::value_type;
    const V infinite(maths::infinity<T>);
    const auto whole = xsimd::floor(y) == y;
    const auto odd = whole && xsimd::floor(y * T(0.5)) * T(2) < y;
    V result = maths::power_of_magnitude(xsimd::abs(x), y);
    result = xsimd::select(odd, times_sign_of(result, x), result);
    result =
        xsimd::select(whole || x >= V(0) || x == -infinite, result, V(std::numeric_limits<T>::quiet_NaN()));
    return xsimd::select(y == V(0) || x == V(1) || (x == V(-1) && xsimd::abs(y) == infinite), V(1), result);
  }
}

}  // namespace xg::kernels
