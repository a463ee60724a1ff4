#pragma once
#include "xgrad/dtype.hpp"
#include "xgrad/shape.hpp"

namespace xg {

/// Typed, strided memory that somebody else owns: what kernels read and write.
struct Array {
  void* data = nullptr;  ///< The element whose indices are all zero.
  Index size = 1;        ///< The product of `shape`.
  DType dtype = DType::f32;
  bool row_major = true;  ///< Dense, with the last axis fastest.
  Shape shape;
  Strides strides;

  Array() = default;
  /// Dense and row-major.
  Array(void* start, DType type, const Shape& extents)
      : data(start), dtype(type), shape(extents), strides(extents) {
    Index count = 1;
    for (Index* stride = strides.end(); stride != strides.begin();) {
      const Index extent = *--stride;
      *stride = count;
      count = static_cast<Index>(static_cast<std::uint64_t>(count) * static_cast<std::uint64_t>(extent));
    }
    size = count;
  }
  Array(void* start, DType type, const Shape& extents, const Strides& steps);

  Index rank() const { return shape.size(); }
  Index bytes() const { return size * size_of(dtype); }
  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

}  // namespace xg
