#include "kernels/cpu/matrix/sweep.hpp"

#include <algorithm>
#include <utility>

#include "kernels/cpu/matrix/blocks.hpp"
#include "xgrad/error.hpp"

namespace xg::kernels {

SweepAxis SweepAxis::forward(const WindowAxis& window) {
  const Taps taps{evenly_spaced(window.taps, 1),
                  nested({-window.pad_before}, evenly_spaced(window.taps, window.dilation))};
  return {window.input, window.output, 1, window.stride, {taps}};
}

SweepAxis SweepAxis::backward(const WindowAxis& window) {
  SweepAxis axis{window.output, window.input, window.stride, 1, {}};
  for (Index phase = 0; phase < std::min(window.stride, window.input); ++phase) {
    Taps& taps = axis.phases.emplace_back();
    for (Index tap = window.taps; tap-- > 0;) {
      const Index reach = phase + window.pad_before - (tap * window.dilation);
      if (reach % window.stride != 0) continue;
      taps.indices.push_back(tap);
      taps.offsets.push_back(reach / window.stride);
    }
  }
  return axis;
}

Sweep::Sweep(const Array& source, const Window& window, SweepAxis (*direction)(const WindowAxis&),
             Index block_positions)
    : channels_(source.shape[1]), channel_step_(channels_ == 1 ? 1 : source.strides[1]) {
  axes_[0] = SweepAxis::forward({.input = source.shape[0], .output = source.shape[0]});
  source_steps_[0] = source.strides[0];
  for (int i = 1; i < 4; ++i) {
    axes_[i] = direction(window[i - 1]);
    taps_[i] = window[i - 1].taps;
    source_steps_[i] = source.strides[i + 1];
    Offsets all;
    for (const auto& taps : axes_[i].phases) all.append_range(taps.offsets);
    if (all.empty()) continue;
    lowest_[i] = std::ranges::min(all);
    highest_[i] = std::ranges::max(all);
  }
  cut(block_positions);
  lay_out_stage();
}

// A block is whole along the inner axes, cut along one, and one thick along the rest. So its
// positions are consecutive, and a smaller block at an edge uses the start of the same tables.
void Sweep::cut(Index block_positions) {
  for (int i = 3; i >= 0; --i) {
    const Index target = axes_[i].target;
    block_[i] = even_piece(target, std::max<Index>(block_positions, 1));
    block_positions /= std::max<Index>(target, 1);
    blocks_ *= ceil_div(target, block_[i]);
  }
}

void Sweep::lay_out_stage() {
  bool in_place = channel_step_ == 1;
  // Positions a power of two apart would crowd into a few of the cache's sets.
  Index size = channels_ + (channels_ > 0 && channels_ % 128 == 0 ? 16 : 0);
  for (int i = 3; i >= 0; --i) {
    const SweepAxis& axis = axes_[i];
    in_place &= lowest_[i] >= 0 && ((axis.target - 1) / axis.period * axis.step) + highest_[i] < axis.source;
    stage_steps_[i] = size;
    const Index reach = (ceil_div(block_[i] - 1, axis.period) * axis.step) + highest_[i] - lowest_[i] + 1;
    if (size > (Index{1} << 56) / reach) fail("conv", "the padded input is too large; reduce the padding");
    size *= reach;
  }
  stage_size_ = in_place ? 0 : size;
  if (in_place) stage_steps_ = source_steps_;
}

Sweep::Block Sweep::block(Index index) const {
  Block block{.first = {}, .extent = {}, .position = 0, .positions = 1};
  Index inner = 1;
  for (int i = 3; i >= 0; --i) {
    const Index target = axes_[i].target;
    if (block_[i] < target) {
      const Index count = ceil_div(target, block_[i]);
      block.first[i] = index % count * block_[i];
      index /= count;
    }
    block.extent[i] = std::min(block_[i], target - block.first[i]);
    block.position += block.first[i] * inner;
    block.positions *= block.extent[i];
    inner *= target;
  }
  return block;
}

Sweep::Phase Sweep::phase(const Point& residue) const {
  Phase phase{residue, {0}, {0}, {0}, {0}};
  Index inner_positions = 1;
  Index inner_taps = 1;
  for (int i = 3; i >= 0; --i) {
    const SweepAxis& axis = axes_[i];
    const Index count = ceil_div(block_[i] - (block_[i] == axis.target ? residue[i] : 0), axis.period);
    auto [indices, offsets] = axis.phases[residue[i]];
    for (Index& index : indices) index *= inner_taps;
    for (Index& offset : offsets) offset = (offset - lowest_[i]) * stage_steps_[i];
    phase.positions = nested(evenly_spaced(count, axis.period * inner_positions), phase.positions);
    phase.windows = nested(evenly_spaced(count, axis.step * stage_steps_[i]), phase.windows);
    phase.taps = nested(indices, phase.taps);
    phase.reads = nested(offsets, phase.reads);
    inner_positions *= axis.target;
    inner_taps *= taps_[i];
  }
  return phase;
}

PoolVector<Sweep::Phase> Sweep::phases() const {
  PoolVector<Phase> phases;
  for (Index d = 0; d < std::ssize(axes_[1].phases); ++d) {
    for (Index h = 0; h < std::ssize(axes_[2].phases); ++h) {
      for (Index w = 0; w < std::ssize(axes_[3].phases); ++w) phases.push_back(phase({0, d, h, w}));
    }
  }
  return phases;
}

Sweep::Start Sweep::start(const Point& residue, const Block& block) const {
  Start start{0, 0, 1};
  Index inner = 1;
  for (int i = 3; i >= 0; --i) {
    const SweepAxis& axis = axes_[i];
    Index skipped = residue[i] - (block.first[i] % axis.period);
    if (skipped < 0) {
      skipped += axis.period;
      start.window += axis.step * stage_steps_[i];
    }
    start.position += skipped * inner;
    start.count *= ceil_div(block.extent[i] - skipped, axis.period);
    inner *= axis.target;
  }
  return start;
}

template <class T>
void Stage<T>::clear_outside(const Point& margin, const Point& extent) {
  T* const end = memory_.data() + sweep_.stage_size_;
  if (margin_[0] < 0) std::fill(memory_.data(), end, T{0});
  // After that, only the axes along which the filled part has moved can hold stale values.
  for (int i = 1; i < 4 && margin_[0] >= 0; ++i) {
    if (margin[i] == margin_[i] && extent[i] == extent_[i]) continue;
    const Index step = sweep_.stage_steps_[i];
    const Index length = sweep_.stage_steps_[i - 1];
    for (T* line = memory_.data(); line != end; line += length) {
      std::fill_n(line, std::min(margin[i] * step, length), T{0});
      std::fill(line + std::min((margin[i] + extent[i]) * step, length), line + length, T{0});
    }
  }
  margin_ = margin;
  extent_ = extent;
}

template <class T>
const T* Stage<T>::load(const Sweep::Block& block) {
  const Sweep& sweep = sweep_;
  const Point& from_steps = sweep.source_steps_;
  const Point& to_steps = sweep.stage_steps_;
  Point margin;
  Point extent;
  Index from = 0;
  Index to = 0;
  for (int i = 0; i < 4; ++i) {
    const SweepAxis& axis = sweep.axes_[i];
    const Index begin = (block.first[i] / axis.period * axis.step) + sweep.lowest_[i];
    const Index last = ((block.first[i] + block.extent[i] - 1) / axis.period * axis.step) + sweep.highest_[i];
    margin[i] = std::max<Index>(-begin, 0);
    extent[i] = std::max<Index>(std::min(last + 1, axis.source) - begin - margin[i], 0);
    from += (begin + margin[i]) * from_steps[i];
    to += margin[i] * to_steps[i];
  }
  if (sweep.stage_size_ == 0) return source_ + from;

  clear_outside(margin, extent);
  const Index channels = sweep.channels_;
  const auto continues = [&](const Point& steps) { return steps[2] == extent[3] * steps[3]; };
  if (continues(from_steps) && continues(to_steps)) extent[3] *= std::exchange(extent[2], 1);
  for (Index n = 0; n < extent[0]; ++n) {
    for (Index d = 0; d < extent[1] && extent[2] * extent[3] > 0; ++d) {
      const T* const plane = source_ + from + (n * from_steps[0]) + (d * from_steps[1]);
      T* const staged = memory_.data() + to + (n * to_steps[0]) + (d * to_steps[1]);
      if (sweep.channel_step_ == 1 && from_steps[3] == channels && to_steps[3] == channels) {
        copy_matrix<T>({plane, from_steps[2]}, {staged, to_steps[2]}, extent[2], extent[3] * channels);
        continue;
      }
      for (Index h = 0; h < extent[2]; ++h) {
        copy_matrix<T>({plane + (h * from_steps[2]), from_steps[3], sweep.channel_step_},
                       {staged + (h * to_steps[2]), to_steps[3]}, extent[3], channels);
      }
    }
  }
  return memory_.data();
}

template class Stage<float>;
template class Stage<double>;

}  // namespace xg::kernels
