// Plain loops over arrays of accumulators, which the compiler vectorises without reordering a sum.
#include "kernels/cpu/reduce.hpp"

#include <cstring>
#include <limits>

#include "kernels/cpu/vector/rows.hpp"
#include "kernels/cpu/vector/shuffle.hpp"
#include "kernels/memory.hpp"

namespace xg::kernels {
namespace {

template <Reduction reduction, class T, bool wide>
struct Reducer {
  static constexpr bool adds = reduction == Reduction::sum || reduction == Reduction::sum_of_squares;
  static constexpr bool widens = adds || reduction == Reduction::product;
  static constexpr bool floating = std::is_floating_point_v<T>;
  // The compiler does not vectorise over bool, which holds the same bytes as this.
  using In = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
  using Total = std::conditional_t<widens, std::conditional_t<floating, double, std::int64_t>, In>;
  using Out = std::conditional_t<floating && !wide, T, Total>;
  static constexpr Index width = sizeof(Vec<float>) / sizeof(Total);

  static constexpr Total neutral() {
    using Limits = std::numeric_limits<T>;
    if (widens) return reduction == Reduction::product;
    if (reduction == Reduction::max) return floating ? -Limits::infinity() : Limits::lowest();
    return floating ? Limits::infinity() : Limits::max();
  }

  template <class V = Total>
  static V term(std::type_identity_t<V> x) {
    return reduction == Reduction::sum_of_squares ? x * x : x;
  }

  static Total combine(Total total, Total x) { return combined(total, x); }

  /// For elements, or vectors of them.
  template <class V>
  static V combined(V total, V x) {
    if constexpr (adds) return total + x;
    if constexpr (reduction == Reduction::product) return total * x;
    const V best = (reduction == Reduction::max ? x > total : x < total) ? x : total;
    return x != x ? x : best;
  }

  static constexpr auto merged = []<class V>(V a, V b) -> V { return combined(a.data, b.data); };

  static Out finish(Total total, double divisor) {
    if constexpr (floating && reduction == Reduction::sum)
      return static_cast<Out>(divisor == 1 ? total : total / divisor);
    return static_cast<Out>(total);
  }

  /// A row of floats, as totals by lane. The compiler may not reorder floats, so the vectors are spelled out.
  static auto lanes_of_row(const In* in, Index size) {
    using V = Vec<Total>;
    const auto terms = [&](Index i, auto count) -> V {
      const auto whole = [&] { return padded(load(in + i, count), count, static_cast<T>(neutral())); };
      if constexpr (std::is_same_v<T, Total>) {
        return term<V>(whole());
      } else if constexpr (std::is_same_v<decltype(count), Whole>) {
        return merged(term<V>(load_widened(in + i)), term<V>(load_widened(in + i + width)));
      } else {
        return merged(term<V>(widened<0>(whole())), term<V>(widened<1>(whole())));
      }
    };
    V first(neutral());
    V second(neutral());
    constexpr Index n = lanes<T>;
    const auto add_four = [&](Index at, Index apart) {
      first = merged(first, merged(terms(at, Whole{}), terms(at + apart, Whole{})));
      second = merged(second, merged(terms(at + (2 * apart), Whole{}), terms(at + (3 * apart), Whole{})));
    };
    Index i = 0;
    if (size > 1024) {
      // Memory serves four streams faster than one, and its own prefetching stops at the end of each page.
      constexpr Index line = cache_line / sizeof(T);
      const Index quarter = size / (4 * line) * line;
      const Index ahead = size <= 8192 ? size : 1024;
      for (; i < quarter; i += line) {
        for (Index k = 0; k < 4; ++k) prefetch(in + i + (k * quarter) + ahead, 1);
        for (Index j = 0; j < line; j += n) add_four(i + j, quarter);
      }
      i = 4 * quarter;
    }
    for (; i + (4 * n) <= size; i += 4 * n) add_four(i, n);
    for_each_vector<T>(size - i, [&](Index j, auto count) { first = merged(first, terms(i + j, count)); });
    return merged(first, second);
  }

  static void of_rows(const In* in, Out* out, Index count, Index size, double divisor) {
    if constexpr (floating) {
      constexpr Index together = 8;
      for (; count > 0 && size > 4; count -= together, in += together * size, out += together) {
        std::array<Vec<Total>, together> rows;
        for (Index r = 0; r < together; ++r)
          rows[r] = r < count ? lanes_of_row(in + (r * size), size) : rows[0];
        const auto totals = merge_lanes<Total>(rows, merged);
        for (Index r = 0; r < std::min(count, together); ++r) out[r] = finish(totals[r], divisor);
      }
    }
    for (Index r = 0; r < count; ++r) {
      Total total = neutral();
      for (Index i = 0; i < size; ++i) total = combine(total, term(in[(r * size) + i]));
      out[r] = finish(total, divisor);
    }
  }

  /// Adds one row or four, which are `stride` apart, to the totals of their first `columns` columns.
  template <Index Rows>
  static void add_some(Total* __restrict totals, const In* __restrict row, Index columns, Index stride) {
    Index j = 0;
    // The compiler makes branches of nested choices, so here the vectors are spelled out.
    for (; !widens && j + width <= columns; j += width) {
      const auto at = [&](const void* from) {
        Native<Total, width> vector;
        std::memcpy(&vector, from, sizeof vector);
        return vector;
      };
      auto total = at(&totals[j]);
      for (Index r = 0; r < Rows; ++r) total = combined(total, at(row + (r * stride) + j));
      std::memcpy(&totals[j], &total, sizeof total);
    }
    for (; j < columns; ++j) {
      const auto at = [&](Index r) { return term(row[(r * stride) + j]); };
      totals[j] =
          combine(totals[j], Rows == 1 ? at(0) : combine(combine(at(0), at(1)), combine(at(2), at(3))));
    }
  }

  [[gnu::noinline, gnu::flatten]] static void add_rows(Total* totals, const In* row, Index rows,
                                                       Index columns, Index stride) {
    for (; rows >= 4; rows -= 4, row += 4 * stride) add_some<4>(totals, row, columns, stride);
    for (; rows > 0; --rows, row += stride) add_some<1>(totals, row, columns, stride);
  }

  static void of_columns(const In* in, Out* out, const ReduceBlocks& blocks) {
    constexpr Index band = 1024;
    alignas(Vec<float>) std::array<Total, band> totals;
    // Short dense rows count as fewer and longer ones, which fill whole vectors.
    Index folded = 1;
    while (blocks.columns == blocks.stride && folded * blocks.columns <= 128 && 16 * folded <= blocks.rows &&
           (folded * blocks.columns < 64 || folded * blocks.columns % lanes<float> != 0))
      folded *= 2;
    for (Index first = 0; first < blocks.columns; first += band) {
      const Index columns = std::min(band, blocks.columns - first);
      const Index rest = blocks.rows & (folded - 1);
      std::fill_n(totals.data(), folded * columns, neutral());
      add_rows(totals.data(), in + first, blocks.rows / folded, folded * columns, folded * blocks.stride);
      if (rest > 0) add_rows(totals.data(), in + ((blocks.rows - rest) * columns), 1, rest * columns, 0);
      for (Index half = folded / 2 * columns; half >= columns; half /= 2) {
        for (Index j = 0; j < half; ++j) totals[j] = combine(totals[j], totals[half + j]);
      }
      for (Index j = 0; j < columns; ++j) out[first + j] = finish(totals[j], blocks.divisor);
    }
  }

  [[gnu::flatten]] static void run(const ReduceBlocks& given) {
    const ReduceBlocks blocks = given;
    const auto* const in = static_cast<const In*>(blocks.in);
    auto* const out = static_cast<Out*>(blocks.out);
    if (blocks.stride == 1) return of_rows(in, out, blocks.count, blocks.rows, blocks.divisor);
    for (Index b = 0; b < blocks.count; ++b)
      of_columns(in + (b * blocks.rows * blocks.stride), out + (b * blocks.columns), blocks);
  }
};

template <class T>
void find_first(const void* block, const void* extremes, Index rows, Index columns, Index* positions) {
  const T* __restrict x = static_cast<const T*>(block);
  const T* __restrict wanted = static_cast<const T*>(extremes);
  const auto matches = [](T element, T extreme) { return (element == extreme) | (element != element); };
  if (columns > 1) {
    for (Index row = rows; row-- > 0;) {
      for (Index j = 0; j < columns; ++j) {
        if (matches(x[(row * columns) + j], wanted[j])) positions[j] = row;
      }
    }
    return;
  }
  constexpr Index stretch = 32;
  Index row = 0;
  for (; row + stretch <= rows; row += stretch) {
    int found = 0;
    for (Index i = 0; i < stretch; ++i) found |= matches(x[row + i], *wanted);
    if (found != 0) break;
  }
  while (!matches(x[row], *wanted)) ++row;
  *positions = row;
}

template <Reduction reduction, class... T>
constexpr std::array<ReduceLoops::Pair, 6> pairs{ReduceLoops::Pair{
    Reducer<reduction, T, !std::is_floating_point_v<T>>::run, Reducer<reduction, T, true>::run}...};

template <Reduction reduction>
constexpr auto by_dtype = pairs<reduction, bool, std::uint8_t, std::int32_t, std::int64_t, float, double>;

}  // namespace

template <>
ReduceLoops make_loops<this_isa>() {
  using enum Reduction;
  const auto squares = pairs<sum_of_squares, float, double>;
  return {{by_dtype<sum>,
           by_dtype<product>,
           by_dtype<max>,
           by_dtype<min>,
           {{{}, {}, {}, {}, squares[0], squares[1]}}},
          {find_first<std::uint8_t>, find_first<std::uint8_t>, find_first<std::int32_t>,
           find_first<std::int64_t>, find_first<float>, find_first<double>}};
}

}  // namespace xg::kernels
