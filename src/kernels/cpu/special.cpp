#include "kernels/cpu/special.hpp"

#include <cmath>

namespace xg::kernels::special {

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);  // std::lgamma writes a global.
}

Floored<double> divide_floored(double a, double b) {
  const double truncated = std::fmod(a, b);
  if (b == 0) return {a / b, truncated};
  const double whole = std::nearbyint((a - truncated) / b);
  if (truncated != 0 && (truncated < 0) != (b < 0)) return {whole - 1, truncated + b};
  return {whole == 0 ? std::copysign(0.0, a / b) : whole, std::copysign(truncated, b)};
}

}  // namespace xg::kernels::special
