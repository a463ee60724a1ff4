#pragma once
#include "xgrad/array.hpp"

namespace xg::kernels {

/// A stretch of memory, in bytes from some origin.
struct Extent {
  Index begin = 0, end = 0;
  Index bytes() const { return end - begin; }
};

/// The least that holds all of an array whose `data` is at `offset`.
inline Extent extent_of(const Array& array, Index offset = 0) {
  if (array.size == 0) return {offset, offset};
  Extent extent{offset, offset + size_of(array.dtype)};
  for (Index axis = 0; axis < array.rank(); ++axis) {
    const Index reach = (array.shape[axis] - 1) * array.strides[axis] * size_of(array.dtype);
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

}  // namespace xg::kernels
