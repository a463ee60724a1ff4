#include "kernels/cpu/nn/pool.hpp"

#include <algorithm>
#include <optional>

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/isa.hpp"
#include "kernels/cpu/matrix/plan_cache.hpp"
#include "kernels/cpu/nn/pool_links.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/layout.hpp"

namespace xg::kernels {
namespace {

struct Plan {
  explicit Plan(const Pool& pool) : planes(Links(pool, 0), Links(pool, 1)), across(pool, 2) {}
  Links planes, across;
};

PlanKey key_of(const Pool& pool) {
  PlanKey key;
  for (const auto& [input, output, taps, stride, dilation, before, after] : pool.window) {
    for (const Index value : {input, output, taps, stride, dilation, before, after}) key.add(value);
  }
  for (const Index value :
       {Index(pool.kind), std::bit_cast<Index>(pool.scale_factor), Index{pool.transposed}})
    key.add(value);
  return key;
}

/// Whether the windows lie side by side within the input, and have two cells along the width and at
/// most two along the other axes.
bool has_pairs(const Window& window) {
  return window[2].taps == 2 && std::ranges::all_of(window, [](const WindowAxis& axis) {
           return axis.taps <= 2 && axis.stride == axis.taps && axis.dilation == 1 && axis.pad_before == 0 &&
                  axis.output * axis.taps <= axis.input;
         });
}

Packed channels_last(const Array& array) { return {array, strides_in_order(array.shape, {0, 2, 3, 4, 1})}; }

Index cells_of(const Array& array) { return array.shape[2] * array.shape[3] * array.shape[4]; }

void run(const Pool& pool, Merge merge, const Array& source, const void* taps, const Array& target) {
  if (target.size == 0) return;
  const bool in_pairs = (merge == Merge::maximum || merge == Merge::sum_of_picks) && has_pairs(pool.window);
  const Index planes = pool.window[0].taps * pool.window[1].taps;
  // Cells that no pair covers get no gradient.
  if (in_pairs && pool.transposed && target.size != 2 * planes * source.size) fill_zero(target);
  const Pool linked = in_pairs ? Pool{pool.window, pool.kind} : pool;
  const Packed in = channels_last(source);
  const Index samples = target.shape[0];
  const Index channels = target.shape[1];

  const auto use = [&](const Plan& plan) {
    const PoolLoops<float>::Loop loop = with_float(target.dtype, [&]<class T> {
      const PoolLoops<T>& all = loops<PoolLoops<T>>();
      if (!in_pairs) return all.by_merge[static_cast<std::size_t>(merge)];
      return (pool.transposed ? all.unpick_pairs : all.maximum_of_pairs)[planes / 2];
    });
    const Index time = samples * plan.planes.size() * plan.across.size() *
                       ceil_div(channels * size_of(target.dtype), cache_line);
    parallel_for(samples * plan.planes.targets(), time, [&](Index begin, Index end) {
      loop({in.as<void>(), const_cast<void*>(taps), target.data, channels, cells_of(source), cells_of(target),
            &plan.planes, &plan.across, begin, end});
    });
  };
  PlanCache<Plan>::with(key_of(linked), [&] { return Plan(linked); }, use);
}

Array with_channels_last(const void* data, DType dtype, const Shape& shape) {
  return {const_cast<void*>(data), dtype, shape, strides_in_order(shape, {0, 2, 3, 4, 1})};
}

/// One channel would leave the vectors nearly empty, so the samples stand in for channels.
void sum_across_samples(const Pool& pool, const Array& source, const Array& target) {
  const auto batch_last = [](const Array& array) { return strides_in_order(array.shape, {1, 2, 3, 4, 0}); };
  const auto as_one_sample = [](const void* data, const Array& array) {
    return with_channels_last(data, array.dtype, Shape{1, array.shape[0]}.joined(array.shape.sub(2, 5)));
  };
  const Packed in(source, batch_last(source));
  const Scratch<std::byte> out(target.bytes());
  run(pool, Merge::weighted_sum, as_one_sample(in.as<void>(), source), nullptr,
      as_one_sample(out.data(), target));
  copy(Array(out.data(), target.dtype, target.shape, batch_last(target)), target);
}

/// With few channels only a pass along the width leaves vectors nearly empty, so it gets the fewer rows.
/// In the pass along the other axes, a whole row stands in for the channels.
void sum_in_two_passes(const Pool& pool, const Array& source, const Array& target) {
  const Index samples = source.shape[0];
  const Index channels = source.shape[1];
  const auto rows_of = [](const Array& array) { return array.shape[2] * array.shape[3]; };
  const auto pass = [&](const Window& window, const void* from, const Shape& before, void* to,
                        const Shape& after) {
    run({window, pool.kind, pool.scale_factor, pool.transposed}, Merge::weighted_sum,
        with_channels_last(from, source.dtype, before), nullptr, with_channels_last(to, source.dtype, after));
  };
  const auto along_width = [&](const void* from, void* to, Index rows) {
    pass({WindowAxis{}, WindowAxis{}, pool.window[2]}, from,
         {samples * rows, channels, 1, 1, source.shape[4]}, to,
         {samples * rows, channels, 1, 1, target.shape[4]});
  };
  const auto between_rows = [&](const void* from, void* to, Index width) {
    const auto shape = [&](const Array& array) {
      return Shape{samples, width * channels, array.shape[2], array.shape[3], 1};
    };
    pass({pool.window[0], pool.window[1], WindowAxis{}}, from, shape(source), to, shape(target));
  };
  const bool grows = rows_of(target) > rows_of(source);
  const Packed in = channels_last(source);
  const Scratch<std::byte> between(
      samples * channels * size_of(source.dtype) *
      (grows ? rows_of(source) * target.shape[4] : rows_of(target) * source.shape[4]));
  if (grows) {
    along_width(in.as<void>(), between.data(), rows_of(source));
    between_rows(between.data(), target.data, target.shape[4]);
  } else {
    between_rows(in.as<void>(), between.data(), source.shape[4]);
    along_width(between.data(), target.data, rows_of(target));
  }
}

/// Calls `body(part)`, where `part(array)` gives a few samples. Those stay in the cache from pass to pass.
template <class Body>
void by_samples(const Array& source, const Array& target, const Body& body) {
  const Index samples = source.shape[0];
  const Index bytes = source.bytes() + target.bytes();
  if (bytes == 0) return;
  const Index together = ceil_div(256 << 10, bytes / samples);
  parallel_for(samples, samples < 2 * Index{threads()} ? 0 : bytes / 16, [&](Index begin, Index end) {
    for (Index first = begin; first < end; first += together) {
      body([&](const Array& array) {
        return Array(array.as<std::byte>() + (first * array.strides[0] * size_of(array.dtype)), array.dtype,
                     Shape{std::min(together, end - first)}.joined(array.shape.sub(1, 5)), array.strides);
      });
    }
  });
}

bool needs_packing(const Array& array) { return array.shape[1] > 1 && array.strides[1] != 1; }

}  // namespace

void Pool::maximum(const Array& source, const Array& maxima, const Array& taps) const {
  if (!needs_packing(source)) return run(*this, Merge::maximum, source, taps.data, maxima);
  by_samples(source, maxima, [&](const auto& part) {
    run(*this, Merge::maximum, part(source), part(taps).data, part(maxima));
  });
}

void Pool::pick(const Array& source, const Array& taps, const Array& target) const {
  run(*this, transposed ? Merge::sum_of_picks : Merge::pick, source, channels_last(taps).as<void>(), target);
}

void Pool::weighted_sum(const Array& source, const Array& target) const {
  const Index channels = source.shape[1];
  if (channels == 1 && source.shape[0] >= 4) return sum_across_samples(*this, source, target);
  const bool two_passes = channels < 8 && source.shape[2] * source.shape[3] > 1 && target.size >= 64;
  if (!two_passes && !needs_packing(source)) return run(*this, Merge::weighted_sum, source, nullptr, target);
  by_samples(source, target, [&](const auto& part) {
    two_passes ? sum_in_two_passes(*this, part(source), part(target))
               : run(*this, Merge::weighted_sum, part(source), nullptr, part(target));
  });
}

}  // namespace xg::kernels
