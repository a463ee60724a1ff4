#include "kernels/cpu/random.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/isa.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/layout.hpp"
#include "kernels/philox.hpp"

namespace xg::kernels {
namespace {

/// Calls `body(key, offset of its block, begin, end)` over all of `out`.
template <class Body>
void for_streams(const Array& keys, const Array& out, const Body& body, Index time_per_group = 20) {
  if (out.size == 0) return;
  const Packed packed(keys);
  const Index length = out.size / keys.size;
  const Index groups = ceil_div(length, words_per_group);
  parallel_for(keys.size * groups, keys.size * groups * time_per_group, [&](Index begin, Index end) {
    for (Index k = begin / groups; k * groups < end; ++k) {
      const Index first = std::max<Index>(begin - (k * groups), 0) * words_per_group;
      body(packed.as<std::uint64_t>()[k], k * length, first,
           std::min((end - (k * groups)) * words_per_group, length));
    }
  });
}

/// Marsaglia and Tsang's rejection method (2000). Each attempt has a counter of its own.
double gamma_variate(double concentration, std::uint64_t key, std::uint64_t position) {
  const double d = concentration + (concentration < 1 ? 1 : 0) - (1.0 / 3);
  for (std::uint32_t attempt = 0;; ++attempt) {
    const auto words = philox(
        {static_cast<std::uint32_t>(position), static_cast<std::uint32_t>(position >> 32), 2, attempt}, key);
    const auto unit = [&](std::size_t i) { return (words[i] + 0.5) * 0x1p-32; };
    const double z = std::sqrt(-2 * std::log(unit(0))) * std::cos(2 * std::numbers::pi * unit(1));
    const double root = 1 + (z / std::sqrt(9 * d));
    const double v = root * root * root;
    if (v <= 0) continue;
    if (unit(2) < 1 - (0.0331 * z * z * z * z) ||
        std::log(unit(2)) < (z * z / 2) + (d * (1 - v + std::log(v))))
      return d * v * (concentration < 1 ? std::pow(unit(3), 1 / concentration) : 1);
  }
}

}  // namespace

void fill_random(Distribution distribution, const Array& keys, const Array& out) {
  with_float(size_of(out.dtype) == 4 ? DType::f32 : DType::f64, [&]<class T> {
    for_streams(keys, out, [&](std::uint64_t key, Index block, Index begin, Index end) {
      loops<RandomLoops<T>>().fill(distribution, key, out.as<T>() + block, begin, end);
    });
  });
}

void fill_gamma(const Array& concentrations, const Array& keys, const Array& out) {
  const Packed packed(concentrations);
  with_float(out.dtype, [&]<class T> {
    const auto fill = [&](std::uint64_t key, Index block, Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const auto variate = static_cast<T>(gamma_variate(packed.as<T>()[block + i], key, i));
        out.as<T>()[block + i] = std::max(variate, std::numeric_limits<T>::min());
      }
    };
    for_streams(keys, out, fill, 40 * words_per_group);
  });
}

void shuffle_positions(const Array& bits, const Array& out) {
  if (out.size == 0) return;
  const Packed packed(bits);
  const Index length = out.shape.back();
  parallel_for(out.size / length, out.size, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      const std::uint64_t* const words = packed.as<std::uint64_t>() + (row * length);
      Index* const order = out.as<Index>() + (row * length);
      for (Index i = 0; i < length; ++i) {
        const auto other = static_cast<Index>(static_cast<__uint128_t>(words[i]) * (i + 1) >> 64);
        order[i] = i;
        std::swap(order[i], order[other]);
      }
    }
  });
}

void dropout(const Array& x, const Array& keys, double rate, const Array& y, Index start) {
  const Packed in(x);
  with_float(x.dtype, [&]<class T> {
    for_streams(keys, y, [&](std::uint64_t key, Index block, Index begin, Index end) {
      loops<RandomLoops<T>>().dropout(key, rate, in.as<T>() + block + begin, y.as<T>() + block + begin,
                                      start + begin, start + end);
    });
  });
}

}  // namespace xg::kernels
