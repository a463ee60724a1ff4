// Layers over sequences, which are (steps, batch, features), or with `batch_first` (batch, steps, features).
#pragma once
#include "xgrad/activations.hpp"
#include "xgrad/norm_layers.hpp"
#include "xgrad/sequences.hpp"

namespace xg::nn {

struct RecurrentLayerOptions {
  Index layers = 1;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;          ///< Between layers.
  bool bidirectional = false;  ///< Outputs are then twice as wide: forwards, and then in reverse.
};

/// A stack of recurrent layers. Its states are (layers * directions, batch, hidden), and start as zeros
/// when left out.
struct Recurrent : MoveOnly {
  /// Named as in "weight_ih_l0" and "bias_hh_l1_reverse".
  struct Weights {
    Variable weight_ih, weight_hh;
    std::optional<Variable> bias_ih{}, bias_hh{};
  };
  const std::vector<Weights> weights;  ///< By layer, and then by direction.
  RecurrentLayerOptions options;

 protected:
  Recurrent(const Scope& scope, Index gates, Index inputs, Index hidden,
            const RecurrentLayerOptions& settings);
};

struct Lstm : Recurrent {
  Lstm(const Scope& scope, Index inputs, Index hidden, const RecurrentLayerOptions& settings = {})
      : Recurrent(scope, 4, inputs, hidden, settings) {}
  LstmResult operator()(const Tensor& x, Mode mode, const LstmState& state = {}) const;
};

struct Gru : Recurrent {
  Gru(const Scope& scope, Index inputs, Index hidden, const RecurrentLayerOptions& settings = {})
      : Recurrent(scope, 3, inputs, hidden, settings) {}
  GruResult operator()(const Tensor& x, Mode mode, const Tensor& state = {}) const;
};

/// Which keys each query sees: those that all three allow.
struct Masks {
  /// As in `scaled_dot_product_attention`, true where a query sees a key, or a float to add to the score.
  /// It broadcasts to (batch, heads, queries, keys).
  Tensor mask{};
  Tensor key_padding_mask{};  ///< (batch, keys), and true at padding.
  bool causal = false;
};

struct MultiheadAttentionOptions {
  double dropout = 0;  ///< Of the attention weights.
  bool bias = true;
  std::optional<Index> key_width{}, value_width{};  ///< By default, the queries' width.
  bool batch_first = false;
};

struct MultiheadAttention : MoveOnly {
  MultiheadAttention(const Scope& scope, Index width, Index head_count,
                     const MultiheadAttentionOptions& settings = {});
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value, Mode mode,
                    const Masks& masks = {}) const;
  /// Self-attention, whose three projections are one product.
  Tensor operator()(const Tensor& x, Mode mode, const Masks& masks = {}) const;

  Index heads;
  MultiheadAttentionOptions options;
  /// "in_proj_weight", or for unequal widths "q_proj_weight", "k_proj_weight" and "v_proj_weight".
  const std::vector<Variable> in_proj_weights;
  const std::optional<Variable> in_proj_bias;
  Linear out_proj;

 private:
  Tensor attend(std::span<const Tensor> projected, Mode mode, const Masks& masks) const;
};

struct TransformerBlockOptions {
  Index feedforward = 2048;  ///< The width between the two Linear layers.
  double dropout = 0.1;
  std::function<Tensor(const Tensor&)> activation = relu;
  double eps = 1e-5;
  bool batch_first = false;
  bool norm_first = false;  ///< Normalises each branch's input, as GPT does, and not each sum.
  bool bias = true;
};

/// Self-attention and a feedforward network, each added to its input: PyTorch's TransformerEncoderLayer.
struct TransformerBlock {
  TransformerBlock(const Scope& scope, Index width, Index heads, TransformerBlockOptions settings = {});
  Tensor operator()(const Tensor& x, Mode mode, const Masks& masks = {}) const;

  TransformerBlockOptions options;
  MultiheadAttention self_attn;
  Linear linear1, linear2;
  LayerNorm norm1, norm2;
};

}  // namespace xg::nn
