// What the binary formats share about elements that come from a file.
#pragma once
#include <algorithm>
#include <optional>
#include <span>

#include "xgrad/array.hpp"

namespace xg::io {

/// The size of the elements, unless it overflows. Zeros count as ones in that check, to cover strides too.
inline std::optional<Index> bytes_of(const Shape& shape, DType dtype) {
  Index bytes = size_of(dtype);
  for (const Index extent : shape) {
    if (__builtin_mul_overflow(bytes, std::max<Index>(extent, 1), &bytes)) return {};
  }
  return shape.product() * size_of(dtype);
}

/// A C++ bool may only be 0 or 1.
inline void normalize_bools(std::span<std::uint8_t> bytes) {
  for (std::uint8_t& byte : bytes) byte = byte != 0 ? 1 : 0;
}

}  // namespace xg::io
