#pragma once
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <type_traits>

#include "xgrad/detail/language.hpp"

namespace xg {

/// The first six compute, and promote in this order. The rest only load, save and cast.
enum class DType : std::uint8_t { boolean, u8, i32, i64, f32, f64, i8, i16, u16, u32, u64, f16, bf16 };

constexpr bool computes(DType dtype) { return dtype <= DType::f64; }
constexpr bool is_differentiable(DType dtype) { return dtype == DType::f32 || dtype == DType::f64; }

namespace detail {
inline constexpr std::array<std::uint8_t, 13> dtype_sizes{1, 1, 4, 8, 4, 8, 1, 2, 2, 4, 8, 2, 2};
}

/// The size of one element in bytes.
constexpr std::int64_t size_of(DType dtype) { return detail::dtype_sizes[static_cast<std::size_t>(dtype)]; }

namespace detail {
/// A floating-point type of 16 bits, built in or a class, with this many significant bits.
template <class T, int digits>
concept HalfFloat = std::numeric_limits<T>::digits == digits && !std::numeric_limits<T>::is_integer &&
                    sizeof(T) == 2 && std::is_trivially_copyable_v<T>;
}  // namespace detail

/// A type that a tensor can store: an arithmetic type, those of <stdfloat>, or a class like
/// `xtl::half_float`.
template <class T>
concept Element = (std::is_arithmetic_v<T> && sizeof(T) <= 8) ||
                  (std::is_class_v<T> && (detail::HalfFloat<T, 11> || detail::HalfFloat<T, 8>));

/// The DType that stores the C++ type `T`.
template <Element T>
inline constexpr DType dtype_of = [] {
  using enum DType;
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return boolean;
  if (detail::HalfFloat<T, 11>) return f16;
  if (detail::HalfFloat<T, 8>) return bf16;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  const auto by_width = std::is_signed_v<T> ? std::array{i8, i16, i32, i64} : std::array{u8, u16, u32, u64};
  return by_width[std::countr_zero(sizeof(T))];
}();

/// Prints NumPy's name, such as "float32".
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace xg
