#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/vector/shuffle.hpp"
#include "kernels/dispatch.hpp"

namespace xg::kernels {
namespace {

/// Calls `body` with `count` as a constant, if it is so small that a vector would hold several such rows.
/// Given that, the compiler finds the shuffles.
template <class Body>
bool as_small_constant(Index count, const Body& body) {
  return [&]<Index... N>(std::integer_sequence<Index, N...>) {
    return ((count == N && (body(std::integral_constant<Index, N>{}), true)) || ...);
  }(std::integer_sequence<Index, 2, 3, 4>{});
}

/// Makes dense rows of `length`, whose elements come from runs that are `step` apart.
template <class T>
bool interleave(const T* __restrict from, Index step, T* __restrict to, Index rows, Index length) {
  return as_small_constant(length, [&](auto count) {
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < count; ++i) to[(row * count) + i] = from[(i * step) + row];
    }
  });
}

/// The reverse of that.
template <class T>
bool separate(const T* __restrict from, T* __restrict to, Index step, Index rows, Index length) {
  return as_small_constant(length, [&](auto count) {
#pragma GCC ivdep
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < count; ++i) to[(i * step) + row] = from[(row * count) + i];
    }
  });
}

template <class T>
void copy_rows(StridedRows from, StridedRows to, Index rows, Index length) {
  const T* __restrict in = static_cast<const T*>(from.data);
  T* __restrict out = static_cast<T*>(to.data);
  if (to.step == 1 && to.row_step == length && from.row_step == 1 &&
      interleave(in, from.step, out, rows, length))
    return;
  if (to.step < 0) {
    return copy_rows<T>({const_cast<T*>(in + ((length - 1) * from.step)), from.row_step, -from.step},
                        {out + ((length - 1) * to.step), to.row_step, -to.step}, rows, length);
  }
  if (length < 8 && rows > 8 && to.row_step > 0) {
    // The longer loop goes inside, over as many rows as stay in the cache.
    constexpr Index band = 128;
    for (Index first = 0; first < rows; first += band) {
      copy_rows<T>({const_cast<T*>(in + (first * from.row_step)), from.step, from.row_step},
                   {out + (first * to.row_step), to.step, to.row_step}, length, std::min(band, rows - first));
    }
    return;
  }
  for (Index row = 0; row < rows; ++row, in += from.row_step, out += to.row_step) {
    const auto copy_row = [&](Index from_step, Index to_step) {
      for (Index i = 0; i < length; ++i) out[i * to_step] = in[i * from_step];
    };
    // The compiler vectorises each case whose steps it knows.
    if (to.step != 1) {
      copy_row(from.step, to.step);
    } else if (from.step == 1) {
      copy_row(1, 1);
    } else if (from.step == 0) {
      copy_row(0, 1);
    } else if (from.step == -1) {
      copy_row(-1, 1);
    } else {
      from.step == 2 ? copy_row(2, 1) : copy_row(from.step, 1);
    }
  }
}

/// In each `Span` rows and lanes of a square, transposes the blocks that are `Unit` lanes wide and lie in
/// rows `Unit` apart, by perfect shuffles.
template <class T, Index Unit, Index Span>
void transpose_blocks(std::array<Vec<T>, lanes<T>>& square) {
  if constexpr (Unit < Span) {
#pragma GCC unroll 4
    for (Index done = Unit; done < Span; done *= 2) {
      const auto before = square;
#pragma GCC unroll 8
      for (Index pair = 0; pair < lanes<T> / 2; ++pair) {
        const Index start = pair / (Span / 2) * Span;
        const Index i = pair % (Span / 2);
        const auto [lower, upper] = zip<T, Unit, Span>(before[start + i], before[start + i + (Span / 2)]);
        const Index to = start + (2 * i) - (i % Unit);
        square[to] = lower;
        square[to + Unit] = upper;
      }
    }
  }
}

/// Transposes a square of up to `lanes` rows and columns in registers.
/// Inlined into a loop, it would have its 32 addresses worked out in advance and kept on the stack.
template <class T, class Rows, class Columns>
[[gnu::noinline, gnu::flatten]] void transpose_square(const T* from, Index from_stride, T* to,
                                                      Index to_stride, Rows rows, Columns columns) {
  constexpr Index n = lanes<T>;
  const auto within = []<class Count>(Index i, Count count) {
    if constexpr (std::is_same_v<Count, Whole>) {
      return true;
    } else {
      return i < count;
    }
  };
  std::array<Vec<T>, n> square;
#pragma GCC unroll 16
  for (Index i = 0; i < n; ++i)
    square[i] = within(i, rows) ? load(from + (i * from_stride), columns) : Vec<T>(0);
  // A shuffle that stays within 16 bytes, or moves them whole, is one instruction. Others may be three.
  constexpr Index block = 16 / sizeof(T);
  transpose_blocks<T, 1, block>(square);
  transpose_blocks<T, block, n>(square);
#pragma GCC unroll 16
  for (Index i = 0; i < n; ++i) {
    if (within(i, columns)) store(to + (i * to_stride), square[i], rows);
  }
}

template <class T>
void transpose(const T* from, Index from_stride, T* to, Index to_stride, Index rows, Index columns) {
  if (to_stride == rows && interleave(from, from_stride, to, columns, rows)) return;
  if (from_stride == columns && separate(from, to, to_stride, rows, columns)) return;
  const auto square = [&](Index row, auto height, Index column, auto width) {
    transpose_square(from + (row * from_stride) + column, from_stride, to + (column * to_stride) + row,
                     to_stride, height, width);
  };
  // The inner loop follows the side whose rows are longer. Long strides would send the prefetcher far
  // past the last row, into lines that another core is writing.
  const bool along_source = from_stride >= to_stride;
  constexpr Index band = 256;  // Rows of the other side at a time, few enough to stay in the TLB.
  const Index inner_length = along_source ? columns : rows;
  for (Index first = 0; first < inner_length; first += band) {
    for_each_vector<T>(along_source ? rows : columns, [&](Index outer, auto outer_count) {
      for_each_vector<T>(std::min(band, inner_length - first), [&](Index inner, auto inner_count) {
        along_source ? square(outer, outer_count, first + inner, inner_count)
                     : square(first + inner, inner_count, outer, outer_count);
      });
    });
  }
}

}  // namespace

template <>
CopyLoops make_loops<this_isa>() {
  return {[](DType dtype) { return with_bits(dtype, []<class T> { return CopyRows{copy_rows<T>}; }); }};
}

template <>
TransposeLoops<float> make_loops<this_isa>() {
  return {transpose<float>};
}

template <>
TransposeLoops<double> make_loops<this_isa>() {
  return {transpose<double>};
}

}  // namespace xg::kernels
