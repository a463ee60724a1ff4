// Each direction is the tile over a Sweep's tables:
//   forward and backward-data   rows: positions         depth: taps x channels   b: the packed filter
//   backward-filter             rows: taps x channels   depth: positions         b: dy
#include "kernels/cpu/matrix/conv.hpp"

#include <algorithm>

#include "kernels/cpu/matrix/conv_plan.hpp"
#include "kernels/cpu/matrix/plan_cache.hpp"
#include "kernels/dispatch.hpp"

namespace xg::kernels {
namespace {

Index positions_of(const ConvGeometry& geometry, Index batch, Index WindowAxis::* side) {
  for (const WindowAxis& axis : geometry.window) batch *= axis.*side;
  return batch;
}

template <class T>
int parts_of(const ConvGeometry& geometry, Index batch, const FilterPanels<T>& filter) {
  const Index positions = positions_of(geometry, batch, &WindowAxis::output);
  return parts_for(positions, filter.time(positions));
}

/// Blocks are large enough to repay a pass over the filter and the rim of their stage, small enough
/// to stay in the cache, and several to a thread so that shares come out even.
template <class T>
Index block_positions(Index positions, const FilterPanels<T>& filter, int parts) {
  const Index cached =
      std::clamp<Index>((64 << 10) / sizeof(T) / std::max<Index>(filter.outgoing, 1), 256, 1024);
  const Index share = ceil_div(positions, parts);
  return parts == 1 ? cached : std::min({cached, share, std::max<Index>(share / 4, 128)});
}

/// The window under which each of a convolution's outputs reads itself.
Window identity_on_outputs(Window window) {
  for (WindowAxis& axis : window) axis = {.input = axis.output, .output = axis.output};
  return window;
}

enum class Direction : std::uint8_t { forward, backward_data, backward_filter };

PlanKey key_of(Direction direction, const ConvGeometry& geometry, const Array& first, const Array& second) {
  PlanKey key;
  key.add(static_cast<Index>(direction));
  key.add(geometry.groups);
  for (const WindowAxis& axis : geometry.window) {
    for (const Index value :
         {axis.input, axis.output, axis.taps, axis.stride, axis.dilation, axis.pad_before}) {
      key.add(value);
    }
  }
  key.add(first);
  key.add(second);
  return key;
}

void convolve(Direction direction, const ConvGeometry& geometry, const Array& source, const Array& w,
              const Array* bias, const Array& out) {
  with_float(out.dtype, [&]<class T> {
    const Bias<T> dense(bias);
    const auto make = direction == Direction::forward ? ConvPlan<T>::forward : ConvPlan<T>::backward_data;
    PlanCache<ConvPlan<T>>::with(
        key_of(direction, geometry, source, w), [&] { return make(geometry, source, w); },
        [&](const auto& plan) { plan.run(source.as<T>(), w.as<T>(), dense.data(), out.as<T>()); });
  });
}

}  // namespace

template <class T>
ConvPlan<T>::ConvPlan(const ConvGeometry& geometry, const Array& source, const Array& w, bool backward)
    : filter_(geometry, w, backward),
      parts_(parts_of(geometry, source.shape[0], filter_)),
      sweep_(source, geometry.window, backward ? SweepAxis::backward : SweepAxis::forward,
             block_positions(
                 positions_of(geometry, source.shape[0], backward ? &WindowAxis::input : &WindowAxis::output),
                 filter_, parts_)) {
  const Offsets channels = evenly_spaced(filter_.incoming, 1);
  for (Sweep::Phase& phase : sweep_.phases()) {
    for (Index& tap : phase.taps) tap *= filter_.incoming * filter_.stride;
    TileShape shape{.a_rows = std::move(phase.windows),
                    .a_depths = nested(phase.reads, channels),
                    .b_depths = nested(phase.taps, evenly_spaced(filter_.incoming, filter_.stride)),
                    .c_rows = std::move(phase.positions),
                    .columns = filter_.width,
                    .c_stride = filter_.outgoing,
                    .lanewise = filter_.depthwise};
    phases_.push_back({phase.residue, Tile<T>(std::move(shape))});
  }
}

template <class T>
void ConvPlan<T>::run_block(const Sweep::Block& block, const T* staged, const T* packed, const T* bias,
                            T* out) const {
  for (const auto& [residue, tile] : phases_) {
    const Sweep::Start start = sweep_.start(residue, block);
    if (start.count == 0) continue;
    for (const auto& panel : filter_.panels) {
      tile({.size = {start.count, panel.columns, tile.depth()},
            .a = staged + start.window + panel.source,
            .b = packed + panel.packed,
            .c = out + (start.position * filter_.outgoing) + panel.target,
            .c_stride = filter_.outgoing,
            .bias = bias == nullptr ? nullptr : bias + panel.target});
    }
  }
}

template <class T>
void ConvPlan<T>::run(const T* source, const T* w, const T* bias, T* out) const {
  const Index channels = filter_.outgoing;
  if (channels == 0 || sweep_.blocks() == 0) return;
  const bool shared = !filter_.is_small();
  const Scratch<T> for_all(shared ? filter_.size : 0);
  if (shared) filter_.pack(w, for_all.data());
  run_parts(parts_, [&](int part) {
    const Scratch<T> own(shared ? 0 : filter_.size);
    if (!shared) filter_.pack(w, own.data());
    Stage<T> stage(sweep_, source);
    const Span share = share_of(sweep_.blocks(), part, parts_);
    for (Index index = share.begin; index < share.end; ++index) {
      const Sweep::Block block = sweep_.block(index);
      run_block(block, stage.load(block), shared ? for_all.data() : own.data(), bias,
                out + (block.position * channels));
    }
  });
}

template <class T>
ConvFilterPlan<T>::ConvFilterPlan(const ConvGeometry& geometry, const Array& x, const Array& dy,
                                  const Array& dw)
    : filter_(geometry, dw, false),
      parts_(parts_of(geometry, x.shape[0], filter_)),
      x_sweep_(x, geometry.window, SweepAxis::forward,
               block_positions(positions_of(geometry, x.shape[0], &WindowAxis::output), filter_, parts_)),
      dy_sweep_(dy, identity_on_outputs(geometry.window), SweepAxis::forward, x_sweep_.block_positions()) {
  Sweep::Phase phase = std::move(x_sweep_.phases().front());
  Offsets rows = nested(phase.reads, evenly_spaced(filter_.incoming, 1));
  const Index count = std::ssize(rows);
  tile_ = Tile<T>({.a_rows = std::move(rows),
                   .a_depths = std::move(phase.windows),
                   .b_depths = std::move(dy_sweep_.phases().front().windows),
                   .c_rows = evenly_spaced(count, 1),
                   .columns = filter_.width,
                   .c_stride = filter_.stride,
                   .lanewise = filter_.depthwise});
}

template <class T>
void ConvFilterPlan<T>::run(const T* x, const T* dy, T* dw) const {
  if (filter_.size == 0) return;
  const auto write = [&](Span blocks, T* sum) {
    std::fill_n(sum, filter_.size, T{0});
    Stage<T> x_stage(x_sweep_, x);
    Stage<T> dy_stage(dy_sweep_, dy);
    for (Index index = blocks.begin; index < blocks.end; ++index) {
      const Sweep::Block block = x_sweep_.block(index);
      const T* const windows = x_stage.load(block);
      const T* const gradients = dy_stage.load(block);
      for (const auto& panel : filter_.panels) {
        tile_({.size = {tile_.rows(), panel.columns, block.positions},
               .a = windows + panel.source,
               .b = gradients + panel.target,
               .c = sum + panel.packed,
               .c_stride = filter_.stride,
               .accumulate = true});
      }
    }
  };
  const Scratch<T> packed(filter_.size);
  LongSum<T>{x_sweep_.blocks(), filter_.size / filter_.stride, filter_.stride, parts_}(packed.data(), write);
  filter_.unpack(packed.data(), dw);
}

template class ConvPlan<float>;
template class ConvPlan<double>;
template class ConvFilterPlan<float>;
template class ConvFilterPlan<double>;

void conv_forward(const ConvGeometry& geometry, const Array& x, const Array& w, const Array* bias,
                  const Array& y) {
  convolve(Direction::forward, geometry, x, w, bias, y);
}

void conv_backward_data(const ConvGeometry& geometry, const Array& dy, const Array& w, const Array& dx) {
  convolve(Direction::backward_data, geometry, dy, w, nullptr, dx);
}

void conv_backward_filter(const ConvGeometry& geometry, const Array& x, const Array& dy, const Array& dw) {
  with_float(dw.dtype, [&]<class T> {
    PlanCache<ConvFilterPlan<T>>::with(
        key_of(Direction::backward_filter, geometry, x, dy),
        [&] { return ConvFilterPlan<T>(geometry, x, dy, dw); },
        [&](const auto& plan) { plan.run(x.as<T>(), dy.as<T>(), dw.as<T>()); });
  });
}

}  // namespace xg::kernels
