#include "kernels/cpu/random.hpp"

#include <cstring>
#include <numbers>

#include "kernels/cpu/vector/simd.hpp"
#include "kernels/philox.hpp"

namespace xg::kernels {
namespace {

using Words = Native<std::uint32_t, lanes<float>>;
using Pairs = Native<std::uint64_t, lanes<double>>;
constexpr Index counters_per_group = words_per_group / 4;

/// The 64-bit products of the even words.
Pairs multiply_even(Pairs words, std::uint32_t constant) {
#if defined(__AVX512F__)
  return Pairs(_mm512_mul_epu32(__m512i(words), _mm512_set1_epi64(constant)));
#elif defined(__AVX2__)
  return Pairs(_mm256_mul_epu32(__m256i(words), _mm256_set1_epi64x(constant)));
#else
  return (words & 0xFFFFFFFF) * constant;
#endif
}

std::array<Words, 2> multiply(Words words, std::uint32_t constant) {
  const auto even = Words(multiply_even(Pairs(words), constant));
  const auto odd = Words(multiply_even(Pairs(words) >> 32, constant));
  return [&]<std::size_t... Lane>(std::index_sequence<Lane...>) {
    constexpr Index n = lanes<float>;
    return std::array<Words, 2>{__builtin_shufflevector(even, odd, (Lane % 2 == 0 ? Lane : n + Lane - 1)...),
                                __builtin_shufflevector(even, odd, (Lane % 2 == 0 ? Lane + 1 : n + Lane)...)};
  }(std::make_index_sequence<lanes<float>>{});
}

/// Each of Philox's rounds waits for the last, so several vectors go through them abreast.
struct Abreast {
  static constexpr Index count = lanes<float> == 16 ? 4 : 2;
  std::array<Words, count> vectors{};

  friend Abreast operator^(Abreast a, const Abreast& b) {
    for (Index k = 0; k < count; ++k) a.vectors[k] ^= b.vectors[k];
    return a;
  }
  friend Abreast operator^(Abreast a, std::uint32_t key) {
    for (Words& vector : a.vectors) vector ^= key;
    return a;
  }
};

/// Makes `word_count` words from the start of `group` on. `words` has room up to a multiple of four groups.
void generate(std::uint64_t key, Index group, Index word_count, std::uint32_t* words) {
  const auto multiply_all = [](const Abreast& x, std::uint32_t constant) {
    std::array<Abreast, 2> halves;
    for (Index k = 0; k < Abreast::count; ++k) {
      const auto [low, high] = multiply(x.vectors[k], constant);
      halves[0].vectors[k] = low;
      halves[1].vectors[k] = high;
    }
    return halves;
  };
  Words lane_numbers{};
  for (Index i = 0; i < lanes<float>; ++i) lane_numbers[i] = i;
  const Index counters = (word_count + words_per_group - 1) / words_per_group * counters_per_group;
  for (Index done = 0; done < counters; done += Abreast::count * lanes<float>) {
    std::array<Abreast, 4> x;
    for (Index k = 0; k < Abreast::count; ++k) {
      const auto first = static_cast<std::uint64_t>((group * counters_per_group) + done + (k * lanes<float>));
      x[0].vectors[k] = lane_numbers + static_cast<std::uint32_t>(first);
      x[1].vectors[k] = Words{} + static_cast<std::uint32_t>(first >> 32);
    }
    x = philox(x, key, multiply_all);
    for (Index k = 0; k < Abreast::count; ++k) {
      const auto counter = static_cast<std::size_t>(done + (k * lanes<float>));
      std::uint32_t* to =
          words + (counter / counters_per_group * words_per_group) + (counter % counters_per_group);
      for (Index w = 0; w < 4; ++w)
        std::memcpy(to + (w * counters_per_group), &x[w].vectors[k], sizeof(Words));
    }
  }
}

/// Calls `body(position, count, words)` for stretches of the stream, with `Element`-sized random bits for
/// each element.
template <class Element, class Body>
void for_stretches(std::uint64_t key, Index begin, Index end, const Body& body) {
  constexpr Index stretch = 4 * words_per_group;
  constexpr Index words_each = sizeof(Element) / 4;
  alignas(64) std::array<std::uint32_t, (stretch * words_each) + lanes<float>>
      words;  // A last vector may read past the end.
  for (Index at = begin; at < end; at += stretch) {
    const Index count = std::min(stretch, end - at);
    generate(key, at * words_each / words_per_group, count * words_each, words.data());
    body(at, count, words.data());
  }
}

/// As many random bits as the mantissa holds, as a number in [0, 1).
template <class T>
Vec<T> unit_interval(const std::uint32_t* words) {
  constexpr int digits = std::numeric_limits<T>::digits;
  Native<std::make_unsigned_t<IntegerFor<T>>, lanes<T>> bits;
  std::memcpy(&bits, words, sizeof bits);
  const auto whole = Native<IntegerFor<T>, lanes<T>>(bits >> ((8 * sizeof(T)) - digits));
  return vec_of<T>(__builtin_convertvector(whole, Native<T, lanes<T>>)) * (T(1) / T(1ULL << digits));
}

template <class T>
[[gnu::flatten]] void fill(Distribution distribution, std::uint64_t key, T* out, Index begin, Index end) {
  constexpr Index words_each = sizeof(T) / 4;
  for_stretches<T>(key, begin, end, [&](Index at, Index length, std::uint32_t* words) {
    if (distribution == Distribution::uniform) {
      for_each_vector<T>(length, [&](Index i, auto count) {
        store(out + at + i, unit_interval<T>(words + (i * words_each)), count);
      });
      return;
    }
    if (distribution == Distribution::normal) {
      // Box and Muller's transform, with each element of a group's first half paired with one of its second.
      constexpr Index half = words_per_group / 2;
      for (Index group = 0; group < length * words_each; group += words_per_group) {
        for (std::uint32_t* first = words + group; first < words + group + half; first += lanes<float>) {
          const Vec<T> radius = xsimd::sqrt(T(-2) * xsimd::log(T(1) - unit_interval<T>(first)));
          const auto [sine, cosine] = xsimd::sincos(unit_interval<T>(first + half) * T(2 * std::numbers::pi));
          const std::array pair{radius * cosine, radius * sine};
          std::memcpy(first, pair.data(), sizeof(Vec<T>));
          std::memcpy(first + half, &pair[1], sizeof(Vec<T>));
        }
      }
    }
    std::memcpy(out + at, words, length * sizeof(T));
  });
}

template <class T>
[[gnu::flatten]] void dropout(std::uint64_t key, double rate, const T* x, T* y, Index begin, Index end) {
  if (rate == 1) {
    std::fill_n(y, end - begin, T{0});
    return;
  }
  const auto threshold = static_cast<std::uint32_t>(rate * 0x1p32);
  const auto scale = static_cast<T>(1 / (1 - rate));
  const Index first_group = begin - (begin % words_per_group);
  for_stretches<std::uint32_t>(
      key, first_group, end, [&](Index position, Index length, const std::uint32_t* words) {
        const Index skipped = std::max<Index>(begin - position, 0);
        const Index at = position + skipped - begin;
        for_each_vector<T>(length - skipped, [&](Index i, auto count) {
          Native<std::uint32_t, lanes<T>> bits;
          std::memcpy(&bits, words + skipped + i, sizeof bits);
          const auto kept = __builtin_convertvector(bits >= threshold, Native<IntegerFor<T>, lanes<T>>);
          store(y + at + i, vec_of<T>(bits_of<T>(load(x + at + i, count) * scale) & kept), count);
        });
      });
}

}  // namespace

template <>
RandomLoops<float> make_loops<this_isa>() {
  return {fill<float>, dropout<float>};
}

template <>
RandomLoops<double> make_loops<this_isa>() {
  return {fill<double>, dropout<double>};
}

}  // namespace xg::kernels
