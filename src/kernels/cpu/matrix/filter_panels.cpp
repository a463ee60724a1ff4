#include "kernels/cpu/matrix/filter_panels.hpp"

#include <algorithm>
#include <ranges>

#include "kernels/cpu/matrix/blocks.hpp"

namespace xg::kernels {

template <class T>
FilterPanels<T>::FilterPanels(const ConvGeometry& geometry, const Array& w, bool transposed)
    : depthwise(geometry.groups > 1 && w.shape[0] == geometry.groups && w.shape[1] == 1), taps_{0} {
  for (Index axis = 2; axis < 5; ++axis) taps_ = nested(taps_, evenly_spaced(w.shape[axis], w.strides[axis]));
  // A depthwise filter is one group whose columns each read their own channel.
  const Index groups = depthwise ? 1 : geometry.groups;
  const Index filters = w.shape[0] / groups;
  const bool swaps = transposed && !depthwise;
  const Index columns = swaps ? w.shape[1] : filters;
  incoming = swaps ? filters : w.shape[1];
  outgoing = groups * columns;
  incoming_step_ = w.strides[swaps ? 0 : 1];
  outgoing_step_ = w.strides[swaps ? 1 : 0];

  const TileLoops<T>& tile = loops<TileLoops<T>>();
  width = depthwise ? columns : even_piece(columns, tile.panel, tile.lanes);
  stride = width < tile.lanes ? width : round_up(width, tile.lanes);
  for (Index group = 0; group < groups; ++group) {
    for (Index first = 0; first < columns; first += width) {
      panels.push_back({.source = group * incoming,
                        .target = (group * columns) + first,
                        .columns = std::min(width, columns - first),
                        .packed = size,
                        .weight = (group * filters * w.strides[0]) + (first * outgoing_step_)});
      size += std::ssize(taps_) * incoming * stride;
    }
  }
}

template <class T>
Index FilterPanels<T>::time(Index positions) const {
  const Index vectors = std::ssize(panels) * ceil_div(stride, loops<TileLoops<T>>().lanes);
  return multiply_time(1.0 * positions * vectors * ((std::ssize(taps_) * incoming) + 8));
}

/// Covers the filter with calls to `copy(start in w, row step, packed start, row step, rows, columns)`.
template <class T>
template <class Copy>
void FilterPanels<T>::for_each_matrix(const Copy& copy) const {
  const Index taps = std::ssize(taps_);
  // Rows run along whichever of taps and channels is contiguous in `w`, so that copies are transposes.
  const bool along_taps = taps > 1 && std::ranges::equal(taps_, std::views::iota(Index{0}, taps));
  const Index slices = along_taps ? incoming : taps;
  const auto copy_slices = [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Panel& panel = panels[i / slices];
      const Index slice = i % slices;
      if (along_taps) {
        copy(panel.weight + (slice * incoming_step_), 1, panel.packed + (slice * stride), incoming * stride,
             taps, panel.columns);
      } else {
        copy(panel.weight + taps_[slice], incoming_step_, panel.packed + (slice * incoming * stride), stride,
             incoming, panel.columns);
      }
    }
  };
  parallel_for(std::ssize(panels) * slices, is_small() ? 0 : streaming_time(4 * size * Index{sizeof(T)}),
               copy_slices);
}

template <class T>
void FilterPanels<T>::pack(const T* w, T* packed) const {
  for_each_matrix([&](Index from, Index from_step, Index to, Index to_step, Index rows, Index columns) {
    copy_matrix<T>({w + from, from_step, outgoing_step_}, {packed + to, to_step}, rows, columns);
  });
}

template <class T>
void FilterPanels<T>::unpack(const T* packed, T* w) const {
  for_each_matrix([&](Index to, Index to_step, Index from, Index from_step, Index rows, Index columns) {
    copy_matrix<T>({packed + from, from_step}, {w + to, to_step, outgoing_step_}, rows, columns);
  });
}

template class FilterPanels<float>;
template class FilterPanels<double>;

}  // namespace xg::kernels
