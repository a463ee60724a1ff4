#include "compare.hpp"

#include <algorithm>
#include <cmath>

namespace xg::table {
namespace {

bool within(double actual, double expected, double allowed) {
  if (!std::isfinite(expected)) return actual == expected || (std::isnan(actual) && std::isnan(expected));
  return std::abs(actual - expected) <= allowed;
}

}  // namespace

void check_close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t result = 0; result < actual.size(); ++result) {
    CAPTURE(result);
    CHECK(actual[result].shape() == expected[result].shape());
    if (actual[result].shape() != expected[result].shape()) continue;
    const auto got = actual[result].to_vector<double>();
    const auto wanted = expected[result].to_vector<double>();
    double scale = 1;
    for (const double value : wanted) scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
    std::size_t i = 0;
    while (i < got.size() && within(got[i], wanted[i], tolerance * scale)) ++i;
    CHECK_MESSAGE(i == got.size(), "it is ", got[i], ", not ", wanted[i], ": off by ", got[i] - wanted[i]);
  }
}

bool holds(const Tensor& x, const std::vector<double>& expected, double tolerance) {
  const auto actual = x.to_vector<double>();
  const bool equal = std::ranges::equal(actual, expected, [&](double got, double wanted) {
    return within(got, wanted, tolerance * std::abs(wanted));
  });
  if (!equal) MESSAGE("the tensor is ", x);
  return equal;
}

void check_error(const std::string& message, const std::string& op, const std::string& cause) {
  CHECK_MESSAGE((message.starts_with('[' + op + "] ") && message.find(cause) != std::string::npos),
                "expected [", op, "] and \"", cause, "\" in: ", message);
}

}  // namespace xg::table
