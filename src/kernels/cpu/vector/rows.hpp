// Sums and maxima along one row, for kernels that normalise rows.
#pragma once
#include <limits>

#include "kernels/cpu/vector/simd.hpp"

namespace xg::kernels {
namespace {

/// Long sums go in stretches of this many vectors, which keeps the rounding error small.
constexpr Index stretch = 256;

template <class T>
auto in_first_lanes(Index count) {
  static constexpr std::array<T, 16> numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(numbers.data()) < Vec<T>(T(count));
}

/// `value` in the first `count` lanes, and `filler` in the rest.
template <class T, class Count>
Vec<T> padded(Vec<T> value, Count count, T filler) {
  if constexpr (std::is_same_v<Count, Whole>) {
    return value;
  } else {
    return xsimd::select(in_first_lanes<T>(count), value, Vec<T>(filler));
  }
}

/// Combines all lanes with `f`, and leaves the result in every lane.
template <class T, Index distance = lanes<T> / 2, class F>
Vec<T> across_lanes(Vec<T> value, const F& f) {
  const Vec<T> partner = [&]<std::size_t... Lane>(std::index_sequence<Lane...>) -> Vec<T> {
    return __builtin_shufflevector(value.data, value.data, (Lane ^ distance)...);
  }(std::make_index_sequence<lanes<T>>{});
  if constexpr (distance == 1) {
    return f(value, partner);
  } else {
    return across_lanes<T, distance / 2>(f(value, partner), f);
  }
}

/// The sums over a row of the array that `terms(i, count)` gives, each in every lane.
template <class T, class Terms>
auto sums_of_row(Index length, const Terms& terms) {
  decltype(terms(0, Whole{})) totals;
  totals.fill(Vec<T>(0));
  for (Index first = 0; first < length; first += stretch * lanes<T>) {
    auto sums = totals;
    sums.fill(Vec<T>(0));
    const Index end = std::min(first + (stretch * lanes<T>), length);
    Index at = first;
    // Four terms are added to each other first, so that fewer additions wait for the last.
    for (constexpr Index n = lanes<T>; at + (4 * n) <= end; at += 4 * n) {
      const std::array four{terms(at, Whole{}), terms(at + n, Whole{}), terms(at + (2 * n), Whole{}),
                            terms(at + (3 * n), Whole{})};
      for (std::size_t k = 0; k < sums.size(); ++k)
        sums[k] += (four[0][k] + four[1][k]) + (four[2][k] + four[3][k]);
    }
    for_each_vector<T>(end - at, [&](Index i, auto count) {
      const auto next = terms(at + i, count);
      for (std::size_t k = 0; k < sums.size(); ++k) sums[k] += padded<T>(next[k], count, 0);
    });
    for (std::size_t k = 0; k < sums.size(); ++k) totals[k] += sums[k];
  }
  for (Vec<T>& total : totals) total = across_lanes<T>(total, std::plus<>{});
  return totals;
}

template <class T, class Term>
Vec<T> sum_of_row(Index length, const Term& term) {
  return sums_of_row<T>(length,
                        [&](Index i, auto count) { return std::array<Vec<T>, 1>{term(i, count)}; })[0];
}

/// The largest element, in every lane. A NaN may be passed over.
template <class T>
Vec<T> max_of_row(const T* x, Index length) {
  constexpr T lowest = -std::numeric_limits<T>::infinity();
  Vec<T> largest(lowest);
  for_each_vector<T>(length, [&](Index i, auto count) {
    largest = xsimd::max(largest, padded(load(x + i, count), count, lowest));
  });
  return across_lanes<T>(largest, [](Vec<T> a, Vec<T> b) { return xsimd::max(a, b); });
}

}  // namespace
}  // namespace xg::kernels
