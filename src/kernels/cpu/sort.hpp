#pragma once
#include "xgrad/array.hpp"

namespace xg::kernels {

/// The positions that sort each row of `x`, or as many of the first as a row of `out` holds. `out` is
/// row-major int64. The sort is stable, and NaN counts as the largest.
void argsort_rows(const Array& x, bool descending, const Array& out);

}  // namespace xg::kernels
