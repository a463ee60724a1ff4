// Embeddings, attention and recurrent layers.
#pragma once
#include <optional>

#include "xgrad/random.hpp"

namespace xg {

struct EmbeddingOptions {
  std::optional<Index> padding_idx{};  ///< A row that gets no gradient.
};

/// The rows of `weight` (symbols, width) that the integer `indices` name: shape (indices..., width).
Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options = {});

struct AttentionOptions {
  /// Broadcasts to (..., queries, keys). A bool says which keys a query sees; a float adds to the score.
  Tensor mask{};
  double dropout = 0;             ///< The rate at which attention weights are dropped in training.
  bool causal = false;            ///< Query `i` sees only the keys up to `i`, of those that `mask` allows.
  std::optional<double> scale{};  ///< By default, 1 / sqrt(width).
  Mode mode = Mode::train;
  Generator generator = default_generator();
};

/// `softmax(query @ transpose(key) * scale + mask) @ value`, for `query` (..., queries, width), `key`
/// (..., keys, width) and `value` (..., keys, any). Leading axes broadcast. A query that sees no key gives
/// zeros.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

/// Gates are stacked in PyTorch's order: i, f, g, o for an LSTM, and r, z, n for a GRU.
struct RecurrentWeights {
  Tensor weight_ih;  ///< (gates * hidden, features).
  Tensor weight_hh;  ///< (gates * hidden, hidden).
  Tensor bias_ih{};  ///< (gates * hidden), or none.
  Tensor bias_hh{};
};

struct RecurrentOptions {
  bool batch_first = false;  ///< Sequences are (batch, steps, ...), not (steps, batch, ...).
  bool reverse = false;      ///< Runs from the last step to the first. Outputs stay at their own steps.
};

/// Each is (batch, hidden). A state that is left out starts as zeros.
struct LstmState {
  Tensor h{}, c{};
};

struct LstmResult {
  Tensor output;  ///< `h` after each step.
  LstmState state;
};

struct GruResult {
  Tensor output;  ///< The state after each step.
  Tensor state;
};

/// One step, for `x` (batch, features).
LstmState lstm_cell(const Tensor& x, const LstmState& state, const RecurrentWeights& weights);
Tensor gru_cell(const Tensor& x, const Tensor& state, const RecurrentWeights& weights);

/// One layer in one direction over a whole sequence `x` (steps, batch, features).
LstmResult lstm(const Tensor& x, const LstmState& state, const RecurrentWeights& weights,
                const RecurrentOptions& options = {});
GruResult gru(const Tensor& x, const Tensor& state, const RecurrentWeights& weights,
              const RecurrentOptions& options = {});

}  // namespace xg
