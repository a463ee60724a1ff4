// From a DType to its C++ type: `with_float(dtype, [&]<class T> { ... })`. Ops check dtypes first.
#pragma once
#include <cstdint>

#include "xgrad/dtype.hpp"

namespace xg::kernels {

template <class F>
decltype(auto) with_float(DType dtype, F&& f) {
  return dtype == DType::f32 ? f.template operator()<float>() : f.template operator()<double>();
}

/// The six types that compute.
template <class F>
decltype(auto) with_number(DType dtype, F&& f) {
  switch (dtype) {
    case DType::boolean: return f.template operator()<bool>();
    case DType::u8: return f.template operator()<std::uint8_t>();
    case DType::i32: return f.template operator()<std::int32_t>();
    case DType::i64: return f.template operator()<std::int64_t>();
    default: return with_float(dtype, f);
  }
}

/// An unsigned integer as wide as `dtype`, for kernels that only move elements.
template <class F>
decltype(auto) with_bits(DType dtype, F&& f) {
  switch (size_of(dtype)) {
    case 1: return f.template operator()<std::uint8_t>();
    case 2: return f.template operator()<std::uint16_t>();
    case 4: return f.template operator()<std::uint32_t>();
    default: return f.template operator()<std::uint64_t>();
  }
}

}  // namespace xg::kernels
