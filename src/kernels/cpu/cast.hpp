#pragma once
#include "xgrad/array.hpp"

namespace xg::kernels {

/// Converts between any two dtypes and layouts of one shape. Floats round to nearest. A float
/// becomes an integer by truncation, saturating at the ends, with NaN as 0. Integers wrap.
void cast(const Array& from, const Array& to);

struct CastLoops {
  using Loop = void (*)(const void* from, void* to, Index begin, Index end);
  /// Null for a pair of dtypes that has no loop for this instruction set.
  Loop (*common_loop)(DType from, DType to);
};

}  // namespace xg::kernels
