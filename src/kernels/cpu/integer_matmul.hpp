#pragma once
#include "xgrad/array.hpp"

namespace xg::kernels {

/// As `matmul`, for uint8, int32 and int64. Sums wrap around.
void integer_matmul(const Array& a, const Array& b, const Array& out);

}  // namespace xg::kernels
