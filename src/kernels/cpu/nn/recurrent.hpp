// An LSTM or GRU layer over a whole sequence, in float32 or float64. Operands may have any strides,
// and outputs are row-major but for sequences, which lie `sample_by_sample`.
#pragma once
#include "kernels/cpu/matrix/loops.hpp"
#include "kernels/layout.hpp"

namespace xg::kernels {

enum class Cell : std::uint8_t { lstm, gru };

constexpr Index gate_count(Cell cell) { return cell == Cell::lstm ? 4 : 3; }

/// Strides for (steps, batch, ...) that keep each sample's steps together, and so threads apart.
inline Strides sample_by_sample(const Shape& shape) { return strides_in_order(shape, {1, 0, 2}); }

/// What the backward pass needs of each sample and step: the gates, and then an LSTM's `c` and its
/// tanh, or the part of a GRU's last gate that comes from `h`.
constexpr Index record_width(Cell cell, Index hidden) { return (cell == Cell::lstm ? 6 : 4) * hidden; }
inline constexpr Index record_of_c = 4;

// Each of these two also holds the gradients of its members, with null for those that are not there.

struct RecurrentInputs {
  const Array* x;  ///< (steps, batch, features), with at least one step.
  const Array *weight_ih, *weight_hh, *bias_ih, *bias_hh;
  const Array *h, *c;  ///< (batch, hidden). A GRU's `c` is null.
};

struct RecurrentResults {
  const Array *h, *c;
  const Array* output;  ///< (steps, batch, hidden).
};

struct RecurrentKernel {
  Cell cell;
  int most_threads;  ///< The record is laid out by thread, so both directions must agree on this.
  bool operator==(const RecurrentKernel&) const = default;

  /// `record` has `record_width` elements for each sample and step.
  void forward(const RecurrentInputs& in, const RecurrentResults& results, const Array& record) const;
  void backward(const RecurrentInputs& in, const Array& output, const Array& record,
                const RecurrentResults& arrived, const RecurrentInputs& gradients) const;
};

/// One step of a few samples. Matrices that have no stride here are dense.
template <class T>
struct CellStep {
  Index rows, hidden;
  Matrix<const T> previous;  ///< An LSTM's `c`, or a GRU's `h`.
  Matrix<T> record;
  /// What the input and `h` add to the gates, or the gradients of those, which for an LSTM are one matrix.
  T *from_input, *from_h;
  Index gate_stride;
};

template <class T>
struct CellLoops {
  struct Directions {
    /// Replaces `h` by the next one.
    void (*forward)(const CellStep<T>& step, T* h);
    /// Takes the gradients of the next state, and adds `g` to h's unless its data is null. Leaves those
    /// of the previous state, but for what reaches `h` through the gates.
    void (*backward)(const CellStep<T>& step, const Matrix<const T>& g, T* dh, T* dc);
  } lstm, gru;

  const Directions& of(Cell cell) const { return cell == Cell::lstm ? lstm : gru; }
};

}  // namespace xg::kernels
