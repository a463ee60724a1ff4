// Ops on each element. Operands broadcast as in NumPy. Tensors promote along
// bool < uint8 < int32 < int64 < float32 < float64, and a C++ number raises only the category.
#pragma once
#include "xgrad/variable.hpp"

namespace xg {

/// A parameter that takes a Tensor, a Variable or a C++ number.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(const Variable& variable) : read_(variable.value()), tensor_(&read_) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : real_(static_cast<double>(number)) {
    if constexpr (std::is_integral_v<T>) {
      integer_ = static_cast<Index>(number);
      category_ = std::is_same_v<T, bool> ? DType::boolean : DType::i64;
    }
  }
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;
  ~Operand() = default;

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  /// For a number: bool, int64 or float32.
  DType category() const { return category_; }
  double real() const { return real_; }
  Index integer() const { return integer_; }

 private:
  Tensor read_;
  const Tensor* tensor_ = nullptr;
  double real_ = 0;
  Index integer_ = 0;
  DType category_ = DType::f32;
};

/// Floats become integers by truncation, saturating at the ends, with NaN as 0.
Tensor cast(const Tensor& x, DType dtype);

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
/// True division: integers give float32.
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator-(const Tensor& x);

// These rebind the handle. Other handles keep the old value.
inline Tensor& operator+=(Tensor& a, const Operand& b) { return a = a + b; }
inline Tensor& operator-=(Tensor& a, const Operand& b) { return a = a - b; }
inline Tensor& operator*=(Tensor& a, const Operand& b) { return a = a * b; }
inline Tensor& operator/=(Tensor& a, const Operand& b) { return a = a / b; }

Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);

/// The branch that is not taken gets a zero gradient, even where its own derivative is infinite or NaN.
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);

/// NaN wins. Equal operands share the gradient.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);

/// `minimum(maximum(x, low), high)`. At a bound the gradient goes to `x`.
Tensor clip(const Tensor& x, const Operand& low, const Operand& high);

// These take anything that is not zero as true.
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_xor(const Tensor& a, const Tensor& b);
Tensor logical_not(const Tensor& x);

Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);

// In this group integers keep their type.
inline Tensor neg(const Tensor& x) { return -x; }
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor square(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);
/// Python's `//` and `%`: the remainder has the divisor's sign. An integer divisor of zero is an Error.
Tensor floor_divide(const Operand& a, const Operand& b);
Tensor remainder(const Operand& a, const Operand& b);
Tensor pow(const Operand& base, const Operand& exponent);

inline Tensor reciprocal(const Tensor& x) { return 1 / x; }
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
/// `sqrt(a * a + b * b)`, which overflows only if the result does.
Tensor hypot(const Operand& a, const Operand& b);

Tensor exp(const Tensor& x);
Tensor exp2(const Tensor& x);
Tensor exp10(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor log1p(const Tensor& x);

Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor atan2(const Operand& y, const Operand& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);

Tensor erf(const Tensor& x);
Tensor erfc(const Tensor& x);
Tensor lgamma(const Tensor& x);
Tensor digamma(const Tensor& x);
/// Derivative `order` of digamma.
Tensor polygamma(int order, const Tensor& x);

}  // namespace xg
