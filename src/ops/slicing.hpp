#pragma once
#include "ops/common.hpp"

namespace xg::ops {

inline Region whole(Index rank) { return {Shape::filled(rank, 0), Shape::filled(rank, 1)}; }

struct Located {
  Strides strides;
  Index offset = 0;
};
/// How a region lies in the memory of `x`.
Located locate(const Array& x, const Region& region);

/// Zeros of `shape`, with each part added into its region. Its axes lie in memory in the order of `like`,
/// so that the gradient of a transposed view turns back into a row-major one with no copy.
Tensor embed(const Shape& shape, const Strides& like, std::span<const Tensor> parts,
             std::span<const Region> regions);

/// A copy of `x` with `part`, which has its dtype, in place of what lies at `region`.
Tensor paste(const Tensor& x, const Tensor& part, const Region& region);

}  // namespace xg::ops
