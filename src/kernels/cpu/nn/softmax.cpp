#include "kernels/cpu/nn/softmax.hpp"

#include <algorithm>

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/isa.hpp"
#include "kernels/cpu/matrix/blocks.hpp"
#include "kernels/cpu/reduce.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/loop_nest.hpp"
#include "xgrad/error.hpp"

namespace xg::kernels {
namespace {

/// Calls `body(packed rows, first row, rows, length)` over the rows of `x`. Those that lie some other way are
/// packed a few at a time, and so stay in the cache.
template <class T, class Body>
void for_rows(const Array& x, const Body& body) {
  if (x.size == 0) return;
  const Index length = x.shape.back();
  const Index rows = x.size / length;
  parallel_for(rows, (rows * 10) + (x.bytes() / 16), [&](Index begin, Index end) {
    if (x.row_major) return body(x.as<T>() + (begin * length), begin, end - begin, length);
    const LoopNest<2> nest(x.shape, {row_major_strides(x.shape), x.strides});
    const Index band = std::min(round_up(ceil_div(2048, length), 16), end - begin);
    const Scratch<T> packed(band * length);
    for (Index first = begin; first < end; first += band) {
      const Index count = std::min(band, end - first);
      nest.for_each_block(first * length, (first + count) * length, [&](auto at, Index height, Index width) {
        copy_matrix<T>({x.as<T>() + at[1], nest.row_step(1), nest.step(1)},
                       {&packed[at[0] - (first * length)], nest.row_step(0)}, height, width);
      });
      body(packed.data(), first, count, length);
    }
  });
}

}  // namespace

void softmax(const Array& x, const Array& y, bool logarithm) {
  with_float(x.dtype, [&]<class T> {
    for_rows<T>(x, [&](const T* in, Index row, Index rows, Index length) {
      loops<SoftmaxLoops<T>>().forward(in, y.as<T>() + (row * length), rows, length, logarithm);
    });
  });
}

void softmax_backward(const Array& g, const Array& y, const Array& dx, bool logarithm) {
  const Packed result(y);
  with_float(y.dtype, [&]<class T> {
    for_rows<T>(g, [&](const T* gradient, Index row, Index rows, Index length) {
      const Index at = row * length;
      loops<SoftmaxLoops<T>>().backward(gradient, result.as<T>() + at, dx.as<T>() + at, rows, length,
                                        logarithm);
    });
  });
}

void fail_label(Index label, Index position, Index classes) {
  fail("cross_entropy", "label ", label, " at position ", position, " is out of range for ", classes,
       " classes");
}

void cross_entropy(const Array& x, const Labels& labels, const Array& divisors, const Array& losses,
                   const Array& residual) {
  const Packed packed_labels(labels.classes);
  const Packed divisor(divisors);
  const auto* label = packed_labels.as<Index>();
  const Index rows = labels.classes.size;
  const Index classes = x.shape.back();
  const auto check_labels = [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      if (static_cast<std::uint64_t>(label[i]) >= static_cast<std::uint64_t>(classes) &&
          label[i] != labels.ignored) {
        fail_label(label[i], labels.first_position + i, classes);
      }
    }
  };
  if (classes == 0) check_labels(0, rows);
  const Index group = rows / std::max<Index>(losses.size, 1);
  with_float(x.dtype, [&]<class T> {
    const Scratch<T> by_row(rows);
    if (classes == 0) std::fill_n(by_row.data(), rows, T{0});
    for_rows<T>(x, [&](const T* in, Index row, Index count, Index length) {
      check_labels(row, count);
      for (Index i = row / group; i * group < row + count; ++i) {
        std::fill(&by_row[std::max(i * group, row)], by_row.data() + std::min((i + 1) * group, row + count),
                  1 / static_cast<T>(divisor.as<Index>()[i]));
      }
      loops<SoftmaxLoops<T>>().cross_entropy(in, label + row, labels.ignored, &by_row[row],
                                             residual.as<T>() + (row * length), count, length);
    });
    const Scratch<double> totals(losses.size);
    reduce(Reduction::sum, Array(by_row.data(), x.dtype, {losses.size, group}), 0b10,
           Array(totals.data(), DType::f64, {losses.size}));
    for (Index i = 0; i < losses.size; ++i)
      losses.as<T>()[i] = static_cast<T>(totals[i] / static_cast<double>(divisor.as<Index>()[i]));
  });
}

}  // namespace xg::kernels
