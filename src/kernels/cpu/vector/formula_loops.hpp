// Turns a formula into loops: over vectors for floats, and over elements, which the compiler
// vectorises, for integers. A row's end goes through the same code as its middle.
#pragma once
#include <cstring>
#include <tuple>

#include "kernels/cpu/pointwise.hpp"
#include "kernels/cpu/vector/maths.hpp"

namespace xg::kernels {
namespace {

using formulas::Domain;

// A bool among floats of type T is a mask.
template <class T>
Vec<T> spread(T value) {
  return Vec<T>(value);
}

template <class T>
xsimd::batch_bool<T> spread(bool value) {
  return Vec<T>(value) != Vec<T>(0);
}

template <class T, class Count>
Vec<T> fetch(const T* from, Count count) {
  return load(from, count);
}

/// Copies a byte for each lane in use.
template <class T, class Count>
void copy_lanes(const void* from, void* to, Count count) {
  if constexpr (std::is_same_v<Count, Whole>) {
    std::memcpy(to, from, lanes<T>);
  } else {
    for (Index i = 0; i < lanes<T> && i < count; ++i)
      static_cast<std::byte*>(to)[i] = static_cast<const std::byte*>(from)[i];
  }
}

// Bools are bytes in memory. AVX-512 tests them into a mask register, and other sets widen them to lanes.
template <class T, class Count>
xsimd::batch_bool<T> fetch(const bool* from, Count count) {
#ifdef __AVX512F__
  const __m128i bytes = _mm_maskz_loadu_epi8(first_lanes(lanes_in<T>(count)), from);
  return static_cast<typename xsimd::batch_bool<T>::register_type>(_mm_test_epi8_mask(bytes, bytes));
#else
  std::array<bool, 16> bytes{};
  copy_lanes<T>(from, bytes.data(), count);
#ifdef __AVX2__
  std::conditional_t<sizeof(T) == 4, std::int64_t, std::int32_t> word = 0;
  std::memcpy(&word, bytes.data(), sizeof word);
  const __m128i narrow = _mm_cmpgt_epi8(_mm_cvtsi64_si128(word), _mm_setzero_si128());
  return vec_of<T>(sizeof(T) == 4 ? _mm256_cvtepi8_epi32(narrow) : _mm256_cvtepi8_epi64(narrow)).data;
#else
  Native<std::uint8_t, lanes<T>> narrow;
  std::memcpy(&narrow, bytes.data(), sizeof narrow);
  return vec_of<T>(__builtin_convertvector(narrow, Native<T, lanes<T>>)) != Vec<T>(0);
#endif
#endif
}

template <class T, class Count>
void store(bool* to, xsimd::batch_bool<T> mask, Count count) {
#ifdef __AVX512F__
  _mm_mask_storeu_epi8(to, first_lanes(lanes_in<T>(count)), _mm_maskz_set1_epi8(mask.data, 1));
#elif defined(__AVX2__)
  const auto words = std::bit_cast<__m256i>(mask.data);
  const __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  // A double's lane is two words, and so is packed once more.
  const __m128i whole = sizeof(T) == 4 ? halves : _mm_packs_epi32(halves, halves);
  const Index bytes = _mm_cvtsi128_si64(_mm_packs_epi16(whole, whole)) & 0x0101010101010101;
  copy_lanes<T>(&bytes, to, count);
#else
  const auto ones = bits_of<T>(xsimd::select(mask, vec_of<T>(bits_of<T>(Vec<T>(0)) + 1), Vec<T>(0)));
  const auto bytes = __builtin_convertvector(ones, Native<std::uint8_t, lanes<T>>);
  copy_lanes<T>(&bytes, to, count);
#endif
}

template <class F>
constexpr std::size_t arity_of = std::invocable<F, Vec<float>>               ? 1
                                 : std::invocable<F, Vec<float>, Vec<float>> ? 2
                                                                             : 3;

template <class F, Domain domain, class T, class Positions = std::make_index_sequence<arity_of<F>>>
struct FormulaLoops;

template <class F, Domain domain, class T, std::size_t... K>
struct FormulaLoops<F, domain, T, std::index_sequence<K...>> {
  template <std::size_t k>
  using In = std::conditional_t<k == 0 && domain == Domain::choice, bool, T>;
  static constexpr Index width = [] {
    if constexpr (std::is_floating_point_v<T>) {
      return lanes<T>;
    } else {
      return Index{64};
    }
  }();

  static constexpr bool gives_bool = [] {
    if constexpr (std::is_floating_point_v<T>) {
      return !std::is_same_v<decltype(F{}(spread<T>(In<K>{})...)), Vec<T>>;
    } else {
      return std::is_same_v<decltype(F{}(In<K>{}...)), bool>;
    }
  }();
  using Out = std::conditional_t<gives_bool, bool, T>;

  /// One row of an operand. One that repeats reads the same few copies of its element again and again.
  template <class Element>
  struct Source {
    Source(const PointwiseRows::Operand& operand, Index row)
        : start(static_cast<const Element*>(operand.data) + (row * operand.row_stride)),
          moves(operand.repeats ? 0 : -1) {
      if (!operand.repeats) return;
      copies.fill(*start);
      start = copies.data();
    }
    const Element* at(Index i) const { return start + (i & moves); }

    alignas(64) std::array<Element, width> copies;
    const Element* start;
    Index moves;
  };

  static void row(Out* out, Index length, const Source<In<K>>&... sources) {
    if constexpr (std::is_floating_point_v<T>) {
      // Copied, so that the stores below cannot be taken to change them.
      const std::tuple starts{sources.start...};
      const std::array moves{sources.moves...};
      for_each_vector<T>(length, [=](Index i, auto count) {
        store(out + i, F{}(fetch<T>(std::get<K>(starts) + (i & moves[K]), count)...), count);
      });
    } else {
      for (Index i = 0; i < length; i += width) {
        const std::tuple starts{sources.at(i)...};
        const Index count = std::min(width, length - i);
#pragma GCC ivdep
        for (Index j = 0; j < count; ++j) out[i + j] = F{}(std::get<K>(starts)[j]...);
      }
    }
  }

  [[gnu::flatten]] static void rows(const PointwiseRows& rows) {
    for (Index r = 0; r < rows.rows; ++r) {
      row(static_cast<Out*>(rows.out) + (r * rows.out_row_stride), rows.length,
          Source<In<K>>(rows.in[K], r)...);
    }
  }

  [[gnu::flatten]] static void one(void* out, const void* a, const void* b, const void* c) {
    const std::array operands{a, b, c};
    if constexpr (std::is_floating_point_v<T>) {
      const auto result = F{}(spread<T>(*static_cast<const In<K>*>(operands[K]))...);
      if constexpr (gives_bool) {
        *static_cast<bool*>(out) = xsimd::any(result);
      } else {
        *static_cast<T*>(out) = result.data[0];
      }
    } else {
      *static_cast<Out*>(out) = F{}(*static_cast<const In<K>*>(operands[K])...);
    }
  }
};

/// Compiles the formulas that `group` defines.
template <class Group>
std::vector<Formula> compile_formulas(const Group& group) {
  std::vector<Formula> table;
  group([&]<Domain domain, class F>(std::string_view name, std::integral_constant<Domain, domain>, F) {
    Formula formula{name, domain, arity_of<F>, FormulaLoops<F, domain, float>::gives_bool, {}};
    const auto add = [&]<class... T> {
      ((formula.by_dtype[static_cast<std::size_t>(dtype_of<T>)] = {FormulaLoops<F, domain, T>::rows,
                                                                   FormulaLoops<F, domain, T>::one}),
       ...);
    };
    add.template operator()<float, double>();
    if constexpr (domain >= Domain::numbers)
      add.template operator()<std::uint8_t, std::int32_t, std::int64_t>();
    if constexpr (domain >= Domain::anything) add.template operator()<bool>();
    table.push_back(formula);
  });
  return table;
}

}  // namespace
}  // namespace xg::kernels
