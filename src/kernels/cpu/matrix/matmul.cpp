#include "kernels/cpu/matrix/matmul.hpp"

#include <cstdlib>
#include <utility>

#include "kernels/cpu/matrix/matmul_plan.hpp"
#include "kernels/cpu/matrix/plan_cache.hpp"
#include "kernels/dispatch.hpp"

namespace xg::kernels {
namespace {

/// Threads share out columns by whole cache lines.
constexpr Index column_granule = 16;

/// The strides of the last two axes. One of length 1 counts as contiguous.
template <class T>
Matrix<const T> matrix_of(const Array& array) {
  const auto step = [&](Index axis) { return array.shape[axis] == 1 ? 1 : array.strides[axis]; };
  return {nullptr, step(array.rank() - 2), step(array.rank() - 1)};
}

/// The tile reads `a` an element at a time, and would wait for each line that another core wrote.
template <class T>
void prefetch_small(Matrix<const T> a, Index rows, Index columns) {
  if (a.column_step != 1) {
    a = a.transposed();
    std::swap(rows, columns);
  }
  if (a.column_step != 1 || rows * columns * Index{sizeof(T)} > (32 << 10)) return;
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; column < columns; column += cache_line / sizeof(T))
      __builtin_prefetch(a.from(row, column).data, 0, 2);
  }
}

LoopNest<3> batch_of(const Array& a, const Array& b, const Shape& out) {
  const Index axes = out.size() - 2;
  return {out.sub(0, axes),
          {row_major_strides(out.sub(0, axes + 1)).sub(0, axes), broadcast_strides(a, out).sub(0, axes),
           broadcast_strides(b, out).sub(0, axes)}};
}

}  // namespace

template <class T>
MatmulPlan<T>::MatmulPlan(const Array& a, const Array& b, const Shape& out)
    : size_{out[out.size() - 2], out.back(), a.shape.back()},
      a_(matrix_of<T>(a)),
      b_(matrix_of<T>(b)),
      batch_(batch_of(a, b, out)),
      matrices_(out.product() == 0 ? 0 : batch_.shape.product()) {
  if (matrices_ == 0) return;
  // Matrices that share `b` and follow each other in `a` are one tall matrix.
  if (batch_.length() > 1 && batch_.step(2) == 0 &&
      (size_.rows == 1 || batch_.step(1) == size_.rows * a_.row_step)) {
    a_.row_step = batch_.step(1) / size_.rows;
    size_.rows *= batch_.length();
    matrices_ /= std::exchange(batch_.shape.back(), 1);
  }
  choose_split();

  ProductSize share = size_;
  const auto largest_share = [&](Index count, Index granule) {
    return std::min(count, ceil_div(ceil_div(count, granule), parts_) * granule);
  };
  if (split_ == Split::rows) share.rows = largest_share(size_.rows, 1);
  if (split_ == Split::columns) share.columns = largest_share(size_.columns, column_granule);
  if (split_ == Split::depth) share.depth = largest_share(size_.depth, depth_granule_);
  product_ = Product<T>(share, a_, b_, size_.columns);
  is_one_block_ = matrices_ == 1 && parts_ == 1 && split_ != Split::depth &&
                  size_.rows <= product_.block().rows && size_.columns <= product_.block().columns;
}

// Other ops give each thread a share of an array's outermost axis, and that is where its cache
// lines are. Fetching one from another core takes as long as hundreds of multiply-adds.
template <class T>
double MatmulPlan<T>::crossing_elements(Split split) const {
  const auto of = [&](Split first, Index height, Split second, Index width, Matrix<const T> steps) {
    const Split outermost = std::abs(steps.row_step) >= std::abs(steps.column_step) ? first : second;
    return 1.0 * height * width * (split == outermost ? 0 : split == first || split == second ? 0.25 : 0.5);
  };
  // Partial sums cross in a second round, with no arithmetic to hide behind.
  const double second_round = split == Split::depth ? 2000 + (0.5 * size_.rows * size_.columns) : 0;
  return of(Split::rows, size_.rows, Split::depth, size_.depth, a_) +
         of(Split::depth, size_.depth, Split::columns, size_.columns, b_) +
         of(Split::rows, size_.rows, Split::columns, size_.columns, {nullptr, size_.columns}) + second_round;
}

template <class T>
void MatmulPlan<T>::choose_split() {
  const auto [rows, columns, depth] = size_;
  const Index time = matrices_ * (Product<T>::time(size_, a_, b_) + 20);
  const int wanted = parts_for(time, time);
  depth_granule_ = even_piece(ceil_div(depth, wanted), 128, 16);
  const auto pieces = [&](Split split) {
    const bool sums_fit = matrices_ == 1 && rows * columns <= std::max<Index>(depth, 1 << 17);
    return std::array{matrices_, rows, ceil_div(columns, column_granule),
                      sums_fit ? ceil_div(depth, depth_granule_) : 0}[static_cast<int>(split)];
  };
  if (matrices_ == 1 && depth >= 4096 && rows * columns <= depth) {
    split_ = Split::depth;  // Even on one thread, for the precision of a LongSum.
  } else if (matrices_ % wanted != 0 && matrices_ < 4 * wanted) {
    split_ = std::ranges::min({Split::rows, Split::columns, Split::depth}, {}, [&](Split split) {
      return std::pair(-std::min<Index>(pieces(split), wanted), crossing_elements(split));
    });
  }
  parts_ = parts_for(pieces(split_), time);
}

template <class T>
void MatmulPlan<T>::run_blocks(const Operands& operands, Span rows, Span columns, Index depth) const {
  const ProductSize block = product_.block();
  // Threads that kept adding to neighbouring columns would take cache lines from each other.
  const bool in_scratch = operands.out == nullptr || (split_ == Split::columns && depth > block.depth);
  const Scratch<T> scratch(in_scratch ? block.rows * block.columns : 0);
  for (Index i = rows.begin; i < rows.end; i += block.rows) {
    for (Index j = columns.begin; j < columns.end; j += block.columns) {
      const ProductSize size{std::min(block.rows, rows.end - i), std::min(block.columns, columns.end - j),
                             depth};
      const Index row = operands.first_row + i;
      const auto in_out = [&] { return Matrix<T>{operands.out, size_.columns}.from(row, j); };
      const Matrix<T> c = in_scratch ? Matrix<T>{scratch.data(), block.columns} : in_out();
      product_(size, operands.a + (i * a_.row_step), operands.b + (j * b_.column_step),
               operands.bias == nullptr ? nullptr : operands.bias + j, c);
      if (operands.epilogue) operands.epilogue({row, size.rows, j, size.columns, c.data, c.row_step});
      if (in_scratch && operands.out != nullptr)
        copy_matrix(c.read_only(), in_out(), size.rows, size.columns);
    }
  }
}

template <class T>
void MatmulPlan<T>::run_share(const Operands& operands, int part) const {
  const auto share = [&](Split split, Index count, Index granule) {
    return split == split_ && parts_ > 1 ? share_of(count, part, parts_, granule) : Span{0, count};
  };
  const Span matrices = share(Split::batch, matrices_, 1);
  const Span rows = share(Split::rows, size_.rows, 1);
  const Span columns = share(Split::columns, size_.columns, column_granule);
  if (matrices_ == 1) {
    if (parts_ > 1)
      prefetch_small(Matrix<const T>{operands.a, a_.row_step, a_.column_step}.from(rows.begin, 0),
                     rows.size(), size_.depth);
    run_blocks(operands, rows, columns, size_.depth);
    return;
  }
  batch_.for_each_block(matrices.begin, matrices.end, [&](auto first, Index outer, Index inner) {
    for (Index i = 0; i < outer; ++i) {
      for (Index j = 0; j < inner; ++j) {
        const auto at = [&](int n) { return first[n] + (i * batch_.row_step(n)) + (j * batch_.step(n)); };
        run_blocks(
            {operands.a + at(1), operands.b + at(2), operands.bias, operands.out, operands.epilogue, at(0)},
            rows, columns, size_.depth);
      }
    }
  });
}

template <class T>
void MatmulPlan<T>::run_long_sum(const Operands& operands) const {
  const Scratch<T> scratch(operands.out == nullptr ? size_.rows * size_.columns : 0);
  const auto write = [&](Span terms, T* sum) {
    const Index k = terms.begin * depth_granule_;
    run_blocks({operands.a + (k * a_.column_step),
                operands.b + (k * b_.row_step),
                k == 0 ? operands.bias : nullptr,
                sum,
                {}},
               {0, size_.rows}, {0, size_.columns}, std::min(size_.depth, terms.end * depth_granule_) - k);
  };
  const LongSum<T> sum{ceil_div(size_.depth, depth_granule_), size_.rows, size_.columns, parts_};
  sum(operands.out == nullptr ? scratch.data() : operands.out, write, operands.epilogue);
}

template <class T>
void MatmulPlan<T>::run(const T* a, const T* b, const T* bias, T* out, Epilogue<T> epilogue) const {
  if (is_one_block_ && !epilogue) return product_(size_, a, b, bias, {out, size_.columns});
  if (matrices_ == 0) return;
  const Operands operands{a, b, bias, out, epilogue};
  if (split_ == Split::depth) {
    run_long_sum(operands);
  } else if (parts_ == 1) {
    run_share(operands, 0);
  } else {
    run_parts(parts_, [&](int part) { run_share(operands, part); });
  }
}

template class MatmulPlan<float>;
template class MatmulPlan<double>;

void matmul(const Array& a, const Array& b, const Array* bias, const Array& out) {
  PlanKey key;
  key.add(a);
  key.add(b);
  for (Index axis = 0; axis < out.rank() - 2; ++axis) key.add(out.shape[axis]);
  with_float(out.dtype, [&]<class T> {
    const Bias<T> dense(bias);
    PlanCache<MatmulPlan<T>>::with(
        key, [&] { return MatmulPlan<T>(a, b, out.shape); },
        [&](const auto& plan) { plan.run(a.as<T>(), b.as<T>(), dense.data(), out.as<T>()); });
  });
}

}  // namespace xg::kernels
