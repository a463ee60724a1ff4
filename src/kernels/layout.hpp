// Arithmetic on shapes and strides.
#pragma once
#include "xgrad/array.hpp"

namespace xg::kernels {

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

Strides row_major_strides(const Shape& shape);

/// Dense strides under which the axes lie in memory in `order`, slowest first.
Strides strides_in_order(const Shape& shape, const Shape& order);

/// The axes from the largest stride to the smallest. Axes that do not move keep their places.
Shape memory_order(const Shape& shape, const Strides& strides);

/// Whether the elements fill a block of memory that starts at `data`, in some order of the axes.
bool is_dense(const Array& array);

/// The strides that read `array` as if it were broadcast to `shape`.
Strides broadcast_strides(const Array& array, const Shape& shape);

/// The same memory with axis `i` taken from axis `order[i]`.
Array permuted(const Array& array, const Shape& order);

/// Whether the two step through memory alike. They have one shape.
bool same_strides(const Array& a, const Array& b);

}  // namespace xg::kernels
