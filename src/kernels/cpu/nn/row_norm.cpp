#include <algorithm>

#include "kernels/cpu/matrix/blocks.hpp"
#include "kernels/cpu/nn/norm.hpp"
#include "kernels/dispatch.hpp"

namespace xg::kernels {
namespace {

Index rows_of(const Array& statistics) { return statistics.size / 2; }
Index time_for(const Array& x, Index rows) { return (rows * 8) + (x.bytes() / 32); }

}  // namespace

void RowNorm::forward(const Array& x, const Array& weight, const Array& bias, const Array& y,
                      const Array& statistics) const {
  const Packed in(x);
  const Packed scale(weight);
  const Packed shift(bias);
  const Index rows = rows_of(statistics);
  const Index length = weight.size;
  with_float(x.dtype, [&]<class T> {
    parallel_for(rows, time_for(x, rows), [&](Index begin, Index end) {
      const Index at = begin * length;
      loops<NormLoops<T>>().rows_forward(*this, {in.as<T>() + at, nullptr, end - begin, length},
                                         scale.as<T>(), shift.as<T>(), y.as<T>() + at,
                                         statistics.as<T>() + (2 * begin));
    });
  });
}

void RowNorm::backward(const Array& g, const Array& x, const Array& weight, const Array& statistics,
                       const NormGradients& gradients) const {
  const Packed gradient(g);
  const Packed in(x);
  const Packed scale(weight);
  const Packed saved(statistics);
  const Index rows = rows_of(statistics);
  const Index length = weight.size;
  if (length == 0) return;
  constexpr Index rows_per_term = 4;
  const Index terms = ceil_div(rows, rows_per_term);
  with_float(x.dtype, [&]<class T> {
    const Scratch<T> totals(2 * length);
    LongSum<T>{terms, 1, 2 * length,
               parts_for(terms, 2 * time_for(x, rows))}(totals.data(), [&](Span run, T* sums) {
      std::fill_n(sums, 2 * length, T{0});
      const Index first = run.begin * rows_per_term;
      const Index at = first * length;
      loops<NormLoops<T>>().rows_backward(
          *this,
          {in.as<T>() + at, gradient.as<T>() + at, std::min(rows, run.end * rows_per_term) - first, length},
          scale.as<T>(), saved.as<T>() + (2 * first),
          gradients.x == nullptr ? nullptr : gradients.x->as<T>() + at, sums);
    });
    if (gradients.weight != nullptr) std::copy_n(totals.data(), length, gradients.weight->as<T>());
    if (gradients.bias != nullptr) std::copy_n(totals.data() + length, length, gradients.bias->as<T>());
  });
}

}  // namespace xg::kernels
