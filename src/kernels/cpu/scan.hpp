// Running totals along one axis, kept in float64 or int64. `out` is row-major, with `x`'s shape and dtype.
#pragma once
#include "xgrad/array.hpp"

namespace xg::kernels {

struct Scan {
  Index axis;
  bool backwards = false;
  bool operator==(const Scan&) const = default;
};

void running_sum(const Scan& scan, const Array& x, const Array& out);
void running_product(const Scan& scan, const Array& x, const Array& out);

/// A running sum of floats whose total is multiplied by `links[i]` as it passes between `i` and `i + 1`.
/// A total of zero stays zero, whatever the link.
void linked_sum(const Scan& scan, const Array& x, const Array& links, const Array& out);

}  // namespace xg::kernels
