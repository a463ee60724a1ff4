#pragma once
#include "kernels/cpu/matrix/conv.hpp"
#include "ops/nn/geometry.hpp"

namespace xg::ops {

/// A convolution ties three tensors together, and each is bilinear in the other two. So one op, which
/// computes any one from the others, is its own derivative.
struct ConvSettings {
  /// In the order of the op's inputs. A bias may follow when the result is y.
  enum Role : std::uint8_t { x, y, w };
  kernels::ConvGeometry geometry;
  Role result;
  bool operator==(const ConvSettings&) const = default;
};

}  // namespace xg::ops
