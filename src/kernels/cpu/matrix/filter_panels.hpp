#pragma once
#include "kernels/cpu/matrix/conv.hpp"
#include "kernels/cpu/matrix/tile.hpp"

namespace xg::kernels {

/// A filter as the tile sees it: for each panel of outgoing channels, a (taps, incoming, panel) array.
template <class T>
class FilterPanels {
 public:
  struct Panel {
    Index source, target, columns;  ///< Its first channel on either side, and how many it computes.
    Index packed;                   ///< Where it starts in the packed filter.
    Index weight;                   ///< Where it starts in `w`.
  };

  /// The filter leads from channels to filters or, if `transposed`, back.
  FilterPanels(const ConvGeometry& geometry, const Array& w, bool transposed);

  void pack(const T* w, T* packed) const;
  void unpack(const T* packed, T* w) const;
  /// A small filter is quicker to pack on every core than to fetch from another.
  bool is_small() const { return size * Index{sizeof(T)} <= 128 << 10; }
  /// Nanoseconds on one core to apply it at `positions`.
  Index time(Index positions) const;

  bool depthwise;
  Index incoming;  ///< Channels per group.
  Index outgoing;  ///< Channels in all.
  Index width;     ///< The columns of a whole panel.
  Index stride;    ///< Between the rows of a panel.
  Index size = 0;  ///< Of the packed filter.
  PoolVector<Panel> panels;

 private:
  template <class Copy>
  void for_each_matrix(const Copy& copy) const;

  Offsets taps_;
  Index incoming_step_, outgoing_step_;
};

}  // namespace xg::kernels
