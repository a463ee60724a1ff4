// Every pool is one loop: each target position combines a few source positions, chosen axis by axis.
#pragma once
#include <span>

#include "kernels/cpu/nn/pool.hpp"
#include "kernels/memory.hpp"

namespace xg::kernels {

struct Link {
  Index offset;  ///< Of the source, in cells of a dense volume.
  Index tap;     ///< Its number within the window, in row-major order.
  double weight;
};

/// Which sources each target position reads along one axis, or along several.
class Links {
 public:
  /// Along one of a pool's three axes.
  Links(const Pool& pool, Index axis);
  /// Along two axes together, with the targets of `inner` changing fastest.
  Links(const Links& outer, const Links& inner);

  Index targets() const { return std::ssize(ends_) - 1; }
  Index size() const { return std::ssize(links_); }
  const Link* begin(Index target) const { return links_.data() + ends_[target]; }
  const Link* end(Index target) const { return links_.data() + ends_[target + 1]; }
  std::span<const Link> of(Index target) const { return {begin(target), end(target)}; }
  const Index* ends() const { return ends_.data(); }

 private:
  void add_window(const WindowAxis& axis, Pooling kind, Index target);
  void add_resampled(const WindowAxis& axis, Pooling kind, double scale_factor, Index target);
  void transpose(Index sources);

  PoolVector<Link> links_;
  PoolVector<Index> ends_{0};
};

/// What a target does with its sources.
enum class Merge : std::uint8_t {
  weighted_sum,
  maximum,       ///< Also writes `taps`.
  pick,          ///< Takes the source that `taps`, laid out as the target, names.
  sum_of_picks,  ///< The transpose of `pick`: `taps` is laid out as the source.
};

/// Some rows of targets, which count through the batch, the depth and the height.
struct PoolRows {
  const void* source;
  void *taps, *target;
  Index channels, source_cells, target_cells;  ///< The cells are those of one sample.
  const Links *planes, *across;                ///< Along the depth and height together, and along the width.
  Index begin, end;
};

template <class T>
struct PoolLoops {
  using Loop = void (*)(const PoolRows& rows);
  std::array<Loop, 4> by_merge;
  /// Faster loops for windows that tile their input, two cells wide and with 1, 2 or 4 planes. Both
  /// take the links of the forward direction.
  std::array<Loop, 3> maximum_of_pairs, unpick_pairs;
};

}  // namespace xg::kernels
