#include "kernels/cpu/nn/recurrent.hpp"

#include "kernels/dispatch.hpp"
#include "ops/nn/fused.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/matmul.hpp"
#include "xgrad/runtime.hpp"
#include "xgrad/sequences.hpp"

namespace xg {

using namespace ops;

namespace {

using kernels::Cell;

/// The positions of a layer's inputs. A GRU has no `c`.
enum Position : std::uint8_t { x_at, weight_ih_at, weight_hh_at, bias_ih_at, bias_hh_at, h_at, c_at };

/// The next state, from the state and from what the input and `h` each add to the gates.
TensorList next_state(Cell cell, const Tensor& from_input, const Tensor& from_h, const TensorList& state) {
  const Index hidden = state[0].size(-1);
  const auto gate = [&](const Tensor& gates, Index i) {
    return slice(gates, -1, i * hidden, (i + 1) * hidden);
  };
  const Tensor total = from_input + from_h;
  if (cell == Cell::lstm) {
    const Tensor c = (sigmoid(gate(total, 1)) * state[1]) + (sigmoid(gate(total, 0)) * tanh(gate(total, 2)));
    return {sigmoid(gate(total, 3)) * tanh(c), c};
  }
  const Tensor fresh = tanh(gate(from_input, 2) + (sigmoid(gate(total, 0)) * gate(from_h, 2)));
  return {fresh + (sigmoid(gate(total, 1)) * (state[0] - fresh))};
}

/// Gives the last state, every step's `h`, and a record of the gates.
struct Recurrent : LayerDefaults, kernels::RecurrentKernel {
  RecurrentKernel settings() const { return *this; }

  std::string_view name() const { return cell == Cell::lstm ? "lstm" : "gru"; }
  std::string_view backward_name() const { return cell == Cell::lstm ? "lstm_backward" : "gru_backward"; }
  Index states() const { return cell == Cell::lstm ? 2 : 1; }
  Index results() const { return states() + 1; }
  Index outputs() const { return states() + 2; }
  Index first_saved() const { return states(); }

  static Strides gradient_strides(Index i, const Array& input) {
    return i == x_at ? kernels::sample_by_sample(input.shape) : kernels::row_major_strides(input.shape);
  }
  void infer(InferContext& ctx) const {
    const Array& h = ctx.input(h_at);
    const Index steps = ctx.input(x_at).shape[0];
    for (Index i = 0; i < states(); ++i) ctx.add_output(h.shape, h.dtype);
    ctx.add_output({steps, h.shape[0], h.shape[1]}, h.dtype,
                   kernels::sample_by_sample({steps, h.shape[0], h.shape[1]}));
    ctx.add_output({h.shape[0], steps, kernels::record_width(cell, h.shape[1])}, h.dtype);
  }
  kernels::RecurrentInputs inputs(const auto& array) const {
    return {array(x_at),
            array(weight_ih_at),
            array(weight_hh_at),
            array(bias_ih_at),
            array(bias_hh_at),
            array(h_at),
            cell == Cell::lstm ? array(c_at) : nullptr};
  }
  kernels::RecurrentResults results(const auto& array) const {
    return {array(0), cell == Cell::lstm ? array(1) : nullptr, array(states())};
  }
  void forward(ComputeContext& ctx) const {
    RecurrentKernel::forward(inputs([&](Index i) { return &ctx.input_array(i); }),
                             results([&](Index i) { return &ctx.output_array(i); }),
                             ctx.output_array(results()));
  }
  void backward(const BackwardCall& call) const {
    const kernels::RecurrentInputs in = inputs([&](Index i) { return &call.input(i); });
    const Array& record = call.saved(1);
    const Tensor remade = is_blank(record) ? remake_record(in, call.saved(0), record.shape) : Tensor();
    RecurrentKernel::backward(in, call.saved(0), remade.defined() ? remade.array() : record,
                              results([&](Index i) { return call.result_grad(i); }),
                              inputs([&](Index i) { return call.input_grad(i); }));
  }

  TensorList compose(const TensorList& in) const {
    const auto affine = [&](const Tensor& rows, Position weight, Position bias) {
      return matmul(rows, swapaxes(in[weight], -1, -2)) + expand_dims(in[bias], -2);
    };
    const Index batch = in[x_at].size(-2);
    const Tensor from_inputs = affine(flatten(in[x_at], -3, -2), weight_ih_at, bias_ih_at);
    TensorList state(in.begin() + h_at, in.end());
    TensorList every_h;
    for (Index step = 0; step < in[x_at].size(-3); ++step) {
      state = next_state(cell, slice(from_inputs, -2, step * batch, (step + 1) * batch),
                         affine(state[0], weight_hh_at, bias_hh_at), state);
      every_h.push_back(state[0]);
    }
    state.push_back(stack(every_h, -3));
    return state;
  }

  // Only the kernel can write a record. Plain ops leave it blank, with a value that no gate takes.
  static constexpr int blank = -2;
  TensorList compose_saved(const TensorList& in) const {
    const Shape shape{in[h_at].size(0), in[x_at].size(0), kernels::record_width(cell, in[h_at].size(1))};
    return {broadcast_to(as_dtype(name(), blank, in[h_at].dtype()), shape)};
  }
  static bool is_blank(const Array& record) {
    return record.size > 0 &&
           kernels::with_float(record.dtype, [&]<class T> { return *record.as<T>() == blank; });
  }
  Tensor remake_record(const kernels::RecurrentInputs& in, const Array& output, const Shape& shape) const {
    const auto room = [&](const Shape& extents) { return detail::uninitialized(extents, output.dtype); };
    const std::array unused{room(in.h->shape), room(in.h->shape), room(output.shape)};
    const Array every_h(unused[2].array().data, output.dtype, output.shape,
                        kernels::sample_by_sample(output.shape));
    Tensor record = room(shape);
    RecurrentKernel::forward(
        in, results([&](Index i) { return i < states() ? &unused[i].array() : &every_h; }), record.array());
    return record;
  }
};

/// A layer's inputs, checked and in one dtype. `x` is (..., batch, features).
TensorList operands(std::string_view op, Cell cell, const Tensor& x, const LstmState& state,
                    const RecurrentWeights& w) {
  const Index gates = kernels::gate_count(cell);
  if (w.weight_hh.rank() != 2 || w.weight_hh.size(0) != gates * w.weight_hh.size(1))
    fail(op, "weight_hh has shape ", w.weight_hh.shape(), "; it must be (", gates, " * hidden, hidden)");
  const Index hidden = w.weight_hh.size(1);
  if (w.weight_ih.shape() != Shape{gates * hidden, x.size(-1)}) {
    fail(op, "weight_ih has shape ", w.weight_ih.shape(), "; for ", x.size(-1), " features and ", hidden,
         " hidden units it must be ", Shape{gates * hidden, x.size(-1)});
  }
  const DType dtype =
      floating(common_dtype(op, x, w.weight_ih, w.weight_hh, w.bias_ih, w.bias_hh, state.h, state.c));
  TensorList inputs{as_dtype(x, dtype),
                    as_dtype(w.weight_ih, dtype),
                    as_dtype(w.weight_hh, dtype),
                    operand_or(op, "bias_ih", w.bias_ih, {gates * hidden}, dtype, 0),
                    operand_or(op, "bias_hh", w.bias_hh, {gates * hidden}, dtype, 0),
                    operand_or(op, "the state h", state.h, {x.size(-2), hidden}, dtype, 0),
                    operand_or(op, "the state c", state.c, {x.size(-2), hidden}, dtype, 0)};
  if (cell == Cell::gru) inputs.pop_back();
  return inputs;
}

TensorList run_cell(std::string_view op, Cell cell, const Tensor& x, const LstmState& state,
                    const RecurrentWeights& weights) {
  if (x.rank() != 2) fail(op, "the input has shape ", x.shape(), "; it must be (batch, features)");
  const TensorList in = operands(op, cell, x, state, weights);
  return next_state(cell, linear(in[x_at], in[weight_ih_at], in[bias_ih_at]),
                    linear(in[h_at], in[weight_hh_at], in[bias_hh_at]), {in.begin() + h_at, in.end()});
}

TensorList run_sequence(Cell cell, const Tensor& x, const LstmState& state, const RecurrentWeights& weights,
                        const RecurrentOptions& options) {
  const Recurrent layer{{}, {cell, threads()}};
  const Index time = options.batch_first ? 1 : 0;
  if (x.rank() != 3 || x.size(time) == 0) {
    fail(layer.name(), "the input has shape ", x.shape(), "; it must be ",
         options.batch_first ? "(batch, steps" : "(steps, batch", ", features), with at least one step");
  }
  const auto directed = [&](const Tensor& y) { return options.reverse ? slice(y, 0, {}, {}, -1) : y; };
  const auto ordered = [&](const Tensor& y) { return options.batch_first ? swapaxes(y, 0, 1) : y; };
  TensorList results = call_all(make_op<Fused<Recurrent>>(layer),
                                operands(layer.name(), cell, directed(ordered(x)), state, weights));
  Tensor& output = results[layer.states()];
  output = ordered(directed(output));
  return results;
}

}  // namespace

LstmState lstm_cell(const Tensor& x, const LstmState& state, const RecurrentWeights& weights) {
  const TensorList next = run_cell("lstm_cell", Cell::lstm, x, state, weights);
  return {next[0], next[1]};
}

Tensor gru_cell(const Tensor& x, const Tensor& state, const RecurrentWeights& weights) {
  return run_cell("gru_cell", Cell::gru, x, {state}, weights)[0];
}

LstmResult lstm(const Tensor& x, const LstmState& state, const RecurrentWeights& weights,
                const RecurrentOptions& options) {
  const TensorList results = run_sequence(Cell::lstm, x, state, weights, options);
  return {results[2], {results[0], results[1]}};
}

GruResult gru(const Tensor& x, const Tensor& state, const RecurrentWeights& weights,
              const RecurrentOptions& options) {
  const TensorList results = run_sequence(Cell::gru, x, {state}, weights, options);
  return {results[1], results[0]};
}

}  // namespace xg
