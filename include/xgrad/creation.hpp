#pragma once
#include "xgrad/pointwise.hpp"

namespace xg {

Tensor zeros(const Shape& shape, DType dtype = DType::f32);
Tensor ones(const Shape& shape, DType dtype = DType::f32);
/// `value` is a number, or a tensor that broadcasts to `shape`.
Tensor full(const Shape& shape, const Operand& value, DType dtype = DType::f32);

inline Tensor zeros_like(const Tensor& x) { return zeros(x.shape(), x.dtype()); }
inline Tensor ones_like(const Tensor& x) { return ones(x.shape(), x.dtype()); }
inline Tensor full_like(const Tensor& x, const Operand& value) { return full(x.shape(), value, x.dtype()); }

/// The numbers from `start` up to, not including, `stop`: int64 if all three are integers, and otherwise
/// float32.
Tensor arange(const Operand& start, const Operand& stop, const Operand& step = 1);
Tensor arange(const Operand& start, const Operand& stop, const Operand& step, DType dtype);
inline Tensor arange(const Operand& stop) { return arange(0, stop); }

/// `count` evenly spaced numbers, with both ends.
Tensor linspace(double start, double stop, Index count = 50, DType dtype = DType::f32);

/// Ones along diagonal `offset`.
Tensor eye(Index rows, Index columns, Index offset = 0, DType dtype = DType::f32);
inline Tensor eye(Index size, DType dtype = DType::f32) { return eye(size, size, 0, dtype); }

}  // namespace xg
