// Functions of single numbers, for formulas that leave their vector form for rare arguments.
#pragma once
#include <concepts>

namespace xg::kernels::special {

double log_gamma(double x);

/// Python's `a // b` and `a % b`.
template <class T>
struct Floored {
  T quotient, remainder;
};

Floored<double> divide_floored(double a, double b);

/// It never traps: the lowest integer over -1 wraps around, and ops refuse a divisor of zero beforehand.
template <std::integral T>
[[gnu::always_inline]] inline Floored<T> divide_floored(T a, T b) {
  if (b == 0) return {0, 0};
  if constexpr (std::signed_integral<T>) {
    if (b == -1) return {-a, 0};
    if (a % b != 0 && (a < 0) != (b < 0)) return {(a / b) - 1, (a % b) + b};
  }
  return {static_cast<T>(a / b), static_cast<T>(a % b)};
}

}  // namespace xg::kernels::special
