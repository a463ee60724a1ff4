#pragma once
#include "xgrad/array.hpp"

namespace xg::kernels {

/// `out = a @ b + bias`, in float32 or float64. `a` is (..., m, k) and `b` is (..., k, n), with any
/// strides; their leading axes broadcast to those of `out`, which is (..., m, n) and row-major.
/// `bias` is null or (n). Any size may be zero.
void matmul(const Array& a, const Array& b, const Array* bias, const Array& out);

}  // namespace xg::kernels
