// Assertions about tensors and errors.
#pragma once
#include <doctest/doctest.h>

#include <limits>
#include <string>
#include <vector>

#include "xgrad/tensor.hpp"

namespace xg::table {

inline constexpr float inf = std::numeric_limits<float>::infinity();
inline constexpr float nan = std::numeric_limits<float>::quiet_NaN();

/// Checks the shapes, and each element to within `tolerance` of the largest expected one, or of 1.
void check_close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected, double tolerance);

/// Whether the elements, in row-major order, are each these to a relative `tolerance`. NaN equals NaN.
bool holds(const Tensor& x, const std::vector<double>& expected, double tolerance = 0);

/// The message of the xg::Error that an expression throws, or "no error".
#define ERROR_OF(...)                  \
  [&]() -> std::string {               \
    try {                              \
      static_cast<void>(__VA_ARGS__);  \
    } catch (const xg::Error& error) { \
      return error.what();             \
    }                                  \
    return "no error";                 \
  }()

/// Checks that a message starts with `[op]` and includes `cause`.
void check_error(const std::string& message, const std::string& op, const std::string& cause);

}  // namespace xg::table
