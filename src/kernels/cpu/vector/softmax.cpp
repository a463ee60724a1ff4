#include "kernels/cpu/nn/softmax.hpp"

#include "kernels/cpu/vector/maths.hpp"
#include "kernels/cpu/vector/rows.hpp"
#include "kernels/layout.hpp"

namespace xg::kernels {
namespace {

using formulas::exponential;

constexpr Index rows_at_once = 64;
constexpr Index very_short_row = 8;

/// Writes exp(x - largest) to `y`, and returns its sum.
template <class T>
Vec<T> shifted_exponentials(const T* x, Vec<T> largest, T* y, Index length) {
  return sum_of_row<T>(length, [&](Index i, auto count) {
    const Vec<T> e = exponential(load(x + i, count) - largest);
    store(y + i, e, count);
    return e;
  });
}

/// A row of x, as its softmax needs it.
template <class T>
struct Exponentials {
  const T* values;  ///< exp(x - largest).
  Index step;       ///< Between the values.
  T largest, sum, log_sum;

  void write_scaled(T scale, T* to, Index length) const {
    if (step == 1) {
      for_each_vector<T>(length,
                         [&](Index i, auto count) { store(to + i, load(values + i, count) * scale, count); });
    } else {
#pragma GCC unroll 8
      for (Index i = 0; i < very_short_row; ++i) {
        if (i < length) to[i] = values[i * step] * scale;
      }
    }
  }
};

/// The exponentials, maxima and sums of very short rows, which get a lane each. `values` is transposed.
template <class T>
void exponentiate_across(const T* x, Index rows, Index length, T* values, T* largest, T* sum) {
  for (Index r = 0; r < round_up(rows, lanes<T>); ++r) {
#pragma GCC unroll 8
    for (Index i = 0; i < very_short_row; ++i) {
      if (i < length) values[(i * rows_at_once) + r] = x[(std::min(r, rows - 1) * length) + i];
    }
  }
  for (Index r = 0; r < rows; r += lanes<T>) {
    Vec<T> top = load(values + r);
    for (Index i = 1; i < length; ++i) top = xsimd::max(top, load(values + (i * rows_at_once) + r));
    Vec<T> total(0);
    for (T* column = values + r; column < values + (length * rows_at_once); column += rows_at_once) {
      store(column, exponential(load(column) - top));
      total += load(column);
    }
    store(largest + r, top);
    store(sum + r, total);
  }
}

/// Calls `finish(row, exponentials)`, which may overwrite that row of `y`. Each stage runs over a few
/// rows before the next starts, so that short rows overlap in the pipeline.
template <class T, class Finish>
void for_exponentiated_rows(const T* x, T* y, Index rows, Index length, const Finish& finish) {
  // In `y` a load would have to wait for the masked store to the row before, so short rows go here.
  constexpr Index short_row = 128;
  alignas(Vec<T>) std::array<T, 16 * short_row> apart;
  const bool across = length <= very_short_row;
  const Index group = across ? rows_at_once : std::clamp<Index>(16 * short_row / length, 1, 16);
  const Index stride = across ? 1 : length <= short_row ? round_up(length, lanes<T>) : length;
  std::array<T, rows_at_once> largest{};
  std::array<T, rows_at_once> sum{};
  std::array<T, rows_at_once> log_sum;
  for (Index first = 0; first < rows; first += group, x += group * length) {
    const Index count = std::min(group, rows - first);
    T* const values = length <= short_row ? apart.data() : y + (first * length);
    if (across) {
      exponentiate_across(x, count, length, values, largest.data(), sum.data());
    } else {
      for (Index r = 0; r < count; ++r) largest[r] = max_of_row(x + (r * length), length).data[0];
      for (Index r = 0; r < count; ++r)
        sum[r] =
            shifted_exponentials(x + (r * length), Vec<T>(largest[r]), values + (r * stride), length).data[0];
    }
    for (Index r = 0; r < count; r += lanes<T>) store(&log_sum[r], xsimd::log(load(&sum[r])));
    for (Index r = 0; r < count; ++r)
      finish(first + r, Exponentials<T>{values + (r * stride), across ? rows_at_once : 1, largest[r], sum[r],
                                        log_sum[r]});
  }
}

template <class T>
[[gnu::flatten]] void forward(const T* x, T* y, Index rows, Index length, bool logarithm) {
  for_exponentiated_rows(x, y, rows, length, [&](Index row, const Exponentials<T>& e) {
    const Index at = row * length;
    if (!logarithm) return e.write_scaled(1 / e.sum, y + at, length);
    for_each_vector<T>(length, [&](Index i, auto count) {
      store(y + at + i, load(x + at + i, count) - e.largest - e.log_sum, count);
    });
  });
}

template <class T>
[[gnu::flatten]] void backward(const T* g, const T* y, T* dx, Index rows, Index length, bool logarithm) {
  for (Index row = 0; row < rows; ++row, g += length, y += length, dx += length) {
    const Vec<T> sum = sum_of_row<T>(length, [&](Index i, auto count) {
      return logarithm ? load(g + i, count) : load(g + i, count) * load(y + i, count);
    });
    for_each_vector<T>(length, [&](Index i, auto count) {
      const Vec<T> gradient = load(g + i, count);
      const Vec<T> result = load(y + i, count);
      store(dx + i, logarithm ? gradient - (exponential(result) * sum) : result * (gradient - sum), count);
    });
  }
}

template <class T>
[[gnu::flatten]] void cross_entropy(const T* x, const Index* labels, Index ignored, T* losses, T* residual,
                                    Index rows, Index length) {
  for_exponentiated_rows(x, residual, rows, length, [&](Index row, const Exponentials<T>& e) {
    T* out = residual + (row * length);
    if (labels[row] == ignored) {
      losses[row] = 0;
      std::fill_n(out, length, T{0});
      return;
    }
    const T factor = losses[row] / e.sum;
    const T at_label = e.values[labels[row] * e.step];
    losses[row] = e.log_sum - (x[(row * length) + labels[row]] - e.largest);
    e.write_scaled(factor, out, length);
    out[labels[row]] = (at_label - e.sum) * factor;
  });
}

}  // namespace

template <>
SoftmaxLoops<float> make_loops<this_isa>() {
  return {forward<float>, backward<float>, cross_entropy<float>};
}

template <>
SoftmaxLoops<double> make_loops<this_isa>() {
  return {forward<double>, backward<double>, cross_entropy<double>};
}

}  // namespace xg::kernels
