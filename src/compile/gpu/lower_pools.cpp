// Every pool, resampling and transpose of one, from the links that the CPU's use. A kernel's rows are the
// targets, and its columns are their links along the three axes.
#include <algorithm>

#include "compile/gpu/lowering.hpp"
#include "kernels/cpu/nn/pool_links.hpp"
#include "ops/nn/geometry.hpp"

namespace xg::compiler::gpu {
namespace {

using kernels::Reduction;

constexpr Index rank = 8;  // Batch, channels, three for the target and three for the link.

class Pooling {
 public:
  Pooling(const Lowering& call, const kernels::Pool& pool)
      : call_(call),
        links_{kernels::Links(pool, 0), kernels::Links(pool, 1), kernels::Links(pool, 2)},
        kernel_(ops::as_volume(call.out[0]).shape, 0b11100000) {
    for (const kernels::Links& along : links_) {
      Index most = 1;
      for (Index target = 0; target < along.targets(); ++target)
        most = std::max(most, std::ssize(along.of(target)));
      kernel_.shape.push_back(most);
    }
  }

  void maximum() {
    const Symbol element = select(exists(), linked(call_.in[0]), lowest(call_.in[0].dtype));
    const Symbol largest = Kernel::reduce(Reduction::max, element);
    const Symbol wins = exists() && (element == largest || !(element == element));
    const Symbol tap = Kernel::reduce(Reduction::min, select(wins, taps(), highest(DType::i64)));
    kernel_.store(at_target(call_.out[1]), select(tap == highest(DType::i64), -1, tap));
    finish(largest);
  }

  void pick(bool transposed) {
    const Symbol winner = transposed ? linked(call_.in[1]) : kernel_.load(at_target(call_.in[1]));
    finish(Kernel::reduce(Reduction::sum, select(exists() && winner == taps(), linked(call_.in[0]), 0)));
  }

  void weighted_sum() {
    const auto weight = [&](Index axis) {
      return table<double>(axis, 0, [](const kernels::Link& link) { return link.weight; });
    };
    finish(Kernel::reduce(Reduction::sum,
                          select(exists(), weight(0) * weight(1) * weight(2) * linked(call_.in[0]), 0)));
  }

 private:
  /// A field of the link along one axis, or `absent` where a target has fewer links than others.
  template <class T>
  Symbol table(Index axis, T absent, const auto& field) {
    const kernels::Links& along = links_[axis];
    const Index most = kernel_.shape[5 + axis];
    std::vector<T> values(along.targets() * most, absent);
    for (Index target = 0; target < along.targets(); ++target)
      std::ranges::transform(along.of(target), &values[target * most], field);
    const Place place = call_.planner.constant(Array(values.data(), dtype_of<T>, {along.targets(), most}));
    return kernel_.load(place.with_axes(~(AxisSet{0b100100} << axis), rank));
  }

  /// Negative where there is no link.
  const Symbol& taps() {
    const auto tap = [&](Index axis) {
      return table<Index>(axis, INT32_MIN, [](const kernels::Link& link) { return link.tap; });
    };
    if (!taps_.defined()) taps_ = tap(0) + tap(1) + tap(2);
    return taps_;
  }
  Symbol exists() { return taps() >= 0; }

  Symbol linked(const Place& source) {
    const Array volume = ops::as_volume(source);
    Symbol further = 0;
    for (Index axis = 0; axis < 3; ++axis) {
      const Index cells_per_step = volume.shape.sub(3 + axis, 5).product();
      further = further + table<Index>(axis, 0, [&](const kernels::Link& link) {
                  return link.offset / cells_per_step * volume.strides[2 + axis];
                });
    }
    return kernel_.gather(
        source, source.viewed(volume.shape.sub(0, 2), volume.strides.sub(0, 2)).with_axes(~AxisSet{3}, rank),
        further);
  }

  Place at_target(const Place& x) const {
    const Array volume = ops::as_volume(x);
    return x.viewed(volume.shape, volume.strides).with_axes(kernel_.reduced, rank);
  }

  void finish(const Symbol& result) {
    kernel_.store(at_target(call_.out[0]), result);
    call_.planner.add(std::move(kernel_));
  }

  const Lowering& call_;
  std::array<kernels::Links, 3> links_;
  Kernel kernel_;
  Symbol taps_;
};

}  // namespace

bool lower_pools(const Lowering& call) {
  const auto* pool = call.settings<kernels::Pool>();
  if (pool == nullptr) return false;
  if (call.out.size() == 2) {
    Pooling(call, *pool).maximum();
  } else if (call.in.size() == 2) {
    Pooling(call, *pool).pick(pool->transposed);
  } else {
    Pooling(call, *pool).weighted_sum();
  }
  return true;
}

}  // namespace xg::compiler::gpu
