// The vector formulas against long double libm, over all magnitudes and at the special values.
// XGRAD_TEST_SAMPLES sets how densely, and has the worst errors printed.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "compare.hpp"
#include "xgrad/graph.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/runtime.hpp"

namespace xg::table {
namespace {

using Exact = long double;
using Numbers = std::vector<double>;

struct Function {
  const char* name;
  Tensor (*computed)(const Tensor& x, const Tensor& y);
  Exact (*exact)(Exact x, Exact y);
  double ulps;
  /// Errors count in ulps of this where it is above the result: near a zero that cancellation makes, or
  /// where the function magnifies the rounding of an intermediate.
  Exact (*scale)(Exact x, Exact result, Exact least_normal) = [](Exact, Exact result, Exact) {
    return result;
  };
};

#define FUNCTION(name, computed, exact, ...)                                         \
  {name, [](const Tensor& x, [[maybe_unused]] const Tensor& y) { return computed; }, \
   [](Exact x, [[maybe_unused]] Exact y) -> Exact { return exact; }, __VA_ARGS__}
#define UNARY(name, ulps) FUNCTION(#name, name(x), name##l(x), ulps)
#define SCALE(...)                                            \
  []([[maybe_unused]] Exact x, [[maybe_unused]] Exact result, \
     [[maybe_unused]] Exact least_normal) -> Exact { return __VA_ARGS__; }

Tensor slope(Tensor (*f)(const Tensor&), const Tensor& x) {
  const Graph graph;
  return graph.grad(sum(f(x)), x);
}

Exact times(Exact factor, Exact x) { return factor == 0 ? 0 : factor * x; }
/// A subnormal factor has lost digits that multiplying it by x would bring back.
Exact lost_digits(Exact x, Exact least_normal) { return least_normal * std::fmin(std::abs(x), 1000); }
Exact logistic(Exact x) { return 1 / (1 + expl(-x)); }
Exact normal_cdf(Exact x) { return erfcl(-x / sqrtl(2)) / 2; }
Exact normal_pdf(Exact x) { return expl(-x * x / 2) / sqrtl(2 * std::numbers::pi_v<Exact>); }
Exact gelu_inner(Exact x) { return sqrtl(8 / std::numbers::pi_v<Exact>) * (x + (0.044715L * x * x * x)); }
Tensor plain_gelu(const Tensor& x) { return gelu(x); }

Exact python_remainder(Exact a, Exact b) {
  const Exact r = fmodl(a, b);
  return r != 0 && (r < 0) != (b < 0) ? r + b : r;
}

// clang-format off
const Function unary[] = {
    UNARY(floor, 0), UNARY(ceil, 0), FUNCTION("round", round(x), nearbyintl(x), 0), FUNCTION("abs", abs(x), fabsl(x), 0),
    UNARY(sqrt, 0.501), FUNCTION("rsqrt", rsqrt(x), 1 / sqrtl(x), 1.5),
    UNARY(exp, 1.5), UNARY(exp2, 1.5), FUNCTION("exp10", exp10(x), powl(10, x), 2), UNARY(expm1, 2.5),
    UNARY(log, 1.5), UNARY(log2, 2.5), UNARY(log10, 2.5), UNARY(log1p, 2),
    UNARY(sin, 2), UNARY(cos, 2), UNARY(tan, 4), UNARY(asin, 4), UNARY(acos, 4), UNARY(atan, 3),
    UNARY(sinh, 3.5), UNARY(cosh, 3), UNARY(tanh, 3), UNARY(asinh, 3), UNARY(acosh, 3.5), UNARY(atanh, 3),
    UNARY(erf, 2.5), UNARY(erfc, 8), FUNCTION("lgamma", lgamma(x), lgammal(x), 6),
    FUNCTION("sigmoid", sigmoid(x), logistic(x), 3),
    FUNCTION("sigmoid'", slope(sigmoid, x), logistic(x) * logistic(-x), 5),
    FUNCTION("silu", silu(x), times(logistic(x), x), 4, SCALE(lost_digits(x, least_normal))),
    FUNCTION("silu'", slope(silu, x), logistic(x) + times(logistic(x) * logistic(-x), x), 7, SCALE(logistic(x) + lost_digits(x, least_normal))),
    FUNCTION("elu", elu(x), x > 0 ? x : expm1l(x), 2),
    FUNCTION("softplus", softplus(x), x > 0 ? x + log1pl(expl(-x)) : log1pl(expl(x)), 3),
    FUNCTION("gelu", gelu(x), times(normal_cdf(x), x), instruction_set() == "baseline" ? 12.0 : 8.0),
    FUNCTION("gelu'", slope(plain_gelu, x), normal_cdf(x) + times(normal_pdf(x), x), 8, SCALE(normal_cdf(x) + lost_digits(x, least_normal))),
    FUNCTION("gelu_tanh", gelu(x, {GeluForm::tanh}), times(logistic(gelu_inner(x)), x), 5, SCALE((x < 0 ? times(result, gelu_inner(x)) : 0) + lost_digits(x, least_normal))),
};

const Function binary[] = {
    FUNCTION("pow", pow(x, y), powl(x, y), 1),
    FUNCTION("atan2", atan2(x, y), atan2l(x, y), 4),
    FUNCTION("hypot", hypot(x, y), hypotl(x, y), 2.5),
    FUNCTION("remainder", remainder(x, y), python_remainder(x, y), 0.501),
    FUNCTION("floor_divide", floor_divide(x, y), y == 0 ? x / y : roundl((x - fmodl(x, y)) / y) - (python_remainder(x, y) != fmodl(x, y)), 2),
};
// clang-format on

template <class T>
Numbers special_values() {
  using Limits = std::numeric_limits<T>;
  Numbers values{
      0, Limits::denorm_min(), Limits::min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  for (const T x : {T(0.5), T(1), T(1.5), T(2), T(3), std::numbers::pi_v<T>, std::log(Limits::max()),
                    1 / Limits::epsilon()})
    values.insert(values.end(), {x, std::nextafter(x, T(0)), std::nextafter(x, Limits::max())});
  for (std::size_t i = 0, count = values.size(); i < count; ++i) values.push_back(-values[i]);
  return values;
}

/// Over every exponent, over the ranges in which functions saturate, and near multiples of a right angle.
template <class T>
Numbers random_values(unsigned seed) {
  using Limits = std::numeric_limits<T>;
  const char* more = std::getenv("XGRAD_TEST_SAMPLES");
  const int count = more != nullptr ? std::stoi(more) : 1500;
  std::mt19937_64 engine(seed);
  const auto within = [&](double limit) {
    return (static_cast<double>(engine() >> 11) * 0x1p-52 - 1) * limit;
  };
  Numbers values;
  for (int i = 0; i < count; ++i) {
    const auto exponent = static_cast<int>(within(Limits::max_exponent + Limits::digits));
    for (const double x :
         {std::ldexp(within(2), exponent), std::ldexp(within(2), exponent % 32), within(1.1), within(4),
          within(16), within(110), within(760), std::round(within(1e5)) * std::numbers::pi / 2})
      values.push_back(static_cast<T>(x));
  }
  std::ranges::shuffle(values, engine);
  return values;
}

template <class T>
void check_function(const Function& f, const Numbers& xs, const Numbers& ys) {
  using Limits = std::numeric_limits<T>;
  const auto as_tensor = [](Numbers values) {
    return cast(adopt(std::move(values), {std::ssize(values)}), dtype_of<T>);
  };
  const Numbers results = f.computed(as_tensor(xs), as_tensor(ys)).template to_vector<double>();
  double worst = 0;
  std::size_t at = 0;
  for (std::size_t i = 0; i < xs.size(); ++i) {
    const Exact exact = f.exact(xs[i], ys[i]);
    if (static_cast<T>(exact) == results[i] || (std::isnan(exact) && std::isnan(results[i]))) continue;
    const Exact size =
        std::fmax(std::fmax(std::abs(exact), std::abs(f.scale(xs[i], exact, Limits::min()))), Limits::min());
    const auto bounded = [](Exact x) { return std::clamp<Exact>(x, -Limits::max(), Limits::max()); };
    const auto error = static_cast<double>(std::abs(bounded(results[i]) - bounded(exact)) /
                                           std::ldexp(Exact{Limits::epsilon()}, std::ilogb(bounded(size))));
    if (!(error <= worst)) std::tie(worst, at) = std::pair(std::isnan(error) ? Limits::infinity() : error, i);
  }
  if (std::getenv("XGRAD_TEST_SAMPLES") != nullptr) MESSAGE(std::string(f.name), ": ", worst, " ulp");
  CHECK_MESSAGE(worst <= f.ulps, std::string(f.name), "(", xs[at], ", ", ys[at], ") is ", results[at]);
}

}  // namespace

TEST_CASE_TEMPLATE("functions of one argument are within a few ulp everywhere", T, float, double) {
  Numbers xs = random_values<T>(1);
  std::ranges::copy(special_values<T>(), std::back_inserter(xs));
  for (const Function& f : unary) check_function<T>(f, xs, xs);
}

TEST_CASE_TEMPLATE("functions of two arguments are within a few ulp everywhere", T, float, double) {
  Numbers xs = random_values<T>(1);
  Numbers ys = random_values<T>(2);
  for (const double x : special_values<T>()) {
    for (const double y : special_values<T>()) {
      xs.push_back(x);
      ys.push_back(y);
    }
  }
  for (const Function& f : binary) check_function<T>(f, xs, ys);
}

TEST_CASE("an element's result does not depend on its neighbours") {
  Numbers values = random_values<float>(3);
  values.resize(100);
  const Tensor xs = cast(adopt(std::move(values), {100}), DType::f32);
  for (const Function& f : unary) {
    std::vector<Tensor> alone;
    for (const Tensor& x : unstack(xs)) alone.push_back(f.computed(x, x));
    CHECK_MESSAGE(holds(f.computed(xs, xs), stack(alone).to_vector<double>()), std::string_view(f.name));
  }
}

TEST_CASE("exact results are exact") {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor whole = arange(0, 8, 1, dtype);
    const Tensor tens = cast(tensor({1.0, 10.0, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7}), dtype);
    CHECK(holds(log2(exp2(whole - 3)), {-3, -2, -1, 0, 1, 2, 3, 4}));
    CHECK(holds(log10(tens), whole.to_vector<double>()));
    CHECK(holds(pow(10, whole), tens.to_vector<double>()));
    CHECK(holds(stack({exp(whole(0)), cos(whole(0)), cosh(whole(0)), erfc(whole(0))}), {1, 1, 1, 1}));
    for (const auto odd :
         {sin, tan, asin, atan, sinh, tanh, asinh, atanh, erf, expm1, log1p, sqrt, round, ceil})
      CHECK(holds(1 / odd(-whole(0)), {-inf}));
  }
}

TEST_CASE("16-bit floats decode exactly, and encode to the nearest and from a tie to the even") {
  for (const auto& [dtype, mantissa] : {std::pair(DType::f16, 10), {DType::bf16, 7}}) {
    const int bias = (1 << (14 - mantissa)) - 1;
    const Index finite = Index{(2 * bias) + 1} << mantissa;
    std::vector<std::uint16_t> bits(finite + 2);
    Numbers values(finite + 1);
    for (Index k = 0; k <= finite; ++k) {
      const auto exponent = static_cast<int>(std::max<Index>(k >> mantissa, 1));
      values[k] = std::ldexp(k - ((exponent - 1) << mantissa), exponent - bias - mantissa);
    }
    std::iota(bits.begin(), bits.end(), 0);
    const Tensor exact = tensor(Array(values.data(), DType::f64, {finite + 1}));
    const Tensor limited = exact.at(-1).set(inf);
    const Tensor decoded = cast(tensor(Array(bits.data(), dtype, {finite + 2})), DType::f32);
    CHECK(holds(decoded, concatenate({limited, tensor({nan})}).to_vector<double>()));

    const Tensor ties = (exact(range(0, -1)) + exact(range(1, {}))) / 2;
    const Tensor lower = limited(range(0, -1));
    const Tensor upper = limited(range(1, {}));
    for (const DType source : {DType::f32, DType::f64}) {
      const auto gives = [&, to = dtype](const Tensor& x, const Tensor& expected) {
        return holds(cast(cast(stack({x, -x}), source), to),
                     stack({expected, -expected}).to_vector<double>());
      };
      const Tensor nudge = (ties - lower) / (source == DType::f32 ? 0x1p10 : 0x1p30);
      CHECK(gives(ties, where(remainder(arange(finite), 2) == 0, lower, upper)));
      CHECK(gives(ties - nudge, lower));
      CHECK(gives(ties + nudge, upper));
    }
  }
}

TEST_CASE("a float too large for int32, anywhere in a long row, still becomes its int64") {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const Index position : {0, 63, 64, 130}) {
      const auto with = [&](const Tensor& x, const Operand& value) { return x.at(position).set(value); };
      const Tensor floats = arange(0.5, 131, 1, dtype);
      CHECK(holds(cast(with(floats, 0x1p31), DType::i64),
                  with(arange(131), Index{1} << 31).to_vector<double>()));
      CHECK(holds(cast(with(floats, nan), DType::i64), with(arange(131), 0).to_vector<double>()));
    }
  }
}

TEST_CASE("an int64 that no float64 holds is rounded once") {
  constexpr Index tie = (Index{1} << 60) + (Index{1} << 52);
  CHECK(holds(cast(tensor({tie, tie + 1, -tie - 1}), DType::bf16), {0x1p60, 0x1.02p60, -0x1.02p60}));
}

TEST_CASE("digamma and its derivatives") {
  using std::numbers::egamma, std::numbers::ln2, std::numbers::pi;
  constexpr double apery = 1.2020569031595942854;
  constexpr double at_half = -egamma - (2 * ln2);
  CHECK(holds(digamma(tensor({1.0, 0.5, -0.5, 1e-300, 1e300})),
              {-egamma, at_half, at_half + 2, -1e300, std::log(1e300)}, 5e-14));
  CHECK(holds(digamma(tensor({0.0F, -0.0F, -2.0F, inf, -inf, nan})), {-inf, inf, nan, inf, nan, nan}));
  CHECK(holds(polygamma(1, tensor({1.0, 0.5, -0.5, 0.0, -3.0, 1e20})),
              {pi * pi / 6, pi * pi / 2, (pi * pi / 2) + 4, inf, inf, 1e-20}, 1e-15));
  CHECK(holds(polygamma(2, tensor({1.0, -0.5})), {-2 * apery, 16 - (14 * apery)}, 2e-14));
  CHECK(holds(polygamma(5, scalar(1.0)), {8 * std::pow(pi, 6) / 63}, 2e-15));
}

}  // namespace xg::table
