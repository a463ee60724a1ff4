// Normalisation in float32 or float64. Operands may have any strides.
#pragma once
#include "xgrad/array.hpp"

namespace xg::kernels {

/// Each is null if it is not wanted.
struct NormGradients {
  const Array *x, *weight, *bias;
};

/// Over the last axis, along which the weight and bias lie. Outputs are row-major. `statistics` has
/// each row's mean and the reciprocal of its deviation.
struct RowNorm {
  double eps;
  bool centred;  ///< Otherwise the mean counts as zero.
  bool operator==(const RowNorm&) const = default;

  void forward(const Array& x, const Array& weight, const Array& bias, const Array& y,
               const Array& statistics) const;
  void backward(const Array& g, const Array& x, const Array& weight, const Array& statistics,
                const NormGradients& gradients) const;
};

/// Over each group of channels of `x` (batch, channels, cells), with a weight and bias per channel.
/// `statistics` is (batch or 1, groups, 2), and has each group's mean and variance.
struct ChannelNorm {
  double eps;
  Index groups;
  bool across_batch;
  bool operator==(const ChannelNorm&) const = default;

  /// The layout of `y` and of x's gradient: channels last if x's are or it has few cells, and otherwise
  /// row-major.
  static Strides strides_for(const Array& x);

  void forward(const Array& x, const Array& weight, const Array& bias, const Array& y,
               const Array& statistics) const;
  void backward(const Array& g, const Array& x, const Array& weight, const Array& statistics,
                const NormGradients& gradients) const;
};

/// A dense block of x and the same block of its gradient `g`, which is null in the forward pass.
template <class T>
struct NormBlock {
  const T *x, *g;
  Index rows, length;
};

/// One value per channel of each: `g_scale * g + x_scale * (x - centre) + shift`.
template <class T>
struct ChannelMap {
  const T *centre, *g_scale, *x_scale, *shift;
};

template <class T>
struct NormLoops {
  void (*rows_forward)(const RowNorm& norm, const NormBlock<T>& block, const T* weight, const T* bias, T* y,
                       T* statistics);
  /// `dx` may be null. Adds the weight's gradient, and after it the bias's, to `sums`.
  void (*rows_backward)(const RowNorm& norm, const NormBlock<T>& block, const T* weight, const T* statistics,
                        T* dx, T* sums);

  /// Loops over a block whose channels are its rows, or its columns.
  struct Channels {
    /// With d = x - centre, and d standing in for a null `g`: each channel's sums of g and of g * d.
    void (*sums)(const NormBlock<T>& block, const T* centre, T* of_g, T* of_products);
    void (*map)(const NormBlock<T>& block, const ChannelMap<T>& map, T* out);
  } by_row, by_column;
};

}  // namespace xg::kernels
