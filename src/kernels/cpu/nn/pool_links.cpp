#include "kernels/cpu/nn/pool_links.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/layout.hpp"

namespace xg::kernels {

Links::Links(const Pool& pool, Index axis) {
  const WindowAxis& along = pool.window[axis];
  for (Index target = 0; target < along.output; ++target) {
    if (pool.kind < Pooling::adaptive_average) {
      add_window(along, pool.kind, target);
    } else {
      add_resampled(along, pool.kind, pool.scale_factor, target);
    }
    ends_.push_back(size());
  }
  if (pool.transposed) transpose(along.input);
  for (Index later = axis + 1; later < 3; ++later) {
    const WindowAxis& inner = pool.window[later];
    for (Link& link : links_) {
      link.offset *= pool.transposed ? inner.output : inner.input;
      link.tap *= inner.taps;
    }
  }
}

Links::Links(const Links& outer, const Links& inner) {
  links_.reserve(outer.size() * inner.size());
  for (Index i = 0; i < outer.targets(); ++i) {
    for (Index j = 0; j < inner.targets(); ++j) {
      for (const Link& a : outer.of(i)) {
        for (const Link& b : inner.of(j))
          links_.push_back({a.offset + b.offset, a.tap + b.tap, a.weight * b.weight});
      }
      ends_.push_back(size());
    }
  }
}

void Links::add_window(const WindowAxis& axis, Pooling kind, Index target) {
  const Index start = (target * axis.stride) - axis.pad_before;
  const auto taps_before = [&](Index cell) {
    return std::clamp<Index>(ceil_div(cell - start, axis.dilation), 0, axis.taps);
  };
  const Index first = taps_before(0);
  const Index end = taps_before(axis.input);
  const Index count = kind == Pooling::average ? end - first : taps_before(axis.input + axis.pad_after);
  for (Index tap = first; tap < end; ++tap)
    links_.push_back({start + (tap * axis.dilation), tap, 1 / static_cast<double>(count)});
}

void Links::add_resampled(const WindowAxis& axis, Pooling kind, double scale_factor, Index target) {
  if (kind == Pooling::adaptive_average) {
    const Index first = target * axis.input / axis.output;
    const Index end = ceil_div((target + 1) * axis.input, axis.output);
    for (Index cell = first; cell < end; ++cell)
      links_.push_back({cell, 0, 1 / static_cast<double>(end - first)});
    return;
  }
  const auto in_input = [&](double at) {
    return scale_factor > 0 ? at / scale_factor
                            : at * static_cast<double>(axis.input) / static_cast<double>(axis.output);
  };
  const auto at = static_cast<double>(target);
  const auto last = static_cast<double>(axis.input - 1);
  double position = in_input(kind == Pooling::nearest ? at : at + 0.5);
  // A factor such as 1.1 is stored a little too large, which would put 33 / 1.1 below 30.
  if (kind < Pooling::linear && scale_factor > 0) position *= past_rounding;
  if (kind == Pooling::linear) position = axis.output == axis.input ? at : position - 0.5;
  if (kind == Pooling::linear_between_corners)
    position = target == 0 ? 0 : at * last / static_cast<double>(axis.output - 1);
  position = std::clamp(position, 0.0, last);
  const auto cell = static_cast<Index>(position);
  const double of_next = kind >= Pooling::linear ? position - static_cast<double>(cell) : 0;
  links_.push_back({cell, 0, 1 - of_next});
  if (of_next > 0) links_.push_back({cell + 1, 0, of_next});
}

void Links::transpose(Index sources) {
  PoolVector<Link> links(links_.size());
  PoolVector<Index> ends(sources + 2);
  for (const Link& link : links_) ++ends[link.offset + 2];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (Index target = 0; target < targets(); ++target) {
    for (const Link& link : of(target)) links[ends[link.offset + 1]++] = {target, link.tap, link.weight};
  }
  ends.pop_back();
  links_ = std::move(links);
  ends_ = std::move(ends);
}

}  // namespace xg::kernels
