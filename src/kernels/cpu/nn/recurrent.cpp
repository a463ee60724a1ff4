// Samples do not interact, so each thread takes its own through every step, with no barrier. Products
// that need not wait for the last step, with the input and for the weights' gradients, go by runs of steps.
#include "kernels/cpu/nn/recurrent.hpp"

#include <algorithm>

#include "kernels/cpu/nn/optional_outputs.hpp"
#include "kernels/cpu/nn/packed_weights.hpp"
#include "kernels/dispatch.hpp"

namespace xg::kernels {
namespace {

/// The last two axes, from row `first` on.
template <class T>
Matrix<T> matrix_of(const Array& array, Index first = 0) {
  return Matrix<T>{array.as<T>(), array.strides[array.rank() - 2], array.strides.back()}.from(first, 0);
}

/// One step of a sequence, from sample `first` on.
template <class T>
Matrix<T> step_of(const Array& sequence, Index step, Index first) {
  Matrix<T> rows = matrix_of<T>(sequence, first);
  rows.data += step * sequence.strides[0];
  return rows;
}

/// What both directions share: the sizes, how the work is cut, and where each step's rows lie.
template <class T>
struct Layer {
  /// A run of steps has about `rows_per_run` rows in all.
  Layer(const RecurrentKernel& kernel, const RecurrentInputs& inputs, const T* all_h, const T* all_records,
        Index rows_per_run)
      : cell(kernel.cell),
        in(inputs),
        steps(in.x->shape[0]),
        batch(in.x->shape[1]),
        features(in.x->shape[2]),
        hidden(in.h->shape[1]),
        gates(gate_count(cell) * hidden),
        gate_stride(padded(gates)),
        parts(parts_among(kernel.most_threads)),
        block(even_piece(ceil_div(batch, parts), 48)),
        run(even_piece(steps, std::max<Index>(rows_per_run / block, 1))),
        output(all_h),
        records(all_records),
        first_h(*in.h),
        first_c(cell == Cell::lstm ? *in.c : *in.h) {}

  /// A few samples do no more than stream large weights, so threads then share out those instead.
  int parts_among(int threads) const {
    if (batch < 2 * threads && gates * hidden * sizeof(T) > 512 << 10) return 1;
    const Index time = multiply_time(1.0 * steps * batch * gates * (features + hidden + 32) / 16);
    return static_cast<int>(std::min({batch, Index{threads}, 1 + (time / (2 * shortest_part))}));
  }

  /// A stride of whole cache lines that spreads rows over the cache's sets.
  static Index padded(Index columns) {
    constexpr Index line = cache_line / sizeof(T);
    return (ceil_div(columns, line) | 1) * line;
  }

  template <class Body>
  void for_each_block(int part, const Body& body) const {
    const Span share = share_of(batch, part, parts);
    for (Index first = share.begin; first < share.end; first += block)
      body(Span{first, std::min(first + block, share.end)});
  }

  /// A step of a dense array that lies sample by sample, from sample `first` on.
  Matrix<const T> step_in(const T* all, Index step, Index first) const {
    return {all + (((first * steps) + step) * hidden), steps * hidden};
  }
  Matrix<const T> h_before(Index step, Index first) const {
    if (step == 0) return {first_h.as<T>() + (first * hidden), hidden};
    return step_in(output, step - 1, first);
  }
  /// A block's steps follow each other. With each sample's apart, the processor would prefetch rows
  /// beyond the block, and take them from the core that writes them.
  Matrix<T> record_of(Index step, Span samples) const {
    const Index width = record_width(cell, hidden);
    return {const_cast<T*>(records) + (((samples.begin * steps) + (step * samples.size())) * width), width};
  }
  Matrix<const T> c_before(Index step, Span samples) const {
    if (step == 0) return {first_c.as<T>() + (samples.begin * hidden), hidden};
    return record_of(step - 1, samples).from(0, record_of_c * hidden).read_only();
  }
  void copy_input(Index step, Span samples, Matrix<T> to) const {
    copy_matrix(step_of<const T>(*in.x, step, samples.begin), to, samples.size(), features);
  }
  CellStep<T> cell_step(Index step, Span samples, T* from_input, T* from_h) const {
    return {.rows = samples.size(),
            .hidden = hidden,
            .previous = cell == Cell::lstm ? c_before(step, samples) : h_before(step, samples.begin),
            .record = record_of(step, samples),
            .from_input = from_input,
            .from_h = from_h,
            .gate_stride = gate_stride};
  }
  /// Copies some samples of a state to `to` (batch, hidden), unless that is null.
  void write_state(Matrix<const T> state, Span samples, const Array* to) const {
    if (to != nullptr) copy_matrix(state, matrix_of<T>(*to, samples.begin), samples.size(), hidden);
  }

  Cell cell;
  const RecurrentInputs& in;
  Index steps, batch, features, hidden, gates, gate_stride;
  int parts;
  Index block, run;  // The most samples and steps that go together.
  const T *output, *records;
  Packed first_h, first_c;
};

template <class T>
void run_forward(const Layer<T>& layer, const RecurrentResults& results) {
  const Index run_rows = layer.run * layer.block;
  const PackedWeights<T> weight_ih(matrix_of<const T>(*layer.in.weight_ih).transposed(),
                                   {run_rows, layer.gates, layer.features}, layer.features,
                                   layer.gate_stride);
  const PackedWeights<T> weight_hh(matrix_of<const T>(*layer.in.weight_hh).transposed(),
                                   {layer.block, layer.gates, layer.hidden}, layer.hidden, layer.gate_stride);
  const Packed bias_ih(*layer.in.bias_ih);
  const Packed bias_hh(*layer.in.bias_hh);
  run_parts(layer.parts, [&](int part) {
    typename PackedWeights<T>::OnThread of_input(weight_ih, layer.parts == 1);
    typename PackedWeights<T>::OnThread of_h(weight_hh, layer.parts == 1);
    const Scratch<T> x(run_rows * layer.features);
    const Scratch<T> from_input(run_rows * layer.gate_stride);
    const Scratch<T> h(layer.block * layer.hidden);
    const Scratch<T> from_h(layer.block * layer.gate_stride);
    layer.for_each_block(part, [&](Span samples) {
      const Index rows = samples.size();
      copy_matrix(layer.h_before(0, samples.begin), {h.data(), layer.hidden}, rows, layer.hidden);
      for (Index first = 0; first < layer.steps; first += layer.run) {
        const Index count = std::min(layer.run, layer.steps - first);
        for (Index i = 0; i < count; ++i)
          layer.copy_input(first + i, samples, {x.data() + (i * rows * layer.features), layer.features});
        of_input.multiply(count * rows, x.data(), from_input.data(), false, bias_ih.as<T>());
        for (Index i = 0, step = first; i < count; ++i, ++step) {
          of_h.multiply(rows, h.data(), from_h.data(), false, bias_hh.as<T>());
          loops<CellLoops<T>>()
              .of(layer.cell)
              .forward(layer.cell_step(step, samples, from_input.data() + (i * rows * layer.gate_stride),
                                       from_h.data()),
                       h.data());
          copy_matrix<T>({h.data(), layer.hidden}, step_of<T>(*results.output, step, samples.begin), rows,
                         layer.hidden);
        }
      }
      layer.write_state(layer.h_before(layer.steps, samples.begin), samples, results.h);
      if (results.c != nullptr) layer.write_state(layer.c_before(layer.steps, samples), samples, results.c);
    });
  });
}

/// The gradients of one weight and its bias. Each thread sums its own rows, the first into the result.
template <class T>
class ParameterSums {
 public:
  ParameterSums(const Layer<T>& layer, const Array* weight, const Array* bias, Index columns)
      : stride(Layer<T>::padded(columns)),
        gates_(layer.gates),
        columns_(columns),
        parts_(layer.parts),
        weight_(weight),
        bias_(bias),
        spacing_(Layer<T>::padded(gates_ * (columns + 1))),
        others_((parts_ - 1) * spacing_),
        for_weight_({gates_, columns, layer.run * layer.block}, {1, layer.gate_stride, stride, columns}),
        for_bias_({1, gates_, layer.run * layer.block}, {0, 0, layer.gate_stride, gates_}) {}

  /// Takes rows of the gates' gradient, and the rows that the weight multiplied.
  void add(int part, Index rows, const T* g, const T* operand, bool started) const {
    constexpr T one = 1;
    const Index time = parts_ == 1 ? multiply_time(1.0 * gates_ * columns_ * rows / 16) : 0;
    parallel_for(weight_ != nullptr ? gates_ : 0, time, [&](Index begin, Index end) {
      for_weight_({end - begin, columns_, rows}, g + begin, operand,
                  sum_of(weight_, part) + (begin * columns_), started);
    });
    if (bias_ != nullptr) for_bias_({1, gates_, rows}, &one, g, sum_of(bias_, part), started);
  }

  /// Adds the other threads' sums to one thread's share of the results.
  void finish(int part) const {
    for (const Array* result : {weight_, bias_}) {
      for (int other = 1; other < parts_ && result != nullptr; ++other) {
        const Span share = share_of(result->size, part, parts_, cache_line / sizeof(T));
        loops<MatrixLoops<T>>().add(sum_of(result, other) + share.begin, result->as<T>() + share.begin,
                                    share.size());
      }
    }
  }

  const Index stride;  ///< Between the operand's rows.

 private:
  T* sum_of(const Array* result, int part) const {
    return part == 0 ? result->as<T>()
                     : &others_[((part - 1) * spacing_) + (result == bias_ ? gates_ * columns_ : 0)];
  }

  Index gates_, columns_;
  int parts_;
  const Array *weight_, *bias_;
  Index spacing_;
  Scratch<T> others_;
  StridedProduct<T> for_weight_, for_bias_;
};

template <class T>
void run_backward(const Layer<T>& layer, const RecurrentResults& arrived, const RecurrentInputs& gradients) {
  const Index run_rows = layer.run * layer.block;
  const Index hidden = layer.hidden;
  const Index features = layer.features;
  const PackedWeights<T> weight_hh(matrix_of<const T>(*layer.in.weight_hh),
                                   {layer.block, hidden, layer.gates}, layer.gate_stride, hidden);
  const PackedWeights<T> weight_ih(matrix_of<const T>(*layer.in.weight_ih),
                                   {run_rows, gradients.x != nullptr ? features : 0, layer.gates},
                                   layer.gate_stride, features);
  const ParameterSums<T> of_input(layer, gradients.weight_ih, gradients.bias_ih, features);
  const ParameterSums<T> of_h(layer, gradients.weight_hh, gradients.bias_hh, hidden);
  std::optional<Packed> g;
  if (arrived.output != nullptr) g.emplace(*arrived.output, sample_by_sample(arrived.output->shape));

  run_parts(layer.parts, [&](int part) {
    typename PackedWeights<T>::OnThread to_input(weight_ih, layer.parts == 1);
    typename PackedWeights<T>::OnThread to_h(weight_hh, layer.parts == 1);
    const Scratch<T> x(run_rows * of_input.stride);
    const Scratch<T> h(run_rows * of_h.stride);
    const Scratch<T> dh(layer.block * hidden);
    const Scratch<T> dc(layer.block * hidden);
    const Scratch<T> from_input(run_rows * layer.gate_stride);
    const Scratch<T> own_from_h(layer.cell == Cell::gru ? run_rows * layer.gate_stride : 0);
    T* const from_h = layer.cell == Cell::gru ? own_from_h.data() : from_input.data();
    bool started = false;
    layer.for_each_block(part, [&](Span samples) {
      const Index rows = samples.size();
      for (const auto& [from, to] : {std::pair{arrived.h, dh.data()}, {arrived.c, dc.data()}}) {
        std::fill_n(to, rows * hidden, T{0});
        if (from != nullptr)
          copy_matrix(matrix_of<const T>(*from, samples.begin), {to, hidden}, rows, hidden);
      }
      for (Index end = layer.steps; end > 0; end -= layer.run) {
        const Index first = std::max<Index>(end - layer.run, 0);
        for (Index step = end; step-- > first;) {
          const Index row = (step - first) * rows;
          T* const gates = from_h + (row * layer.gate_stride);
          loops<CellLoops<T>>()
              .of(layer.cell)
              .backward(layer.cell_step(step, samples, from_input.data() + (row * layer.gate_stride), gates),
                        g ? layer.step_in(g->as<T>(), step, samples.begin) : Matrix<const T>{}, dh.data(),
                        dc.data());
          if (step > 0 || gradients.h != nullptr)
            to_h.multiply(rows, gates, dh.data(), layer.cell == Cell::gru);
          layer.copy_input(step, samples, {x.data() + (row * of_input.stride), of_input.stride});
          copy_matrix(layer.h_before(step, samples.begin), {h.data() + (row * of_h.stride), of_h.stride},
                      rows, hidden);
        }
        of_input.add(part, (end - first) * rows, from_input.data(), x.data(), started);
        of_h.add(part, (end - first) * rows, from_h, h.data(), std::exchange(started, true));
        if (gradients.x == nullptr) continue;
        to_input.multiply((end - first) * rows, from_input.data(), x.data(), false);
        for (Index step = first; step < end; ++step) {
          copy_matrix<T>({x.data() + ((step - first) * rows * features), features},
                         step_of<T>(*gradients.x, step, samples.begin), rows, features);
        }
      }
      layer.write_state({dh.data(), hidden}, samples, gradients.h);
      layer.write_state({dc.data(), hidden}, samples, gradients.c);
    });
  });
  run_parts(layer.parts, [&](int part) {
    of_input.finish(part);
    of_h.finish(part);
  });
}

}  // namespace

void RecurrentKernel::forward(const RecurrentInputs& in, const RecurrentResults& results,
                              const Array& record) const {
  if (record.size == 0) return;
  with_float(record.dtype, [&]<class T> {
    run_forward(Layer<T>(*this, in, results.output->as<T>(), record.as<T>(), 48), results);
  });
}

void RecurrentKernel::backward(const RecurrentInputs& in, const Array& output, const Array& record,
                               const RecurrentResults& arrived, const RecurrentInputs& gradients) const {
  if (record.size == 0) {
    return zero_all(
        {gradients.x, gradients.weight_ih, gradients.weight_hh, gradients.bias_ih, gradients.bias_hh});
  }
  const bool one_bias = cell == Cell::lstm && gradients.bias_ih != nullptr && gradients.bias_hh != nullptr;
  RecurrentInputs distinct = gradients;
  if (one_bias) distinct.bias_hh = nullptr;
  const Packed all_h(output, sample_by_sample(output.shape));
  with_float(record.dtype, [&]<class T> {
    run_backward(Layer<T>(*this, in, all_h.as<T>(), Packed(record).as<T>(), 128), arrived, distinct);
  });
  if (one_bias) copy(*gradients.bias_ih, *gradients.bias_hh);
}

}  // namespace xg::kernels
