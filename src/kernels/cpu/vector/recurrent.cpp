#include "kernels/cpu/nn/recurrent.hpp"

#include "kernels/cpu/vector/maths.hpp"

namespace xg::kernels {
namespace {

using formulas::hyperbolic_tangent;

/// A gate needs no subnormal values, which spares the care that `formulas::logistic` takes.
template <class V>
[[gnu::always_inline]] inline V logistic(V x) {
  return V(1) / (V(1) + formulas::exponential(-x));
}

/// One vector of one sample's hidden units. `k` counts gates, or fields of the record.
template <class T, class Count>
struct Units {
  const CellStep<T>& step;
  Index row, first;
  Count count;

  Index gate(Index k) const { return (row * step.gate_stride) + (k * step.hidden) + first; }
  T* field(Index k) const {
    return step.record.data + (row * step.record.row_step) + (k * step.hidden) + first;
  }
  Index state() const { return (row * step.hidden) + first; }

  Vec<T> read(const T* from) const { return load(from, count); }
  Vec<T> write(T* to, Vec<T> value) const {
    store(to, value, count);
    return value;
  }

  Vec<T> read(const Matrix<const T>& from) const { return read(from.data + (row * from.row_step) + first); }
  Vec<T> previous() const { return read(step.previous); }
  Vec<T> total(Index k) const { return read(step.from_input + gate(k)) + read(step.from_h + gate(k)); }
  Vec<T> recall(Index k) const { return read(field(k)); }
  Vec<T> record(Index k, Vec<T> value) const { return write(field(k), value); }
  Vec<T> arrived(const T* dh, const Matrix<const T>& g) const {
    return g.data == nullptr ? read(dh + state()) : read(dh + state()) + read(g);
  }
};

template <class T, class Body>
void for_each_units(const CellStep<T>& given, const Body& body) {
  const CellStep<T> step = given;
  for (Index row = 0; row < step.rows; ++row) {
    for_each_vector<T>(step.hidden, [&]<class Count>(Index first, Count count) {
      body(Units<T, Count>{step, row, first, count});
    });
  }
}

template <class V>
V slope_at_logistic(V y) {
  return formulas::negated_multiply_add(y, y, y);
}

template <class V>
V slope_at_tanh(V y) {
  return formulas::negated_multiply_add(y, y, V(1));
}

// Forward, short passes let the processor overlap the long chains of many vectors.

template <class T>
[[gnu::flatten]] void lstm_forward(const CellStep<T>& step, T* h) {
  for_each_units(step, [&](const auto& at) {
    const Vec<T> input = at.record(0, logistic(at.total(0)));
    const Vec<T> forget = at.record(1, logistic(at.total(1)));
    const Vec<T> fresh = at.record(2, hyperbolic_tangent(at.total(2)));
    at.record(record_of_c, xsimd::fma(forget, at.previous(), input * fresh));
  });
  for_each_units(step, [&](const auto& at) {
    at.write(h + at.state(),
             at.record(3, logistic(at.total(3))) * at.record(5, hyperbolic_tangent(at.recall(record_of_c))));
  });
}

template <class T>
[[gnu::flatten]] void lstm_backward(const CellStep<T>& step, const Matrix<const T>& g, T* dh, T* dc) {
  for_each_units(step, [&, gates = step.from_input](const auto& at) {
    const Vec<T> input = at.recall(0);
    const Vec<T> forget = at.recall(1);
    const Vec<T> fresh = at.recall(2);
    const Vec<T> output = at.recall(3);
    const Vec<T> squashed = at.recall(5);
    const Vec<T> of_h = at.arrived(dh, g);
    const Vec<T> of_c = xsimd::fma(of_h * output, slope_at_tanh(squashed), at.read(dc + at.state()));
    at.write(gates + at.gate(0), of_c * fresh * slope_at_logistic(input));
    at.write(gates + at.gate(1), of_c * at.previous() * slope_at_logistic(forget));
    at.write(gates + at.gate(2), of_c * input * slope_at_tanh(fresh));
    at.write(gates + at.gate(3), of_h * squashed * slope_at_logistic(output));
    at.write(dc + at.state(), of_c * forget);
  });
}

template <class T>
[[gnu::flatten]] void gru_forward(const CellStep<T>& step, T* h) {
  for_each_units(step, [&](const auto& at) {
    at.record(0, logistic(at.total(0)));
    at.record(1, logistic(at.total(1)));
  });
  for_each_units(step, [&](const auto& at) {
    const Vec<T> from_h = at.record(3, at.read(at.step.from_h + at.gate(2)));
    const Vec<T> total = xsimd::fma(at.recall(0), from_h, at.read(at.step.from_input + at.gate(2)));
    const Vec<T> fresh = at.record(2, hyperbolic_tangent(total));
    at.write(h + at.state(), xsimd::fma(at.recall(1), at.previous() - fresh, fresh));
  });
}

template <class T>
[[gnu::flatten]] void gru_backward(const CellStep<T>& step, const Matrix<const T>& g, T* dh, T* /*dc*/) {
  for_each_units(step, [&](const auto& at) {
    const Vec<T> reset = at.recall(0);
    const Vec<T> update = at.recall(1);
    const Vec<T> fresh = at.recall(2);
    const Vec<T> of_h = at.arrived(dh, g);
    const Vec<T> of_total = of_h * (T(1) - update) * slope_at_tanh(fresh);
    const std::array of_gates{of_total * at.recall(3) * slope_at_logistic(reset),
                              of_h * (at.previous() - fresh) * slope_at_logistic(update), of_total};
    for (Index k = 0; k < 3; ++k) {
      at.write(at.step.from_input + at.gate(k), of_gates[k]);
      at.write(at.step.from_h + at.gate(k), k == 2 ? of_total * reset : of_gates[k]);
    }
    at.write(dh + at.state(), of_h * update);
  });
}

template <class T>
constexpr CellLoops<T> cell_loops{{lstm_forward<T>, lstm_backward<T>}, {gru_forward<T>, gru_backward<T>}};

}  // namespace

template <>
CellLoops<float> make_loops<this_isa>() {
  return cell_loops<float>;
}

template <>
CellLoops<double> make_loops<this_isa>() {
  return cell_loops<double>;
}

}  // namespace xg::kernels
