#include "common.hpp"

namespace {

// Outside xg, as users' code is.
template <class T>
std::vector<T> every_function(const T& x) {
  using namespace std;
  T y = 2;
  y += x;
  y *= x;
  y /= 3;
  return vector<T>{y,
                   +x - -x,
                   fabs(-x),
                   floor(7 * x),
                   ceil(7 * x),
                   round(x * 0 + 2.5),
                   trunc(-7 * x),
                   sqrt(x),
                   cbrt(-x),
                   exp(x),
                   exp2(x),
                   expm1(x),
                   log(x),
                   log2(x),
                   log10(x),
                   log1p(x),
                   sin(x),
                   cos(x),
                   tan(x),
                   asin(x),
                   acos(x),
                   atan(x),
                   sinh(x),
                   cosh(x),
                   tanh(x),
                   asinh(x),
                   acosh(1 + x),
                   atanh(x),
                   erf(x),
                   erfc(x),
                   lgamma(x),
                   pow(x, 3),
                   pow(2.0, x),
                   pow(x, x),
                   atan2(x, y),
                   hypot(x, y),
                   fmod(-9 * x, y),
                   fmax(x, y),
                   fmin(x, y),
                   max(x, y)};
}

}  // namespace

namespace xg {
namespace {

template <class T>
T newton_square_root(const T& a) {
  using std::abs;
  T x = 1.0;
  while (abs(x * x - a) > 4 * std::numeric_limits<T>::epsilon() * a) x -= (x - a / x) / 2;
  return x;
}

TEST_CASE("generic code runs on Real, branches and all") {
  const auto f = [](const Tensor& a) { return newton_square_root(Real(a)).tensor(); };
  CHECK(number(f(scalar(9.0))) == doctest::Approx(3).epsilon(1e-14));
  CHECK(number(grad(f)(scalar(9.0))) == doctest::Approx(1.0 / 6).epsilon(1e-12));
  CHECK(number(grad(grad(f))(scalar(9.0))) == doctest::Approx(-1.0 / 108).epsilon(1e-9));
  CHECK_FAILS("shape (2)", Real(ones({2})));
  CHECK(printed(Real(1.5)) == "1.5");
  CHECK_FALSE(Real(NAN) >= 0);
}

TEST_CASE("Real's maths is that of <cmath>, with derivatives that match differences") {
  const double at = 0.37;
  const Numbers expected = every_function(at);
  const Numbers ahead = every_function(at + 1e-6);
  const Numbers behind = every_function(at - 1e-6);
  const auto stacked = [&](const Tensor& x) {
    Tensors values;
    for (const Real& value : every_function(Real(x))) values.push_back(value.tensor());
    return stack(values);
  };
  const auto [values, slopes] = jvp(stacked, scalar(at), scalar(1.0));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    CHECK(numbers(values)[i] == doctest::Approx(expected[i]).epsilon(1e-14));
    CHECK(numbers(slopes)[i] == doctest::Approx((ahead[i] - behind[i]) / 2e-6).epsilon(1e-8));
  }
}

}  // namespace
}  // namespace xg
