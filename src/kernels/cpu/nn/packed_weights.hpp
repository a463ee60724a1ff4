#pragma once
#include <algorithm>

#include "kernels/cpu/matrix/blocks.hpp"
#include "kernels/cpu/nn/strided_product.hpp"

namespace xg::kernels {

/// A matrix (depth, columns) that several threads multiply many rows by, in the panels that the tile
/// reads fastest. A small one is quicker to pack on every core than to fetch from another.
template <class T>
class PackedWeights {
 public:
  PackedWeights(Matrix<const T> source, ProductSize most, Index a_stride, Index c_stride)
      : source_(source),
        size_(most),
        panel_(std::min(loops<TileLoops<T>>().panel, round_up(most.columns, loops<TileLoops<T>>().lanes))),
        panels_(most.columns == 0 ? 0 : ceil_div(most.columns, panel_)),
        elements_(source.column_step == 1 && source.row_step == panel_ && panels_ == 1
                      ? 0
                      : most.depth * panel_ * panels_),
        shared_(elements_ * sizeof(T) > 128 << 10 ? elements_ : 0),
        product_({most.rows, std::min(panel_, most.columns), most.depth}, {a_stride, 1, panel_, c_stride}) {
    if (shared_.data() == nullptr) return;
    parallel_for(panels_, streaming_time(4 * elements_ * Index{sizeof(T)}),
                 [&](Index begin, Index end) { pack({begin, end}, shared_.data()); });
  }

  /// One thread's use of the matrix.
  class OnThread {
   public:
    /// If it is the `only` one, the other threads take some of the columns of each product.
    OnThread(const PackedWeights& weights, bool only)
        : all_(weights), only_(only), own_(weights.shared_.data() == nullptr ? weights.elements_ : 0) {
      if (own_.data() != nullptr) all_.pack({0, all_.panels_}, own_.data());
    }

    /// `c = a @ weights + bias`, or `+=`.
    void multiply(Index rows, const T* a, T* c, bool accumulate, const T* bias = nullptr) {
      const T* const packed = own_.data() != nullptr ? own_.data() : all_.shared_.data();
      const T* const data = packed != nullptr ? packed : all_.source_.data;
      const Index time = only_ ? streaming_time(all_.size_.depth * all_.size_.columns * Index{sizeof(T)}) : 0;
      parallel_for(all_.panels_, time, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
          const Index j = all_.panel_ * (backwards_ ? begin + end - 1 - i : i);
          all_.product_({rows, all_.columns_from(j), all_.size_.depth}, a, data + (j * all_.size_.depth),
                        c + j, accumulate, bias != nullptr ? bias + j : nullptr);
        }
      });
      // The next call starts with the panels that the cache still holds.
      backwards_ = !backwards_;
    }

   private:
    const PackedWeights& all_;
    bool only_;
    Scratch<T> own_;
    bool backwards_ = false;
  };

 private:
  Index columns_from(Index first) const { return std::min(panel_, size_.columns - first); }

  void pack(Span panels, T* to) const {
    for (Index j = panels.begin * panel_; j < panels.end * panel_; j += panel_)
      copy_matrix(source_.from(0, j), {to + (j * size_.depth), panel_}, size_.depth, columns_from(j));
  }

  Matrix<const T> source_;
  ProductSize size_;
  Index panel_, panels_;
  Index elements_;  // Of the packed matrix, or none if the source serves as it is.
  Scratch<T> shared_;
  StridedProduct<T> product_;
};

}  // namespace xg::kernels
