#pragma once
#include <cmath>
#include <compare>
#include <limits>
#include <ostream>

#include "xgrad/pointwise.hpp"

namespace xg {

/// A float64 that records what is done to it, for code that is templated on its number type. Its maths
/// is found by argument-dependent lookup, and means what it does in <cmath>. Comparisons read the value.
class Real {
 public:
  Real(double value = 0) : tensor_(scalar(value)) {}
  /// From a tensor with no axes. Gradients flow through it.
  explicit Real(const Tensor& x) : tensor_(x.dtype() == DType::f64 ? x : cast(x, DType::f64)) {
    if (x.rank() != 0) fail("Real", "the tensor has shape ", x.shape(), "; index it down to no axes");
  }

  const Tensor& tensor() const { return tensor_; }
  double value() const { return tensor_.item<double>(); }
  explicit operator double() const { return value(); }

  friend Real operator+(const Real& a, const Real& b) { return Real(a.tensor_ + b.tensor_); }
  friend Real operator-(const Real& a, const Real& b) { return Real(a.tensor_ - b.tensor_); }
  friend Real operator*(const Real& a, const Real& b) { return Real(a.tensor_ * b.tensor_); }
  friend Real operator/(const Real& a, const Real& b) { return Real(a.tensor_ / b.tensor_); }
  Real& operator+=(const Real& other) { return *this = *this + other; }
  Real& operator-=(const Real& other) { return *this = *this - other; }
  Real& operator*=(const Real& other) { return *this = *this * other; }
  Real& operator/=(const Real& other) { return *this = *this / other; }
  Real operator-() const { return Real(-tensor_); }
  Real operator+() const { return *this; }

  friend bool operator==(const Real& a, const Real& b) { return a.value() == b.value(); }
  friend std::partial_ordering operator<=>(const Real& a, const Real& b) { return a.value() <=> b.value(); }
  friend std::ostream& operator<<(std::ostream& out, const Real& x) { return out << x.value(); }

  friend Real abs(const Real& x) { return Real(xg::abs(x.tensor_)); }
  friend Real floor(const Real& x) { return Real(xg::floor(x.tensor_)); }
  friend Real ceil(const Real& x) { return Real(xg::ceil(x.tensor_)); }
  friend Real sqrt(const Real& x) { return Real(xg::sqrt(x.tensor_)); }
  friend Real exp(const Real& x) { return Real(xg::exp(x.tensor_)); }
  friend Real exp2(const Real& x) { return Real(xg::exp2(x.tensor_)); }
  friend Real expm1(const Real& x) { return Real(xg::expm1(x.tensor_)); }
  friend Real log(const Real& x) { return Real(xg::log(x.tensor_)); }
  friend Real log2(const Real& x) { return Real(xg::log2(x.tensor_)); }
  friend Real log10(const Real& x) { return Real(xg::log10(x.tensor_)); }
  friend Real log1p(const Real& x) { return Real(xg::log1p(x.tensor_)); }
  friend Real sin(const Real& x) { return Real(xg::sin(x.tensor_)); }
  friend Real cos(const Real& x) { return Real(xg::cos(x.tensor_)); }
  friend Real tan(const Real& x) { return Real(xg::tan(x.tensor_)); }
  friend Real asin(const Real& x) { return Real(xg::asin(x.tensor_)); }
  friend Real acos(const Real& x) { return Real(xg::acos(x.tensor_)); }
  friend Real atan(const Real& x) { return Real(xg::atan(x.tensor_)); }
  friend Real sinh(const Real& x) { return Real(xg::sinh(x.tensor_)); }
  friend Real cosh(const Real& x) { return Real(xg::cosh(x.tensor_)); }
  friend Real tanh(const Real& x) { return Real(xg::tanh(x.tensor_)); }
  friend Real asinh(const Real& x) { return Real(xg::asinh(x.tensor_)); }
  friend Real acosh(const Real& x) { return Real(xg::acosh(x.tensor_)); }
  friend Real atanh(const Real& x) { return Real(xg::atanh(x.tensor_)); }
  friend Real erf(const Real& x) { return Real(xg::erf(x.tensor_)); }
  friend Real erfc(const Real& x) { return Real(xg::erfc(x.tensor_)); }
  friend Real lgamma(const Real& x) { return Real(xg::lgamma(x.tensor_)); }
  friend Real pow(const Real& a, const Real& b) { return Real(xg::pow(a.tensor_, b.tensor_)); }
  friend Real atan2(const Real& a, const Real& b) { return Real(xg::atan2(a.tensor_, b.tensor_)); }
  friend Real hypot(const Real& a, const Real& b) { return Real(xg::hypot(a.tensor_, b.tensor_)); }
  friend Real pow(const Real& x, double exponent) { return Real(xg::pow(x.tensor_, exponent)); }
  friend Real fabs(const Real& x) { return abs(x); }
  friend Real cbrt(const Real& x) { return Real(sign(x.tensor_)) * pow(abs(x), 1.0 / 3); }
  friend Real trunc(const Real& x) { return std::trunc(x.value()); }
  friend Real round(const Real& x) { return std::round(x.value()); }
  friend Real fmod(const Real& a, const Real& b) {
    return Real(sign(a.tensor_) * remainder(abs(a).tensor_, abs(b).tensor_));
  }
  friend Real fmax(const Real& a, const Real& b) { return isnan(a) || a < b ? b : a; }
  friend Real fmin(const Real& a, const Real& b) { return isnan(a) || b < a ? b : a; }
  friend bool isnan(const Real& x) { return std::isnan(x.value()); }
  friend bool isinf(const Real& x) { return std::isinf(x.value()); }
  friend bool isfinite(const Real& x) { return std::isfinite(x.value()); }

 private:
  Tensor tensor_;
};

}  // namespace xg

template <>
class std::numeric_limits<xg::Real> : public std::numeric_limits<double> {};
