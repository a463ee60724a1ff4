// Moving values between lanes.
#pragma once
#include <cstring>
#include <utility>

#include "kernels/cpu/vector/simd.hpp"

namespace xg::kernels {
namespace {

/// The lane of `a` followed by `b` that `zip` takes.
constexpr Index zipped_lane(Index lane, Index half, Index unit, Index span, Index lanes) {
  const Index run = lane % span / unit;
  return (lane / span * span) + (half * span / 2) + (run / 2 * unit) + (lane % unit) + (run % 2 * lanes);
}

/// Within each `Span` lanes: runs of `Unit` lanes of `a` and `b` in turn, from their lower halves and from
/// their upper ones.
template <class T, Index Unit = 1, Index Span = lanes<T>>
[[gnu::always_inline]] inline std::array<Vec<T>, 2> zip(Vec<T> a, Vec<T> b) {
  return [&]<std::size_t... Lane>(std::index_sequence<Lane...>) {
    return std::array<Vec<T>, 2>{
        __builtin_shufflevector(a.data, b.data, zipped_lane(Lane, 0, Unit, Span, lanes<T>)...),
        __builtin_shufflevector(a.data, b.data, zipped_lane(Lane, 1, Unit, Span, lanes<T>)...)};
  }(std::make_index_sequence<lanes<T>>{});
}

/// Lanes `First`, `First + Step` and so on of `a` followed by `b`. What lies beyond them wraps round.
template <Index First, Index Step, class T, std::size_t... Lane>
[[gnu::always_inline]] inline Vec<T> unzip(Vec<T> a, Vec<T> b, std::index_sequence<Lane...> /*lanes*/) {
  return __builtin_shufflevector(a.data, b.data, (First + (Lane * Step)) % (2 * lanes<T>)...);
}

/// Merges the lanes of each vector into one number. Doing so for several together takes two shuffles per
/// vector. The numbers start the result.
template <class T, Index LanesLeft = lanes<T>, std::size_t Count, class Merge>
[[gnu::always_inline]] inline auto merge_lanes(const std::array<Vec<T>, Count>& vectors, const Merge& merge) {
  if constexpr (LanesLeft == 1) {
    std::array<T, Count * lanes<T>> numbers;
    for (std::size_t i = 0; i < Count; ++i) store(&numbers[i * lanes<T>], vectors[i]);
    return numbers;
  } else {
    constexpr auto each_lane = std::make_index_sequence<lanes<T>>{};
    std::array<Vec<T>, (Count + 1) / 2> halved;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < Count; i += 2) {
      const Vec<T> next = vectors[(i + 1) % Count];
      halved[i / 2] =
          merge(unzip<0, 2>(vectors[i], next, each_lane), unzip<1, 2>(vectors[i], next, each_lane));
    }
    return merge_lanes<T, LanesLeft / 2>(halved, merge);
  }
}

/// The lower or the upper half of the lanes, as float64.
template <Index Half>
[[gnu::always_inline]] inline Vec<double> widened(Vec<float> x) {
#if defined(__AVX512F__)
  return _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, Half));
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(_mm256_extractf128_ps(x, Half));
#else
  return vec_of<double>(Native<double, 2>{x.data[2 * Half], x.data[(2 * Half) + 1]});
#endif
}

/// As many floats as a vector of float64 holds.
[[gnu::always_inline]] inline Vec<double> load_widened(const float* from) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtps_pd(0xFF, _mm256_loadu_ps(from));
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
  return vec_of<double>(Native<double, 2>{from[0], from[1]});
#endif
}

/// Undoes `widened`.
[[gnu::always_inline]] inline Vec<float> narrowed(Vec<double> lower, Vec<double> upper) {
  using Half = Native<float, lanes<double>>;
  return [&]<std::size_t... Lane>(std::index_sequence<Lane...>) {
    return vec_of<float>(__builtin_shufflevector(__builtin_convertvector(lower.data, Half),
                                                 __builtin_convertvector(upper.data, Half), Lane...));
  }(std::make_index_sequence<lanes<float>>{});
}

/// `Count` elements, of 8 or 16 bytes in all, over and over. Compilers find no single load for the general
/// form.
template <Index Count, class T>
[[gnu::always_inline]] inline Vec<T> load_repeated(const T* from) {
  using Register = decltype(Vec<T>::data);
  if constexpr (Count * sizeof(T) == sizeof(double)) {
    double bits = 0;
    std::memcpy(&bits, from, sizeof bits);
    return reinterpret_cast<Register>(Vec<double>(bits).data);
  } else {
#if defined(__AVX512F__)
    return reinterpret_cast<Register>(
        _mm512_maskz_broadcast_f32x4(0xFFFF, _mm_loadu_ps(reinterpret_cast<const float*>(from))));
#elif defined(__AVX2__)
    return reinterpret_cast<Register>(_mm256_broadcast_ps(reinterpret_cast<const __m128*>(from)));
#else
    return load(from);
#endif
  }
}

}  // namespace
}  // namespace xg::kernels
