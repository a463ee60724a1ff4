// What every file in this folder builds on. Since each is compiled once per instruction set, all
// that it defines stays in an unnamed namespace: the linker must never merge two versions.
#pragma once
#include <algorithm>
#include <array>
#include <bit>

#include <xsimd/xsimd.hpp>

#include "kernels/cpu/isa.hpp"
#include "xgrad/shape.hpp"

#ifdef __aarch64__
// For float32, xsimd refines an estimate as 32-bit Arm had to. That is inexact, and NaN at zero and infinity.
namespace xsimd::kernel {
template <>
inline batch<float, neon64> div(const batch<float, neon64>& a, const batch<float, neon64>& b,
                                requires_arch<neon>) noexcept {
  return vdivq_f32(a, b);
}
template <>
inline batch<float, neon64> sqrt(const batch<float, neon64>& x, requires_arch<neon>) noexcept {
  return vsqrtq_f32(x);
}
}  // namespace xsimd::kernel
#endif

namespace xg::kernels {
namespace {

constexpr Isa this_isa = Isa::XGRAD_THIS_ISA;

template <class T>
using Vec = xsimd::batch<T>;

template <class T>
constexpr Index lanes = Vec<T>::size;

template <class T>
[[gnu::always_inline]] inline Vec<T> load(const T* from) {
  return Vec<T>::load_unaligned(from);
}

template <class T>
[[gnu::always_inline]] inline void store(T* to, Vec<T> value) {
  value.store_unaligned(to);
}

// The ends of rows: only the first `count` lanes touch memory, and the others load as zero.
// `count` is from 0 to `lanes<T>`. xsimd 8 has no masked loads or stores.
#if defined(__AVX512F__)
inline unsigned first_lanes(Index count) { return (1U << count) - 1; }
inline Vec<float> load(const float* from, Index count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
inline Vec<double> load(const double* from, Index count) {
  return _mm512_maskz_loadu_pd(first_lanes(count), from);
}
inline void store(float* to, Vec<float> value, Index count) {
  _mm512_mask_storeu_ps(to, first_lanes(count), value);
}
inline void store(double* to, Vec<double> value, Index count) {
  _mm512_mask_storeu_pd(to, first_lanes(count), value);
}
#elif defined(__AVX2__)
inline __m256i first_words(Index count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
inline Vec<float> load(const float* from, Index count) {
  return _mm256_maskload_ps(from, first_words(count));
}
inline Vec<double> load(const double* from, Index count) {
  return _mm256_maskload_pd(from, first_words(2 * count));
}
// On AMD's processors a masked store takes a dozen cycles, so these store by halves.
inline void store(float* to, Vec<float> value, Index count) {
  __m128 rest = _mm256_castps256_ps128(value);
  if (count >= 4) {
    _mm_storeu_ps(to, rest);
    rest = _mm256_extractf128_ps(value, 1);
    if (count == 8) return _mm_storeu_ps(to + 4, rest);
    to += 4;
  }
  if ((count & 2) != 0) {
    _mm_storeu_si64(to, _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
  }
  if ((count & 1) != 0) _mm_storeu_si32(to + (count & 2), _mm_castps_si128(rest));
}
inline void store(double* to, Vec<double> value, Index count) {
  store(reinterpret_cast<float*>(to), _mm256_castpd_ps(value), 2 * count);
}
#else
template <class T>
Vec<T> load(const T* from, Index count) {
  std::array<T, lanes<T>> padded{};
  for (Index i = 0; i < lanes<T>; ++i) padded[i] = i < count ? from[i] : T{0};
  return load(padded.data());
}
template <class T>
void store(T* to, Vec<T> value, Index count) {
  std::array<T, lanes<T>> padded{};
  store(padded.data(), value);
  for (Index i = 0; i < lanes<T>; ++i) {
    if (i < count) to[i] = padded[i];
  }
}
#endif

/// The compiler's own vectors, which convert and compare across types where xsimd's versions disagree.
template <class T, Index count>
struct NativeOf {
  using type [[gnu::vector_size(count * sizeof(T))]] = T;
};
template <class T, Index count>
using Native = typename NativeOf<T, count>::type;

/// The signed integer as wide as `T`.
template <class T>
using IntegerFor = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

template <class T>
Native<IntegerFor<T>, lanes<T>> bits_of(Vec<T> value) {
  return std::bit_cast<Native<IntegerFor<T>, lanes<T>>>(value.data);
}

template <class T, class Bits>
Vec<T> vec_of(Bits bits) {
  return std::bit_cast<typename Vec<T>::register_type>(bits);
}

/// Stands for a `count` of all lanes, so that one body serves a row's middle and its end.
struct Whole {};

template <class T>
constexpr Index lanes_in(Whole /*count*/) {
  return lanes<T>;
}

template <class T>
constexpr Index lanes_in(Index count) {
  return count;
}

template <class T>
[[gnu::always_inline]] inline Vec<T> load(const T* from, Whole /*count*/) {
  return load(from);
}

template <class T>
[[gnu::always_inline]] inline void store(T* to, Vec<T> value, Whole /*count*/) {
  store(to, value);
}

/// Calls `body(i, count)` for each vector of a row. `count` is `Whole`, or the lanes left at the end.
template <class T, class Body>
[[gnu::always_inline]] inline void for_each_vector(Index length, const Body& body) {
  Index i = 0;
  for (; i + lanes<T> <= length; i += lanes<T>) body(i, Whole{});
  if (i < length) body(i, length - i);
}

}  // namespace
}  // namespace xg::kernels
