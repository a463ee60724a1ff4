#include "kernels/cpu/matrix/blocks.hpp"

#include <algorithm>

#include "kernels/cpu/copy.hpp"
#include "kernels/memory.hpp"

namespace xg::kernels {
namespace {

template <class T>
void sum_pairwise(Span run, T* sum, Index size, FunctionRef<void(Span, T*)> write) {
  constexpr Index longest_run = 32;
  if (run.size() <= longest_run) {
    write(run, sum);
    return;
  }
  const Index middle = run.begin + (run.size() / 2);
  sum_pairwise({run.begin, middle}, sum, size, write);
  const Scratch<T> second(size);
  sum_pairwise({middle, run.end}, second.data(), size, write);
  loops<MatrixLoops<T>>().add(second.data(), sum, size);
}

}  // namespace

template <class T>
void copy_matrix(Matrix<const T> from, Matrix<T> to, Index rows, Index columns) {
  if (rows > 1 && (columns == 1 || (to.column_step != 1 && to.row_step == 1))) {
    copy_matrix(from.transposed(), to.transposed(), columns, rows);
  } else if (to.column_step == 1 && from.column_step == 1) {
    loops<MatrixLoops<T>>().copy_rows(from.data, from.row_step, to.data, to.row_step, rows, columns);
  } else if (to.column_step == 1 && from.row_step == 1) {
    loops<TransposeLoops<T>>().transpose(from.data, from.column_step, to.data, to.row_step, columns, rows);
  } else {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) *to.from(i, j).data = *from.from(i, j).data;
    }
  }
}

template <class T>
void LongSum<T>::operator()(T* total, FunctionRef<void(Span, T*)> write, Epilogue<T> epilogue) const {
  const Index size = rows * columns;
  if (parts == 1) {
    sum_pairwise({0, terms}, total, size, write);
    if (epilogue) epilogue({0, rows, 0, columns, total, columns});
    return;
  }
  // Each thread sums into memory of its own, so that only the other threads' sums cross between cores.
  const Index spacing = round_up(size, cache_line);
  const Scratch<T> sums(parts * spacing);
  run_parts(parts, [&](int part) {
    sum_pairwise(share_of(terms, part, parts), &sums[part * spacing], size, write);
  });
  parallel_for(rows, streaming_time(8 * size * parts * Index{sizeof(T)}), [&](Index begin, Index end) {
    const Index first = begin * columns;
    const Index count = (end - begin) * columns;
    std::copy_n(&sums[first], count, total + first);
    for (int part = 1; part < parts; ++part)
      loops<MatrixLoops<T>>().add(&sums[(part * spacing) + first], total + first, count);
    if (epilogue) epilogue({begin, end - begin, 0, columns, total + first, columns});
  });
}

template void copy_matrix(Matrix<const float>, Matrix<float>, Index, Index);
template void copy_matrix(Matrix<const double>, Matrix<double>, Index, Index);
template struct LongSum<float>;
template struct LongSum<double>;

}  // namespace xg::kernels
