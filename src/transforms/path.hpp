#pragma once
#include "graph/recording.hpp"
#include "xgrad/graph.hpp"

namespace xg::detail {

/// The recorded calls that lie on floating-point paths from some targets to some roots, in an order
/// in which they could run. Each value on those paths has a numbered slot for its derivative.
struct Path {
  static constexpr std::int32_t off_path = -1;

  struct Step {
    Tensor head;
    std::int32_t first_slot;   ///< Its outputs' slots follow each other.
    std::uint32_t first_edge;  ///< Where its inputs' slots start in `edges`.
  };
  /// A read of a Variable that is a target in its own right: the one slot counts towards the other.
  struct Alias {
    std::int32_t read, variable;
  };

  /// Only calls made after the time `since` count.
  Path(std::span<const Tensor> roots, std::span<const Target> targets, std::uint64_t since = 0);
  /// One call alone. Its outputs are the roots, and each input is a target unless its entry in `slots` is off
  /// the path.
  Path(const Tensor& head, std::span<const std::int32_t> slots);

  std::span<const std::int32_t> input_slots(const Step& step) const {
    return {edges.data() + step.first_edge, node_of(step.head).input_count};
  }

  kernels::PoolVector<Step> steps;
  kernels::PoolVector<std::int32_t> edges, root_slots, target_slots;
  kernels::PoolVector<Alias> aliases;
  std::int32_t slot_count = 0;
};

}  // namespace xg::detail
