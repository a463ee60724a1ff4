// Scaled dot-product attention in float32 or float64. All arrays have the same leading axes. Operands
// may have any strides, and outputs any that keep the last axis contiguous.
#pragma once
#include "xgrad/array.hpp"

namespace xg::kernels {

struct AttentionSettings {
  double scale;
  bool causal;
};

/// The operands, or their gradients. Null stands for an absent operand or an unwanted gradient.
struct AttentionArrays {
  const Array *query, *key, *value;
  const Array* mask;     ///< (..., queries, keys), added to the scores.
  const Array* factors;  ///< (..., queries, keys), which multiply the weights, as dropout's do.
};

void attention(const AttentionSettings& settings, const AttentionArrays& in, const Array& out);

/// Computes the weights again, so the forward pass saves nothing.
void attention_backward(const AttentionSettings& settings, const AttentionArrays& in, const Array& g,
                        const AttentionArrays& gradients);

/// The scores of a block of queries. Each matrix has a row per key and a column per query, so that a
/// softmax needs no sum across lanes.
template <class T>
struct ScoreBlock {
  Index keys, queries;
  Index stride;    ///< Between rows, a whole number of vectors.
  Index last_key;  ///< The last that the first query sees. Each later query sees one more.
  T scale;
  T *weights, *mask, *factors;  ///< The last two may be null.
};

template <class T>
struct AttentionLoops {
  /// Turns `weights` from dot products into their softmax, times the factors if `with_factors`.
  void (*softmax)(const ScoreBlock<T>& block, bool with_factors);
  /// Turns `g` from the gradient of the weights times the factors into that of the dot products.
  /// Multiplies the weights by the factors, and replaces the mask and factors by their gradients.
  void (*softmax_backward)(const ScoreBlock<T>& block, T* g);
};

}  // namespace xg::kernels
