// RNN, GRU and LSTM. What PyTorch can express goes to the fused kernels, and the rest runs step by step.
#include "io/onnx/import/rule.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/matmul.hpp"
#include "xgrad/sequences.hpp"

namespace xg::io::onnx {
namespace {

/// Its value is the number of gates.
enum class Cell : std::uint8_t { plain = 1, gru = 3, lstm = 4 };
enum Input : std::uint8_t { x_at, weight_at, recurrence_at, bias_at, lengths_at, h_at, c_at, peepholes_at };

/// One direction of a layer, with its steps along axis 0.
class Direction {
 public:
  Direction(const Call& in, Cell cell, Index number, bool reverse)
      : in_(in), cell_(cell), number_(number), reverse_(reverse) {
    const Index gates = static_cast<Index>(cell);
    const Tensor biases = in.has(bias_at) ? reshape(in[bias_at](number), {2, -1})
                                          : zeros({2, in[weight_at].size(1)}, in[x_at].dtype());
    weights_ = {in[weight_at](number), in[recurrence_at](number), biases(0), biases(1)};
    hidden_ = weights_.weight_hh.size(1);
    if (weights_.weight_hh.shape() != Shape{gates * hidden_, hidden_} ||
        in.integer("hidden_size", hidden_) != hidden_)
      in.fail("its recurrence weights ", in[recurrence_at].shape(), " do not fit its hidden size");
    activations_ = cell == Cell::lstm  ? Names{"Sigmoid", "Tanh", "Tanh"}
                   : cell == Cell::gru ? Names{"Sigmoid", "Tanh"}
                                       : Names{"Tanh"};
    for (std::size_t i = 0; i < activations_.size() && in.has("activations"); ++i) {
      const auto& given = in.attribute<Names>("activations");
      const std::size_t position = (number * activations_.size()) + i;
      if (position >= given.size()) in.fail("it has too few activations");
      is_usual_ &= std::exchange(activations_[i], given[position]) == given[position];
    }
  }

  LstmResult run(const Tensor& x) const {
    const auto initial = [&](Input i) {
      if (!in_.has(i)) return zeros({x.size(1), hidden_}, x.dtype());
      return in_.flag("layout") ? in_[i](all, number_) : in_[i](number_);
    };
    const LstmState state{initial(h_at), cell_ == Cell::lstm ? initial(c_at) : Tensor()};
    if (in_.flag("input_forget")) in_.fail("xgrad does not support its input_forget");
    const bool is_fused = is_usual_ && !in_.has("clip") && !in_.has(lengths_at) && !in_.has(peepholes_at);
    if (is_fused && cell_ == Cell::lstm)
      return lstm(x, state, reordered({0, 2, 3, 1}), {.reverse = reverse_});
    if (is_fused && cell_ == Cell::gru && in_.flag("linear_before_reset")) {
      const auto [output, h] = gru(x, state.h, reordered({1, 0, 2}), {.reverse = reverse_});
      return {output, {h}};
    }
    return step_by_step(x, state);
  }

 private:
  Tensor gate(const Tensor& gates, Index i, Index axis = -1) const {
    return slice(gates, axis, i * hidden_, (i + 1) * hidden_);
  }

  /// With the gates in xgrad's order.
  RecurrentWeights reordered(const Shape& order) const {
    const auto one = [&](const Tensor& gates) {
      std::vector<Tensor> parts;
      for (const Index i : order) parts.push_back(gate(gates, i, 0));
      return concatenate(parts);
    };
    return {one(weights_.weight_ih), one(weights_.weight_hh), one(weights_.bias_ih), one(weights_.bias_hh)};
  }

  Tensor activate(std::size_t which, const Tensor& x) const {
    const std::string& name = activations_[which];
    if (name != "Sigmoid" && name != "Tanh" && name != "Relu")
      in_.fail("xgrad does not support its activation ", name);
    const bool is_clipped = in_.has("clip") && which < 2;
    const Tensor y = is_clipped ? clip(x, -in_.real("clip", 0), in_.real("clip", 0)) : x;
    return name == "Sigmoid" ? sigmoid(y) : name == "Tanh" ? tanh(y) : relu(y);
  }

  LstmState next(const Tensor& from_input, const LstmState& state) const {
    const Tensor from_h = linear(state.h, weights_.weight_hh, weights_.bias_hh);
    const Tensor total = from_input + from_h;
    if (cell_ == Cell::plain) return {activate(0, total)};
    if (cell_ == Cell::gru) {
      const Tensor reset = activate(0, gate(total, 1));
      const Tensor recalled =
          in_.flag("linear_before_reset")
              ? reset * gate(from_h, 2)
              : linear(reset * state.h, gate(weights_.weight_hh, 2, 0), gate(weights_.bias_hh, 2));
      const Tensor fresh = activate(1, gate(from_input, 2) + recalled);
      return {fresh + (activate(0, gate(total, 0)) * (state.h - fresh))};
    }
    // The gates are input, output, forget and cell, and the first three may look at the cell.
    const auto opened = [&](Index i, const Tensor& c) {
      return activate(0, in_.has(peepholes_at) ? gate(total, i) + (gate(in_[peepholes_at](number_), i) * c)
                                               : gate(total, i));
    };
    const Tensor c = (opened(2, state.c) * state.c) + (opened(0, state.c) * activate(1, gate(total, 3)));
    return {opened(1, c) * activate(2, c), c};
  }

  LstmResult step_by_step(const Tensor& x, LstmState state) const {
    const Tensor from_inputs = linear(x, weights_.weight_ih, weights_.bias_ih);
    std::vector<Tensor> outputs(x.size(0));
    for (Index turn = 0; turn < x.size(0); ++turn) {
      const Index step = reverse_ ? x.size(0) - 1 - turn : turn;
      const LstmState before = std::exchange(state, next(from_inputs(step), state));
      outputs[step] = state.h;
      if (!in_.has(lengths_at)) continue;
      const Tensor is_running = expand_dims(in_[lengths_at] > step, 1);
      outputs[step] = where(is_running, state.h, 0);
      state = {where(is_running, state.h, before.h),
               state.c.defined() ? where(is_running, state.c, before.c) : Tensor()};
    }
    return {stack(outputs), state};
  }

  const Call& in_;
  Cell cell_;
  Index number_, hidden_;
  bool reverse_, is_usual_ = true;
  RecurrentWeights weights_;
  Names activations_;
};

template <Cell cell>
Values layer(const Call& in) {
  const std::string_view direction = in.word("direction", {"forward", "reverse", "bidirectional"});
  const bool batch_first = in.flag("layout");
  if (in[x_at].rank() != 3) in.fail("its input has shape ", in[x_at].shape(), "; it needs three axes");
  const Tensor x = batch_first ? swapaxes(in[x_at], 0, 1) : in[x_at];
  std::vector<Tensor> outputs, hs, cs;
  for (Index i = 0; i < (direction == "bidirectional" ? 2 : 1); ++i) {
    const auto [output, state] = Direction(in, cell, i, i == 1 || direction == "reverse").run(x);
    outputs.push_back(batch_first ? swapaxes(output, 0, 1) : output);
    hs.push_back(state.h);
    cs.push_back(state.c);
  }
  const auto joined = [&](const std::vector<Tensor>& parts, Index axis) {
    return parts.size() == 1 ? expand_dims(parts[0], axis + batch_first) : stack(parts, axis + batch_first);
  };
  Values results{joined(outputs, 1), joined(hs, 0)};
  if (cell == Cell::lstm) results.emplace_back(joined(cs, 0));
  return results;
}

}  // namespace

Rules recurrent_rules() {
  static const Rule rules[]{
      {"RNN", "xxx|xxk", "activations clip direction hidden_size layout", layer<Cell::plain>},
      {"GRU", "xxx|xxk", "activations clip direction hidden_size layout linear_before_reset",
       layer<Cell::gru>},
      {"LSTM", "xxx|xxkkx", "activations clip direction hidden_size input_forget layout", layer<Cell::lstm>},
  };
  return rules;
}

}  // namespace xg::io::onnx
