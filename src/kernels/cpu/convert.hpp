// Converting elements. It is compiled for each instruction set, so all of it stays in an unnamed namespace.
// Choices are made between values that are already computed, which lets the compiler vectorise them.
#pragma once
#include <bit>
#include <concepts>
#include <cstdint>
#include <limits>

#include "xgrad/shape.hpp"

namespace xg::kernels {
namespace {

inline std::uint32_t word_of(float x) { return std::bit_cast<std::uint32_t>(x); }
inline float float_of(std::uint32_t word) { return std::bit_cast<float>(word); }
inline std::uint32_t choose(bool first, std::uint32_t a, std::uint32_t b) {
  return b ^ ((a ^ b) & -std::uint32_t{first});
}

constexpr std::uint32_t float_sign = 0x80000000, float_infinity = 0x7F800000;

/// `word` without its lowest `bits`, rounded to the nearest, and from a tie to the even.
inline std::uint32_t rounded(std::uint32_t word, int bits) {
  return (word + ((1U << (bits - 1)) - 1) + (word >> bits & 1)) >> bits;
}

/// The upper half of a float32.
struct BFloat16 {
  static std::uint16_t encode(float value) {
    const std::uint32_t word = word_of(value);
    return choose((word & ~float_sign) > float_infinity, word >> 16 | 0x40, rounded(word, 16));
  }
  static float decode(std::uint32_t half) { return float_of(half << 16); }
  std::uint16_t bits;
};

struct Float16 {
  static constexpr std::uint32_t infinity = 0x7C00, rebias = (127 - 15) << 23;
  // A subnormal counts steps of 2^-24, as do the last bits of the numbers just above a half.
  static std::uint16_t encode(float value) {
    const std::uint32_t size = word_of(value) & ~float_sign;
    const std::uint32_t finite = choose(
        size < word_of(0x1p-14F), word_of(float_of(size) + 0.5F) - word_of(0.5F), rounded(size - rebias, 13));
    const std::uint32_t beyond = choose(size > float_infinity, infinity | 0x200, infinity);
    return (word_of(value) & float_sign) >> 16 | choose(size < word_of(0x1p16F), finite, beyond);
  }
  static float decode(std::uint32_t half) {
    const std::uint32_t size = half & 0x7FFF;
    const std::uint32_t normal = (size << 13) + choose(size >= infinity, 2 * rebias, rebias);
    return float_of((half << 16 & float_sign) |
                    choose(size < 0x400, word_of(float_of(word_of(0.5F) + size) - 0.5F), normal));
  }
  std::uint16_t bits;
};

inline float narrowed(float value) { return value; }

/// Rounds to 13 bits with an odd last one, after which rounding to a 16-bit float is as good as rounding
/// once.
inline float narrowed(double value) {
  constexpr std::uint64_t dropped = (std::uint64_t{1} << 40) - 1;
  const auto word = std::bit_cast<std::uint64_t>(value);
  return static_cast<float>(std::bit_cast<double>((word | ((word & dropped) + dropped)) & ~dropped));
}

/// A large integer gives up its last bits in the same way, so that a float64 holds it.
template <std::integral T>
float narrowed(T value) {
  if constexpr (sizeof(T) == 8) {
    constexpr T dropped = (1 << 11) - 1;
    if (value / (T{1} << 53) != 0) value = (value | ((value & dropped) + dropped)) & ~dropped;
  }
  return narrowed(static_cast<double>(value));
}

template <class To, class From>
To saturated(From value) {
  using Limits = std::numeric_limits<To>;
  using Word = std::conditional_t<sizeof(From) == 4, std::uint32_t, std::uint64_t>;
  const bool above = value >= static_cast<From>(Limits::max());
  const bool below = value <= static_cast<From>(Limits::min());
  const bool within = !above & !below & (value == value);
  const auto inner = static_cast<To>(std::bit_cast<From>(std::bit_cast<Word>(value) & -Word{within}));
  return inner | (Limits::max() & -To{above}) | (Limits::min() & -To{below});
}

template <class To, class From>
To convert(From value) {
  if constexpr (!std::is_arithmetic_v<From>) {
    return convert<To>(From::decode(value.bits));
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return {To::encode(narrowed(value))};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    return saturated<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
void convert_span(const void* from, void* to, Index begin, Index end) {
  // The compiler does not vectorise over bool, which holds the same bytes as this.
  using In = std::conditional_t<std::is_same_v<From, bool>, std::uint8_t, From>;
  const auto* __restrict in = static_cast<const In*>(from);
  auto* __restrict out = static_cast<To*>(to);
#ifndef __AVX512DQ__
  if constexpr (std::is_floating_point_v<From> && std::is_same_v<To, std::int64_t>) {
    // These vectors convert only to int32, which is enough for most stretches.
    for (constexpr Index stretch = 64; begin + stretch <= end; begin += stretch) {
      int small = 1;
      for (Index i = begin; i < begin + stretch; ++i)
        small &= (in[i] < From(0x1p31)) & (in[i] > From(-0x1p31));
      for (Index i = begin; i < begin + stretch; ++i)
        out[i] = small != 0 ? static_cast<std::int32_t>(in[i]) : convert<To>(in[i]);
    }
  }
#endif
  for (Index i = begin; i < end; ++i) out[i] = convert<To>(in[i]);
}

}  // namespace
}  // namespace xg::kernels
