// Taps are integers, moved as floats of their width. Windows are read backwards, so that of equal
// maxima the first is taken last.
#include <limits>

#include "kernels/cpu/nn/pool_links.hpp"
#include "kernels/cpu/vector/simd.hpp"

namespace xg::kernels {
namespace {

template <class T>
Vec<T> tap_number(Index tap) {
  return vec_of<T>(Native<IntegerFor<T>, lanes<T>>{} + static_cast<IntegerFor<T>>(tap));
}

template <class T>
Vec<T> if_won(Vec<T> winner, Index tap, Vec<T> value) {
  return vec_of<T>(bits_of<T>(winner) == static_cast<IntegerFor<T>>(tap) ? bits_of<T>(value)
                                                                         : bits_of<T>(Vec<T>(0)));
}

template <class T>
void keep_maximum(Vec<T>& best, Vec<T>& winner, Vec<T> value, Index tap) {
  const auto wins = value >= best || xsimd::isnan(value);
  best = xsimd::select(wins, value, best);
  winner = xsimd::select(wins, tap_number<T>(tap), winner);
}

/// Calls `body(row, sample, planes, plane count)`.
template <class Body>
void for_each_row(const PoolRows& rows, const Body& body) {
  const Index per_sample = rows.planes->targets();
  Index sample = rows.begin / per_sample;
  Index within = rows.begin % per_sample;
  for (Index row = rows.begin; row < rows.end; ++row) {
    body(row, sample, rows.planes->begin(within), rows.planes->end(within) - rows.planes->begin(within));
    if (++within < per_sample) continue;
    within = 0;
    ++sample;
  }
}

/// Combines the sources of `Vectors` vectors of channels at one target. `count` is for the last vector.
template <class T, Merge merge, Index Vectors, class Count>
void combine_at(const T* source, T* taps, T* target, Index channels, std::span<const Link> planes,
                std::span<const Link> links, Count count) {
  const auto get = [&](const T* from, Index v) {
    return v == Vectors - 1 ? load(from + (v * lanes<T>), count) : load(from + (v * lanes<T>));
  };
  const auto put = [&](T* to, Index v, Vec<T> value) {
    v == Vectors - 1 ? store(to + (v * lanes<T>), value, count) : store(to + (v * lanes<T>), value);
  };
  Vec<T> result[Vectors];
  Vec<T> winner[Vectors];
  for (Index v = 0; v < Vectors; ++v) {
    result[v] = Vec<T>(merge == Merge::maximum ? -std::numeric_limits<T>::infinity() : 0);
    winner[v] = merge == Merge::pick ? get(taps, v) : tap_number<T>(-1);
  }
  for (auto plane = planes.rbegin(); plane != planes.rend(); ++plane) {
    // Summing each plane apart keeps the rounding error of a large window small.
    Vec<T> sum[Vectors];
    for (Index v = 0; v < Vectors; ++v) sum[v] = Vec<T>(0);
    for (auto link = links.rbegin(); link != links.rend(); ++link) {
      const Index from = (plane->offset + link->offset) * channels;
      const Index tap = plane->tap + link->tap;
      for (Index v = 0; v < Vectors; ++v) {
        const Vec<T> value = get(source + from, v);
        if constexpr (merge == Merge::weighted_sum) {
          sum[v] = xsimd::fma(value, Vec<T>(static_cast<T>(link->weight)), sum[v]);
        } else if constexpr (merge == Merge::maximum) {
          keep_maximum<T>(result[v], winner[v], value, tap);
        } else {
          result[v] += if_won<T>(merge == Merge::pick ? winner[v] : get(taps + from, v), tap, value);
        }
      }
    }
    for (Index v = 0; v < Vectors && merge == Merge::weighted_sum; ++v)
      result[v] = xsimd::fma(sum[v], Vec<T>(static_cast<T>(plane->weight)), result[v]);
  }
  for (Index v = 0; v < Vectors; ++v) {
    put(target, v, result[v]);
    if constexpr (merge == Merge::maximum) put(taps, v, winner[v]);
  }
}

template <class T, Merge merge>
[[gnu::flatten]] void combine_rows(const PoolRows& given) {
  const PoolRows rows = given;
  const Index channels = rows.channels;
  const Index width = rows.across->targets();
  const Link* const links = rows.across->begin(0);
  const Index* const ends = rows.across->ends();
  for_each_row(rows, [&](Index row, Index sample, const Link* planes, Index plane_count) {
    const auto at_cell = [&]<Index Vectors>(Index x, Index channel, auto count) {
      const Index from = (sample * rows.source_cells * channels) + channel;
      const Index to = (((row * width) + x) * channels) + channel;
      const Index tap_at = merge == Merge::weighted_sum ? 0 : merge == Merge::sum_of_picks ? from : to;
      combine_at<T, merge, Vectors>(static_cast<const T*>(rows.source) + from,
                                    static_cast<T*>(rows.taps) + tap_at, static_cast<T*>(rows.target) + to,
                                    channels, {planes, planes + plane_count},
                                    {links + ends[x], links + ends[x + 1]}, count);
    };
    // Several vectors share the work of following the links.
    constexpr Index many = 4;
    const Index together = channels - (channels % (many * lanes<T>));
    for (Index x = 0; x < width && together > 0; ++x) {
      for (Index channel = 0; channel < together; channel += many * lanes<T>)
        at_cell.template operator()<many>(x, channel, Whole{});
    }
    for_each_vector<T>(channels - together, [&](Index i, auto count) {
      for (Index x = 0; x < width; ++x) at_cell.template operator()<1>(x, together + i, count);
    });
  });
}

/// Calls `body(offset of the pooled vector, offset of each tap, count)`. A sample has `cells` before pooling.
template <class T, Index Planes, class Body>
void for_each_pair(const PoolRows& rows, Index cells, const Body& body) {
  const Index channels = rows.channels;
  const Index width = rows.across->targets();
  for_each_row(rows, [&](Index row, Index sample, const Link* planes, Index /*plane_count*/) {
    std::array<Index, Planes> starts;
    for (Index p = 0; p < Planes; ++p) starts[p] = ((sample * cells) + planes[p].offset) * channels;
    const auto at_cell = [&](Index x, Index channel, auto count) {
      const Index along = (2 * x * channels) + channel;
      body((((row * width) + x) * channels) + channel,
           [&](Index tap) { return starts[tap / 2] + (tap % 2 * channels) + along; }, count);
    };
    // With few channels the longer loop goes inside, and a cache line is still used up at once.
    if (channels <= 2 * lanes<T>) {
      for_each_vector<T>(channels, [&](Index channel, auto count) {
        for (Index x = 0; x < width; ++x) at_cell(x, channel, count);
      });
    } else {
      for (Index x = 0; x < width; ++x)
        for_each_vector<T>(channels, [&](Index channel, auto count) { at_cell(x, channel, count); });
    }
  });
}

template <class T, Index Planes>
[[gnu::flatten]] void maximum_of_pairs(const PoolRows& given) {
  const PoolRows rows = given;
  const auto* const source = static_cast<const T*>(rows.source);
  for_each_pair<T, Planes>(rows, rows.source_cells, [&](Index to, const auto& offset_of, auto count) {
    constexpr Index last = (2 * Planes) - 1;
    Vec<T> best = load(source + offset_of(last), count);
    Vec<T> winner = tap_number<T>(last);
#pragma GCC unroll 8
    for (Index tap = last - 1; tap >= 0; --tap)
      keep_maximum<T>(best, winner, load(source + offset_of(tap), count), tap);
    store(static_cast<T*>(rows.target) + to, best, count);
    store(static_cast<T*>(rows.taps) + to, winner, count);
  });
}

template <class T, Index Planes>
[[gnu::flatten]] void unpick_pairs(const PoolRows& given) {
  const PoolRows rows = given;
  for_each_pair<T, Planes>(rows, rows.target_cells, [&](Index from, const auto& offset_of, auto count) {
    const Vec<T> value = load(static_cast<const T*>(rows.source) + from, count);
    const Vec<T> winner = load(static_cast<const T*>(rows.taps) + from, count);
#pragma GCC unroll 8
    for (Index tap = 0; tap < 2 * Planes; ++tap)
      store(static_cast<T*>(rows.target) + offset_of(tap), if_won<T>(winner, tap, value), count);
  });
}

template <class T>
constexpr PoolLoops<T> all_loops{{combine_rows<T, Merge::weighted_sum>, combine_rows<T, Merge::maximum>,
                                  combine_rows<T, Merge::pick>, combine_rows<T, Merge::sum_of_picks>},
                                 {maximum_of_pairs<T, 1>, maximum_of_pairs<T, 2>, maximum_of_pairs<T, 4>},
                                 {unpick_pairs<T, 1>, unpick_pairs<T, 2>, unpick_pairs<T, 4>}};

}  // namespace

template <>
PoolLoops<float> make_loops<this_isa>() {
  return all_loops<float>;
}

template <>
PoolLoops<double> make_loops<this_isa>() {
  return all_loops<double>;
}

}  // namespace xg::kernels
