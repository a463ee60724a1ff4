// Any reduction is one or more passes of one shape: (outer, rows, columns) to (outer, columns).
#include "kernels/cpu/reduce.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/isa.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/layout.hpp"

namespace xg::kernels {
namespace {

/// What combines the totals of a first pass.
Reduction of_totals(Reduction reduction) {
  return reduction == Reduction::sum_of_squares ? Reduction::sum : reduction;
}

struct Pass {
  Reduction reduction;
  DType dtype;
  Index outer, rows, columns;

  DType total_dtype() const {
    if (reduction == Reduction::max || reduction == Reduction::min) return dtype;
    return is_differentiable(dtype) ? DType::f64 : DType::i64;
  }

  /// `out` holds either the totals' dtype or, for floats, the narrower one of the input.
  void run(const void* in, void* out, DType out_dtype, double divisor) const {
    const auto& pair =
        loops<ReduceLoops>().loops[static_cast<std::size_t>(reduction)][static_cast<std::size_t>(dtype)];
    if (out_dtype != total_dtype() && out_dtype != dtype) {
      // Totals in float64 that end as float32.
      const Scratch<double> totals(outer * columns);
      run(in, totals.data(), DType::f64, divisor);
      std::copy_n(totals.data(), outer * columns, static_cast<float*>(out));
      return;
    }
    const ReduceLoops::Loop loop = out_dtype == total_dtype() ? pair.wide : pair.narrow;
    const auto from = [&](Index offset) {
      return static_cast<const std::byte*>(in) + (offset * size_of(dtype));
    };
    const auto to = [&](Index offset) {
      return static_cast<std::byte*>(out) + (offset * size_of(out_dtype));
    };
    const Index time = streaming_time(2 * outer * rows * columns * size_of(dtype)) + (2 * outer);
    const int parts = parts_for(outer * rows * columns, time);

    if (parts == 1 || outer >= 4 * parts || outer % parts == 0) {
      parallel_for(outer, time, [&](Index begin, Index end) {
        loop({from(begin * rows * columns), to(begin * columns), end - begin, rows, columns, columns,
              divisor});
      });
    } else if (rows < 16 * parts) {
      parallel_for(
          columns, time,
          [&](Index begin, Index end) {
            for (Index b = 0; b < outer; ++b) {
              loop({from((b * rows * columns) + begin), to((b * columns) + begin), 1, rows, end - begin,
                    columns, divisor});
            }
          },
          cache_line);
    } else {
      const Index total_bytes = columns * size_of(total_dtype());
      const Scratch<std::byte> totals(outer * parts * total_bytes);
      run_parts(parts, [&](int part) {
        const Span share = share_of(rows, part, parts);
        for (Index b = 0; b < outer; ++b) {
          pair.wide({from(((b * rows) + share.begin) * columns), &totals[((b * parts) + part) * total_bytes],
                     1, share.size(), columns, columns, 1});
        }
      });
      Pass{of_totals(reduction), total_dtype(), outer, parts, columns}.run(totals.data(), out, out_dtype,
                                                                           divisor);
    }
  }
};

/// Reduces a row-major block, one run of neighbouring axes at a time, from the last.
void reduce_dense(Reduction reduction, const void* in, DType dtype, Shape shape, AxisSet axes,
                  const Array& out, double divisor) {
  const auto joins_run = [&](Index axis) { return has_axis(axes, axis) || shape[axis] == 1; };
  Pass pass{reduction, dtype, 1, 1, 1};
  Index axis = shape.size();
  while (axis > 0 && (!has_axis(axes, axis - 1) || shape[axis - 1] == 1)) pass.columns *= shape[--axis];
  while (axis > 0 && joins_run(axis - 1)) pass.rows *= std::exchange(shape[--axis], 1);
  pass.outer = shape.sub(0, axis).product();
  if (pass.outer * pass.columns == out.size) {
    pass.run(in, out.data, out.dtype, divisor);
    return;
  }
  const Scratch<std::byte> totals(pass.outer * pass.columns * size_of(pass.total_dtype()));
  pass.run(in, totals.data(), pass.total_dtype(), 1);
  reduce_dense(of_totals(reduction), totals.data(), pass.total_dtype(), shape, axes, out, divisor);
}

}  // namespace

void reduce(Reduction reduction, const Array& in, AxisSet axes, const Array& out, double divisor) {
  if (out.size == 0) return;
  if (in.size == 0) {
    Pass{reduction, in.dtype, 1, 0, out.size}.run(in.data, out.data, out.dtype, divisor);
    return;
  }
  if (in.row_major) {
    reduce_dense(reduction, in.data, in.dtype, in.shape, axes, out, divisor);
    return;
  }
  // Follow the input's own order in memory, and put the far smaller result in order afterwards.
  const Shape order = memory_order(in.shape, in.strides);
  const Array ordered = permuted(in, order);
  AxisSet ordered_axes = 0;
  Shape kept = in.shape;
  for (Index i = 0; i < in.rank(); ++i) {
    ordered_axes |= AxisSet{has_axis(axes, order[i])} << i;
    if (has_axis(axes, i)) kept[i] = 1;
  }
  const Scratch<std::byte> memory(out.bytes());
  const Array result(memory.data(), out.dtype, kept, strides_in_order(kept, order));
  reduce_dense(reduction, Packed(ordered).as<void>(), in.dtype, ordered.shape, ordered_axes,
               result.row_major ? out : result, divisor);
  if (!result.row_major) copy(result, Array(out.data, out.dtype, kept));
}

void euclidean_norm(const Array& in, AxisSet axes, const Array& out) {
  const Scratch<double> totals(out.size);
  const Array sums(totals.data(), DType::f64, out.shape);
  reduce(Reduction::sum_of_squares, in, axes, sums);
  with_float(in.dtype, [&]<class T> {
    for (Index i = 0; i < out.size; ++i) out.as<T>()[i] = static_cast<T>(std::sqrt(totals[i]));
  });
  if (in.dtype == DType::f32) return;
  // Squares of float64 can leave its range. Results that may have suffered are redone at another scale.
  for (const double scale : {0x1p600, 0x1p-600}) {
    const auto suffered = [&](double norm) { return scale > 1 ? norm < 0x1p-480 : std::isinf(norm); };
    const std::span norms(out.as<double>(), out.size);
    if (std::ranges::none_of(norms, suffered)) continue;
    const Scratch<double> scaled(in.size);
    const Array elements(scaled.data(), DType::f64, in.shape);
    copy(in, elements);
    for (Index i = 0; i < in.size; ++i) scaled[i] *= scale;
    reduce(Reduction::sum_of_squares, elements, axes, sums);
    for (Index i = 0; i < out.size; ++i) {
      if (suffered(norms[i])) norms[i] = std::sqrt(totals[i]) / scale;
    }
  }
}

void find_extreme(Reduction reduction, const Array& in, Index axis, const Array& out) {
  if (out.size == 0) return;
  const Index rows = in.shape[axis];
  const Index columns = in.shape.sub(axis + 1, in.rank()).product();
  const Packed packed(in);
  const ReduceLoops::Find find = loops<ReduceLoops>().find_first[static_cast<std::size_t>(in.dtype)];
  const Index row_bytes = columns * size_of(in.dtype);
  const Index blocks = out.size / columns;
  // A few blocks at a time are still in the cache for the search.
  const Index together = std::min(ceil_div(128 << 10, rows * row_bytes), blocks);
  parallel_for(blocks, streaming_time(2 * in.bytes()) + (4 * out.size), [&](Index begin, Index end) {
    const Scratch<std::byte> extremes(together * row_bytes);
    for (Index first = begin; first < end; first += together) {
      const Index count = std::min(together, end - first);
      const std::byte* const start = packed.as<std::byte>() + (first * rows * row_bytes);
      Pass{reduction, in.dtype, count, rows, columns}.run(start, extremes.data(), in.dtype, 1);
      for (Index b = 0; b < count; ++b)
        find(start + (b * rows * row_bytes), &extremes[b * row_bytes], rows, columns,
             out.as<Index>() + ((first + b) * columns));
    }
  });
}

}  // namespace xg::kernels
