#include "kernels/cpu/nn/norm.hpp"

#include "kernels/cpu/vector/rows.hpp"

namespace xg::kernels {
namespace {

/// Each stage runs over a few rows before the next starts, so that short rows overlap in the pipeline.
template <class T, class Body>
void for_groups_of_rows(const NormBlock<T>& block, const Body& body) {
  const Index group = std::clamp<Index>(2048 / std::max<Index>(block.length, 1), 1, lanes<T>);
  for (Index first = 0; first < block.rows; first += group) body(first, std::min(group, block.rows - first));
}

template <class T>
[[gnu::flatten]] void rows_forward(const RowNorm& norm, const NormBlock<T>& block, const T* weight,
                                   const T* bias, T* y, T* statistics) {
  const Index length = block.length;
  const auto count = static_cast<T>(length);
  std::array<T, lanes<T>> mean{};
  std::array<T, lanes<T>> squares{};
  std::array<T, lanes<T>> inverse;
  for_groups_of_rows(block, [&](Index first, Index rows) {
    const T* const x = block.x + (first * length);
    for (Index r = 0; r < rows && norm.centred; ++r) {
      mean[r] =
          sum_of_row<T>(length, [&](Index i, auto n) { return load(x + (r * length) + i, n); }).data[0] /
          count;
    }
    for (Index r = 0; r < rows; ++r) {
      squares[r] = sum_of_row<T>(length, [&](Index i, auto n) {
                     const Vec<T> deviation = load(x + (r * length) + i, n) - mean[r];
                     return deviation * deviation;
                   }).data[0];
    }
    store(inverse.data(), T(1) / xsimd::sqrt((load(squares.data()) / count) + static_cast<T>(norm.eps)));
    for (Index r = 0; r < rows; ++r) {
      const Vec<T> centre(statistics[2 * (first + r)] = mean[r]);
      const Vec<T> scale(statistics[(2 * (first + r)) + 1] = inverse[r]);
      for_each_vector<T>(length, [&](Index i, auto n) {
        const Vec<T> standard = (load(x + (r * length) + i, n) - centre) * scale;
        store(y + ((first + r) * length) + i, xsimd::fma(standard, load(weight + i, n), load(bias + i, n)),
              n);
      });
    }
  });
}

template <class T>
[[gnu::flatten]] void rows_backward(const RowNorm& norm, const NormBlock<T>& block, const T* weight,
                                    const T* statistics, T* dx, T* sums) {
  const Index length = block.length;
  const T share = T(1) / static_cast<T>(length);
  std::array<T, lanes<T>> mean_of_g{};
  std::array<T, lanes<T>> mean_of_products{};
  for_groups_of_rows(block, [&](Index first, Index rows) {
    const T* const x = block.x + (first * length);
    const T* const g = block.g + (first * length);
    const T* const saved = statistics + (2 * first);
    const auto standard = [&](Index r, Index i, auto n) {
      return (load(x + (r * length) + i, n) - saved[2 * r]) * saved[(2 * r) + 1];
    };
    for (Index r = 0; r < rows && dx != nullptr; ++r) {
      const auto [of_g, of_products] = sums_of_row<T>(length, [&](Index i, auto n) {
        const Vec<T> weighted = load(g + (r * length) + i, n) * load(weight + i, n);
        return std::array{weighted, weighted * standard(r, i, n)};
      });
      mean_of_g[r] = norm.centred ? of_g.data[0] * share : 0;
      mean_of_products[r] = of_products.data[0] * share;
    }
    // Column by column, so that the parameters' sums stay in registers.
    for_each_vector<T>(length, [&](Index i, auto n) {
      const Vec<T> scale = load(weight + i, n);
      Vec<T> of_weight(0);
      Vec<T> of_bias(0);
      for (Index r = 0; r < rows; ++r) {
        const Vec<T> gradient = load(g + (r * length) + i, n);
        const Vec<T> value = standard(r, i, n);
        of_weight = xsimd::fma(gradient, value, of_weight);
        of_bias += gradient;
        if (dx == nullptr) continue;
        const Vec<T> rest = (gradient * scale) - mean_of_g[r] - (value * mean_of_products[r]);
        store(dx + ((first + r) * length) + i, rest * saved[(2 * r) + 1], n);
      }
      store(sums + i, load(sums + i, n) + of_weight, n);
      store(sums + length + i, load(sums + length + i, n) + of_bias, n);
    });
  });
}

template <class T, class Count>
std::array<Vec<T>, 2> terms_at(const NormBlock<T>& block, Index at, Count n, Vec<T> centre) {
  const Vec<T> deviation = load(block.x + at, n) - centre;
  const Vec<T> g = block.g == nullptr ? deviation : load(block.g + at, n);
  return {g, g * deviation};
}

template <class T>
[[gnu::flatten]] void sums_by_row(const NormBlock<T>& given, const T* centre, T* of_g, T* of_products) {
  const NormBlock<T> block = given;
  for (Index r = 0; r < block.rows; ++r) {
    const auto sums = sums_of_row<T>(block.length, [&](Index i, auto n) {
      return terms_at(block, (r * block.length) + i, n, Vec<T>(centre[r]));
    });
    of_g[r] = sums[0].data[0];
    of_products[r] = sums[1].data[0];
  }
}

template <class T>
[[gnu::flatten]] void sums_by_column(const NormBlock<T>& given, const T* centre, T* of_g, T* of_products) {
  const NormBlock<T> block = given;
  // A few rows at a time, which memory serves as a few streams.
  constexpr Index rows_at_once = 8;
  for (Index first = 0; first < block.rows; first += rows_at_once) {
    for_each_vector<T>(block.length, [&](Index i, auto n) {
      std::array sums{Vec<T>(0), Vec<T>(0)};
      for (Index r = first; r < std::min(first + rows_at_once, block.rows); ++r) {
        const auto terms = terms_at(block, (r * block.length) + i, n, load(centre + i, n));
        sums = {sums[0] + terms[0], sums[1] + terms[1]};
      }
      store(of_g + i, first == 0 ? sums[0] : sums[0] + load(of_g + i, n), n);
      store(of_products + i, first == 0 ? sums[1] : sums[1] + load(of_products + i, n), n);
    });
  }
}

template <class T, bool by_column>
[[gnu::flatten]] void map_channels(const NormBlock<T>& given, const ChannelMap<T>& given_map, T* out) {
  const NormBlock<T> block = given;
  const ChannelMap<T> map = given_map;
  for (Index r = 0; r < block.rows; ++r) {
    for_each_vector<T>(block.length, [&](Index i, auto n) {
      const auto own = [&](const T* values) { return by_column ? load(values + i, n) : Vec<T>(values[r]); };
      const Index at = (r * block.length) + i;
      Vec<T> result = xsimd::fma(load(block.x + at, n) - own(map.centre), own(map.x_scale), own(map.shift));
      if (block.g != nullptr) result = xsimd::fma(load(block.g + at, n), own(map.g_scale), result);
      store(out + at, result, n);
    });
  }
}

template <class T>
constexpr NormLoops<T> norm_loops{rows_forward<T>,
                                  rows_backward<T>,
                                  {sums_by_row<T>, map_channels<T, false>},
                                  {sums_by_column<T>, map_channels<T, true>}};

}  // namespace

template <>
NormLoops<float> make_loops<this_isa>() {
  return norm_loops<float>;
}

template <>
NormLoops<double> make_loops<this_isa>() {
  return norm_loops<double>;
}

}  // namespace xg::kernels
