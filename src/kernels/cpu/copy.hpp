#pragma once
#include "kernels/memory.hpp"
#include "xgrad/array.hpp"

namespace xg::kernels {

/// Copies between any two layouts of one dtype. `from` is broadcast to `to`'s shape.
void copy(const Array& from, const Array& to);

/// Sets every element to zero.
void fill_zero(const Array& to);

/// An operand with the dense strides that a kernel wants: itself if it has them, otherwise a copy.
class Packed {
 public:
  /// Row-major.
  explicit Packed(const Array& source);
  Packed(const Array& source, const Strides& strides);

  template <class T>
  const T* as() const {
    return static_cast<const T*>(data_);
  }

 private:
  Scratch<std::byte> copy_;
  const void* data_;
};

/// Writes `to[column * to_stride + row] = from[row * from_stride + column]`, on this thread.
template <class T>
using Transpose = void (*)(const T* from, Index from_stride, T* to, Index to_stride, Index rows,
                           Index columns);

template <class T>
struct TransposeLoops {
  Transpose<T> transpose;
};

/// Rows of elements, and the steps between both.
struct StridedRows {
  void* data;
  Index row_step, step;
};

/// Copies on this thread.
using CopyRows = void (*)(StridedRows from, StridedRows to, Index rows, Index length);
CopyRows rows_copier(DType dtype);

struct CopyLoops {
  CopyRows (*for_dtype)(DType dtype);
};

}  // namespace xg::kernels
