// Softmax and its relatives along the last axis, in float32 or float64. Operands may have any
// strides, and outputs are row-major.
#pragma once
#include "xgrad/array.hpp"

namespace xg::kernels {

void softmax(const Array& x, const Array& y, bool logarithm);

/// The gradient of x, from the gradient `g` of the result `y`.
void softmax_backward(const Array& g, const Array& y, const Array& dx, bool logarithm);

/// Labels, as int64. A row whose label is `ignored` counts for nothing; any other out of range is an Error.
struct Labels {
  const Array& classes;
  Index ignored;
  Index first_position;  ///< Of these among all, for that Error.
};

[[noreturn]] void fail_label(Index label, Index position, Index classes);

/// Sums -log softmax(x)[label] over the rows beneath each of the int64 `divisors`, whose shape is a
/// prefix of the labels', and divides. `residual` is each loss's gradient by its rows.
void cross_entropy(const Array& x, const Labels& labels, const Array& divisors, const Array& losses,
                   const Array& residual);

template <class T>
struct SoftmaxLoops {
  void (*forward)(const T* x, T* y, Index rows, Index length, bool logarithm);
  void (*backward)(const T* g, const T* y, T* dx, Index rows, Index length, bool logarithm);
  /// `losses` starts with the factor for each row's residual, and ends with the row's own loss.
  void (*cross_entropy)(const T* x, const Index* labels, Index ignored, T* losses, T* residual, Index rows,
                        Index length);
};

}  // namespace xg::kernels
