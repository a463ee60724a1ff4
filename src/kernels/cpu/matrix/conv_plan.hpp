// Convolutions with every choice made, for one geometry, the operands' shapes and strides, and the
// present thread count. The constructors use no operand's data. Any number of threads may run one
// plan at once.
#pragma once
#include "kernels/cpu/matrix/blocks.hpp"
#include "kernels/cpu/matrix/filter_panels.hpp"
#include "kernels/cpu/matrix/sweep.hpp"

namespace xg::kernels {

/// The forward pass or the gradient of the input, which is a convolution too.
template <class T>
class ConvPlan {
 public:
  static ConvPlan forward(const ConvGeometry& geometry, const Array& x, const Array& w) {
    return {geometry, x, w, false};
  }
  static ConvPlan backward_data(const ConvGeometry& geometry, const Array& dy, const Array& w) {
    return {geometry, dy, w, true};
  }

  /// `bias` is null or contiguous.
  void run(const T* source, const T* w, const T* bias, T* out) const;

 private:
  struct Phase {
    Point residue;
    Tile<T> tile;
  };

  ConvPlan(const ConvGeometry& geometry, const Array& source, const Array& w, bool backward);
  void run_block(const Sweep::Block& block, const T* staged, const T* packed, const T* bias, T* out) const;

  FilterPanels<T> filter_;
  int parts_;
  Sweep sweep_;
  PoolVector<Phase> phases_;
};

template <class T>
class ConvFilterPlan {
 public:
  ConvFilterPlan(const ConvGeometry& geometry, const Array& x, const Array& dy, const Array& dw);

  void run(const T* x, const T* dy, T* dw) const;

 private:
  FilterPanels<T> filter_;
  int parts_;
  Sweep x_sweep_, dy_sweep_;
  Tile<T> tile_;
};

}  // namespace xg::kernels
