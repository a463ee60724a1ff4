// The maths that formulas.hpp leaves to a back end. xsimd's own versions are loose at the ends of their
// ranges, and some let one lane's value change another's. These are within a few ulp everywhere, as
// tests/ops/accuracy.cpp checks.
#pragma once
#include <cmath>

#include "kernels/cpu/special.hpp"
#include "kernels/cpu/vector/coefficients.hpp"
#include "kernels/cpu/vector/simd.hpp"
#include "kernels/formulas.hpp"

namespace xg::kernels {

// For AVX-512, xsimd 8 leaves it to the compiler whether to fuse.
template <class V>
[[gnu::always_inline]] inline V formulas::multiply_add(V a, V b, V c) {
#ifdef __AVX512F__
  if constexpr (V::size == lanes<float>) return _mm512_fmadd_ps(a, b, c);
  if constexpr (V::size == lanes<double>) return _mm512_fmadd_pd(a, b, c);
#else
  return xsimd::fma(a, b, c);
#endif
}

template <class V>
[[gnu::always_inline]] inline V formulas::negated_multiply_add(V a, V b, V c) {
  return multiply_add(V(-a.data), b, c);
}

// x86 gives the second operand if either is NaN.
template <class V>
[[gnu::always_inline]] inline V formulas::at_most(V x, V limit) {
#if defined(__AVX512F__)
  if constexpr (V::size == lanes<float>) return _mm512_min_ps(limit, x);
  if constexpr (V::size == lanes<double>) return _mm512_min_pd(limit, x);
#elif defined(__AVX2__)
  if constexpr (V::size == lanes<float>) return _mm256_min_ps(limit, x);
  if constexpr (V::size == lanes<double>) return _mm256_min_pd(limit, x);
#else
  return xsimd::select(x > limit, limit, x);
#endif
}

template <class V>
[[gnu::always_inline]] inline V formulas::at_least(V x, V limit) {
#if defined(__AVX512F__)
  if constexpr (V::size == lanes<float>) return _mm512_max_ps(limit, x);
  if constexpr (V::size == lanes<double>) return _mm512_max_pd(limit, x);
#elif defined(__AVX2__)
  if constexpr (V::size == lanes<float>) return _mm256_max_ps(limit, x);
  if constexpr (V::size == lanes<double>) return _mm256_max_pd(limit, x);
#else
  return xsimd::select(x < limit, limit, x);
#endif
}

namespace {
namespace maths {

using formulas::multiply_add;
using formulas::negated_multiply_add;

/// Whether those two round once.
#if defined(__FMA__) || defined(__aarch64__)
constexpr bool fuses = true;
#else
constexpr bool fuses = false;
#endif

template <class T>
constexpr T by_type(double for_float, double for_double) {
  return static_cast<T>(sizeof(T) == 4 ? for_float : for_double);
}

template <class T>
constexpr int mantissa = std::numeric_limits<T>::digits - 1;
template <class T>
constexpr int exponent_bias = std::numeric_limits<T>::max_exponent - 1;
template <class T>
constexpr T infinity = std::numeric_limits<T>::infinity();
/// Added to a small whole number, this leaves that number in the lowest bits.
template <class T>
constexpr T unit_ulp = T(3ULL << (mantissa<T> - 1));

// Logarithms of 2 in two parts, the first short enough that its product with any exponent is exact.
template <class T>
constexpr T ln2_high = by_type<T>(0x1.62e4p-1, 0x1.62e42feep-1);
template <class T>
constexpr T ln2_low = by_type<T>(0x1.7f7d1cp-20, 0x1.a39ef35793c76p-33);

template <class T>
constexpr T log10_2_high = by_type<T>(0x1.344p-2, 0x1.34413509f6p-2);
template <class T>
constexpr T log10_2_low = by_type<T>(4.605038981195214e-6, 3.694239077158931e-13);

template <class T>
using Word = std::make_unsigned_t<IntegerFor<T>>;
template <class T>
auto words_of(Vec<T> x) {
  return std::bit_cast<Native<Word<T>, lanes<T>>>(x.data);
}

template <class T, std::size_t terms>
[[gnu::always_inline]] inline Vec<T> polynomial(const std::array<T, terms>& coefficients, Vec<T> x) {
  Vec<T> sum(coefficients.back());
#pragma GCC unroll 16
  for (std::size_t k = 2; k <= terms; ++k) sum = multiply_add(sum, x, Vec<T>(coefficients[terms - k]));
  return sum;
}

/// The whole number nearest to `x * factor`, which is small.
template <class T>
Vec<T> nearest(Vec<T> x, double factor) {
  return multiply_add(x, Vec<T>(T(factor)), Vec<T>(unit_ulp<T>)) - unit_ulp<T>;
}

template <class T>
Vec<T> clamped(Vec<T> x, T low, T high) {
  return formulas::at_most(formulas::at_least(x, Vec<T>(low)), Vec<T>(high));
}

/// 2^n, for a whole `n` in the normal range.
template <class T>
Vec<T> two_to(Vec<T> n) {
  return vec_of<T>(words_of<T>(n + (unit_ulp<T> + exponent_bias<T>)) << mantissa<T>);
}

/// x * 2^n for a whole `n`, with results that overflow or fade out as they should.
template <class T>
Vec<T> times_power_of_two(Vec<T> x, Vec<T> n) {
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) {
    return _mm512_scalef_ps(x, n);
  } else {
    return _mm512_scalef_pd(x, n);
  }
#else
  // Two halves each stay in range.
  const auto biased = words_of<T>(n + (unit_ulp<T> + (2 * exponent_bias<T>)));
  const auto half = biased >> 1;
  return x * vec_of<T>(half << mantissa<T>) * vec_of<T>((biased - half) << mantissa<T>);
#endif
}

/// For `r` within ln 2 / 2 of zero, as in the next.
template <class T>
Vec<T> small_expm1(Vec<T> r) {
  return multiply_add(r * r, polynomial(Coefficients<T>::exp, r), r);
}

/// exp(r) * 2^n.
template <class T>
Vec<T> scaled_exp(Vec<T> r, Vec<T> n) {
  const Vec<T> one(1);
  return times_power_of_two<T>(
      multiply_add(multiply_add(polynomial(Coefficients<T>::exp, r), r, one), r, one), n);
}

template <class T>
Vec<T> less_ln2_times(Vec<T> x, Vec<T> n) {
  return negated_multiply_add(n, Vec<T>(ln2_low<T>), negated_multiply_add(n, Vec<T>(ln2_high<T>), x));
}

/// Applies a scalar function to each lane. Lanes that repeat, as those of a lone element do, cost nothing.
template <class T, class F>
[[gnu::noinline]] Vec<T> lane_by_lane(const F& f, Vec<T> a, Vec<T> b = Vec<T>(0)) {
  const auto a_bits = words_of<T>(a);
  const auto b_bits = words_of<T>(b);
  std::array<T, lanes<T>> results;
  for (Index i = 0; i < lanes<T>; ++i) {
    const bool repeats = i > 0 && a_bits[i] == a_bits[i - 1] && b_bits[i] == b_bits[i - 1];
    results[i] = repeats ? results[i - 1] : static_cast<T>(f(T(a.data[i]), T(b.data[i])));
  }
  return load(results.data());
}

/// `fast` where it is `valid`, and the scalar function elsewhere.
template <class T, class F>
Vec<T> or_lane_by_lane(xsimd::batch_bool<T> valid, Vec<T> fast, const F& f, Vec<T> a, Vec<T> b = Vec<T>(0)) {
  if constexpr (!fuses) return lane_by_lane<T>(f, a, b);
  if (xsimd::all(valid)) [[likely]]
    return fast;
  return xsimd::select(valid, fast, lane_by_lane<T>(f, a, b));
}

/// The logarithm of x as `exponent` * ln 2 + `rest`, for a finite positive x.
template <class T>
struct SplitLog {
  explicit SplitLog(Vec<T> x) {
    constexpr auto root_half = std::bit_cast<Word<T>>(T(std::numbers::sqrt2 / 2));
    constexpr int lift = 64;
    const auto subnormal = x < Vec<T>(std::numeric_limits<T>::min());
    // After this shift the mantissa runs from the root of a half to the root of two.
    const auto bits =
        words_of<T>(xsimd::select(subnormal, x * T(0x1p64), x)) + (std::bit_cast<Word<T>>(T(1)) - root_half);
    exponent = vec_of<T>(bits >> mantissa<T> | std::bit_cast<Word<T>>(unit_ulp<T>)) -
               xsimd::select(subnormal, Vec<T>(unit_ulp<T> + exponent_bias<T> + lift),
                             Vec<T>(unit_ulp<T> + exponent_bias<T>));
    f = vec_of<T>((bits & ((Word<T>{1} << mantissa<T>)-1)) + root_half) - T(1);
    const Vec<T> s = f / (f + T(2));
    rest =
        negated_multiply_add(s, negated_multiply_add(s * s, polynomial(Coefficients<T>::log, s * s), f), f);
  }
  Vec<T> exponent, rest;
  Vec<T> f;  ///< `rest` is the logarithm of 1 + f.
};

/// `usual` for a finite positive x, and otherwise what every logarithm gives.
template <class T>
Vec<T> with_log_edges(Vec<T> x, Vec<T> usual) {
  const Vec<T> zero(0);
  const Vec<T> below =
      xsimd::select(x == zero, Vec<T>(-infinity<T>), Vec<T>(std::numeric_limits<T>::quiet_NaN()));
  return xsimd::select(x > zero, xsimd::select(x == Vec<T>(infinity<T>), x, usual), below);
}

/// An angle as `quarters` right angles and a remainder, whose sine and cosine it has.
template <class T>
struct Angle {
  explicit Angle(Vec<T> x) : valid(xsimd::abs(x) <= Vec<T>(by_type<T>(1e5, 1e9))) {
    constexpr std::array right_angle{by_type<T>(0x1.921fb6p0, 0x1.921fb54442d18p0),
                                     by_type<T>(-0x1.777a5cp-25, 0x1.1a62633145c07p-54),
                                     by_type<T>(-0x1.ee59dap-50, -0x1.f1976b7ed8fbcp-110)};
    const Vec<T> n = nearest<T>(x, 2 * std::numbers::inv_pi);
    quarters = words_of<T>(n + unit_ulp<T>);
    Vec<T> r = x;
    for (const T part : right_angle) r = negated_multiply_add(n, Vec<T>(part), r);
    const Vec<T> z = r * r;
    sine = xsimd::select(x == Vec<T>(0), x, multiply_add(r * z, polynomial(Coefficients<T>::sin, z), r));
    cosine = multiply_add(z, polynomial(Coefficients<T>::cos, z), Vec<T>(1));
  }

  /// The sine of the angle plus `more` right angles.
  Vec<T> sine_after(Word<T> more) const {
    const auto turned = quarters + more;
    const auto chosen = (turned & 1) != 0 ? words_of<T>(cosine) : words_of<T>(sine);
    return vec_of<T>(chosen ^ (turned >> 1 << ((8 * sizeof(T)) - 1)));
  }

  xsimd::batch_bool<T> valid;
  Native<Word<T>, lanes<T>> quarters;
  Vec<T> sine, cosine;
};

/// Python's `a // b` and `a % b`, wherever the quotient is small enough to be exact.
template <class T>
struct Division {
  Division(Vec<T> a, Vec<T> b) : quotient(xsimd::floor(a / b)) {
    valid = xsimd::abs(quotient) < Vec<T>(T(1ULL << mantissa<T>)) && xsimd::abs(b) < Vec<T>(infinity<T>);
    const auto rounded_up = formulas::times_sign_of(negated_multiply_add(quotient, b, a), b) < Vec<T>(0);
    quotient = xsimd::select(rounded_up, quotient - T(1), quotient);
    remainder = formulas::times_sign_of(xsimd::abs(negated_multiply_add(quotient, b, a)), b);
  }
  Vec<T> quotient, remainder;
  xsimd::batch_bool<T> valid;
};

}  // namespace maths
}  // namespace

template <class V>
[[gnu::always_inline]] inline V formulas::times_sign_of(V x, V y) {
  using T = typename V::value_type;
  return vec_of<T>(maths::words_of<T>(x) ^ (maths::words_of<T>(y) & std::bit_cast<maths::Word<T>>(T(-0.0))));
}

template <class V>
[[gnu::always_inline]] inline V formulas::exponential(V x) {
  using T = typename V::value_type;
  constexpr T limit = maths::by_type<T>(105, 750);
  x = maths::clamped<T>(x, -limit, limit);
  const V n = maths::nearest<T>(x, std::numbers::log2e);
  return maths::scaled_exp<T>(maths::less_ln2_times<T>(x, n), n);
}

template <class V>
V formulas::two_to_the(V x) {
  using T = typename V::value_type;
  constexpr T limit = maths::by_type<T>(152, 1080);
  x = maths::clamped<T>(x, -limit, limit);
  const V n = maths::nearest<T>(x, 1);
  return maths::scaled_exp<T>((x - n) * V(std::numbers::ln2), n);
}

template <class V>
V formulas::ten_to_the(V x) {
  using T = typename V::value_type;
  constexpr T limit = maths::by_type<T>(46, 325);
  x = maths::clamped<T>(x, -limit, limit);
  const V n = maths::nearest<T>(x, std::numbers::ln10 / std::numbers::ln2);
  return maths::scaled_exp<T>(negated_multiply_add(n, V(maths::log10_2_low<T>),
                                                   negated_multiply_add(n, V(maths::log10_2_high<T>), x)) *
                                  V(std::numbers::ln10),
                              n);
}

template <class V>
V formulas::exponential_less_one(V x) {
  using T = typename V::value_type;
  const V limited = maths::clamped<T>(x, -40, maths::by_type<T>(89, 710));
  const V n = maths::nearest<T>(limited, std::numbers::log2e);
  const V half_scale = maths::two_to<T>(n - T(1));  // 2^n itself may overflow before the result does.
  const V half = multiply_add(half_scale, maths::small_expm1<T>(maths::less_ln2_times<T>(limited, n)),
                              half_scale - T(0.5));
  return xsimd::select(xsimd::abs(x) < V(0x1p-60), x, half + half);
}

template <class V>
[[gnu::always_inline]] inline V formulas::hyperbolic_tangent(V x) {
  using T = typename V::value_type;
  const V a = at_most(xsimd::abs(x), V(20));
  const V n = maths::nearest<T>(a, 2 * std::numbers::log2e);
  const V scale = maths::two_to<T>(n);
  // One part of ln 2 is enough, since its error matters less the larger n is.
  const V e = multiply_add(scale, maths::small_expm1<T>(negated_multiply_add(n, V(std::numbers::ln2), a + a)),
                           scale - T(1));
  return times_sign_of(e / (e + T(2)), x);
}

template <class V>
[[gnu::always_inline]] inline V formulas::bell(V a, double scale) {
  using T = typename V::value_type;
  // The square is not rounded before most of it has cancelled, which would cost as many ulp as it is large.
  constexpr auto upper_half = ~maths::Word<T>{0} << ((maths::mantissa<T> / 2) + 1);
  const V high = maths::fuses ? a : vec_of<T>(maths::words_of<T>(a) & upper_half);
  const V factor = high * T(-scale);
  const V n = maths::nearest<T>(a * a, -scale * std::numbers::log2e);
  V r = negated_multiply_add(n, V(maths::ln2_low<T>), multiply_add(factor, high, n * -maths::ln2_high<T>));
  if constexpr (!maths::fuses) r -= (a - high) * (a + high) * T(scale);
  return maths::scaled_exp<T>(r, n);
}

template <class V>
[[gnu::always_inline]] inline V formulas::tail_over_bell(V a) {
  using Fit = Coefficients<typename V::value_type>;
  return maths::polynomial(Fit::tail, a) / maths::polynomial(Fit::tail_divisor, a);
}

template <class V>
V formulas::small_erf(V x) {
  return multiply_add(x, maths::polynomial(Coefficients<typename V::value_type>::erf, x * x), x);
}

template <class V>
V formulas::logarithm(V x) {
  using T = typename V::value_type;
  const maths::SplitLog<T> split(x);
  return maths::with_log_edges<T>(x, maths::less_ln2_times<T>(split.rest, -split.exponent));
}

template <class V>
V formulas::binary_logarithm(V x) {
  using T = typename V::value_type;
  const maths::SplitLog<T> split(x);
  return maths::with_log_edges<T>(x, multiply_add(split.rest, V(std::numbers::log2e), split.exponent));
}

template <class V>
V formulas::decimal_logarithm(V x) {
  using T = typename V::value_type;
  const maths::SplitLog<T> split(x);
  const V small = multiply_add(split.rest, V(std::numbers::log10e), split.exponent * maths::log10_2_low<T>);
  return maths::with_log_edges<T>(x, multiply_add(split.exponent, V(maths::log10_2_high<T>), small));
}

template <class V>
V formulas::sine(V x) {
  using T = typename V::value_type;
  const maths::Angle<T> angle(x);
  return maths::or_lane_by_lane<T>(angle.valid, angle.sine_after(0), [](T a, T) { return std::sin(a); }, x);
}

template <class V>
V formulas::cosine(V x) {
  using T = typename V::value_type;
  const maths::Angle<T> angle(x);
  return maths::or_lane_by_lane<T>(angle.valid, angle.sine_after(1), [](T a, T) { return std::cos(a); }, x);
}

template <class V>
V formulas::tangent(V x) {
  using T = typename V::value_type;
  const maths::Angle<T> angle(x);
  return maths::or_lane_by_lane<T>(
      angle.valid, angle.sine_after(0) / angle.sine_after(1), [](T a, T) { return std::tan(a); }, x);
}

template <class V>
V formulas::floored_quotient(V a, V b) {
  if constexpr (std::is_integral_v<V>) {
    return special::divide_floored(a, b).quotient;
  } else {
    using T = typename V::value_type;
    const maths::Division<T> division(a, b);
    return maths::or_lane_by_lane<T>(
        division.valid, division.quotient, [](T x, T y) { return special::divide_floored(x, y).quotient; }, a,
        b);
  }
}

template <class V>
V formulas::floored_remainder(V a, V b) {
  if constexpr (std::is_integral_v<V>) {
    return special::divide_floored(a, b).remainder;
  } else {
    using T = typename V::value_type;
    const maths::Division<T> division(a, b);
    return maths::or_lane_by_lane<T>(
        division.valid, division.remainder, [](T x, T y) { return special::divide_floored(x, y).remainder; },
        a, b);
  }
}

}  // namespace xg::kernels
