// Walks stacks of matrices, takes each to float64 and back, and reports what cannot be factored.
#include "kernels/cpu/linalg.hpp"

#include <cmath>
#include <string>

#include "kernels/cpu/cast.hpp"
#include "kernels/cpu/matrix/blocks.hpp"
#include "kernels/cpu/matrix/factors.hpp"
#include "kernels/dispatch.hpp"
#include "xgrad/error.hpp"

namespace xg::kernels {
namespace {

using M = FactorLoops::M;

/// The matrices of an array, numbered in row-major order.
class Matrices {
 public:
  explicit Matrices(const Array& array)
      : rows(array.shape[array.rank() - 2]),
        columns(array.shape.back()),
        array_(array),
        row_axis_(array.rank() - 2) {}

  Index count() const { return array_.shape.sub(0, row_axis_).product(); }
  Shape square_shape() const { return array_.shape.sub(0, row_axis_).joined({rows, rows}); }
  /// For a message.
  std::string name(Index i) const { return row_axis_ == 0 ? "the matrix" : "matrix " + std::to_string(i); }

  Index offset(Index i) const {
    if (array_.row_major) return i * rows * columns;
    Index total = 0;
    for (Index axis = row_axis_; axis-- > 0; i /= array_.shape[axis])
      total += i % array_.shape[axis] * array_.strides[axis];
    return total;
  }

  template <class T>
  Matrix<T> matrix(Index i) const {
    return {array_.as<T>() + offset(i), array_.strides[row_axis_], array_.strides.back()};
  }

  /// These two move the columns `part` of matrix `i`, from or to the first ones of the other.
  void read(Index i, Span part, const M& to) const {
    with_float(array_.dtype, [&]<class T> { convert(matrix<T>(i).from(0, part.begin), to, part.size()); });
  }
  void write(Index i, Span part, const M& from) const {
    with_float(array_.dtype, [&]<class T> { convert(from, matrix<T>(i).from(0, part.begin), part.size()); });
  }
  Span all() const { return {0, columns}; }

  const Index rows, columns;

 private:
  template <class From, class To>
  void convert(Matrix<From> from, Matrix<To> to, Index width) const {
    if (rows * width <= 64) {
      for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < width; ++j)
          to.data[(i * to.row_step) + j] = static_cast<To>(*from.from(i, j).data);
      }
      return;
    }
    const CastLoops::Loop cast_row = loops<CastLoops>().common_loop(dtype_of<From>, dtype_of<To>);
    parallel_for(rows, streaming_time(rows * width), [&](Index begin, Index end) {
      constexpr Index band = 16;
      const Scratch<From> packed(from.column_step == 1 ? 0 : band * (width + band));
      for (Index first = begin; first < end; first += band) {
        const Index count = std::min(band, end - first);
        Matrix<From> source = from.from(first, 0);
        if (from.column_step != 1) {
          source = {packed.data(), width + band};
          copy_matrix(from.from(first, 0).read_only(), source, count, width);
        }
        for (Index i = 0; i < count; ++i)
          cast_row(source.from(i, 0).data, to.from(first + i, 0).data, 0, width);
      }
    });
  }

  const Array& array_;
  Index row_axis_;
};

struct Workspace : M {
  Workspace(Index rows, Index columns) : M{nullptr, LuFactors::padded(columns)}, memory(rows * row_step) {
    data = memory.data();
  }
  double& operator()(Index row, Index column) const { return data[(row * row_step) + column]; }
  Scratch<double> memory;
};

/// Calls `body(begin, end)` over the matrices. A lone one may share out its own work.
void share_out(const Matrices& matrices, FunctionRef<void(Index, Index)> body) {
  const Index time_each = 40 + (matrices.rows * matrices.columns * (64 + matrices.columns) / 128);
  parallel_for(matrices.count(), matrices.count() * time_each, body);
}

/// The same, with room for one of them.
void share_with_room(const Matrices& matrices, FunctionRef<void(Index, Index, const Workspace&)> body) {
  share_out(matrices,
            [&](Index begin, Index end) { body(begin, end, Workspace(matrices.rows, matrices.columns)); });
}

void require_pivots(std::string_view op, const Matrices& systems, Index i, const M& triangle) {
  for (Index k = 0; k < systems.rows; ++k) {
    if (*triangle.from(k, k).data == 0)
      fail(op, systems.name(i), " of shape ", systems.square_shape(), " is singular: pivot ", k, " is zero");
  }
}

/// Takes matrix `i` of `sides` to `results` through `solver(some columns, how many)`.
template <class Solver>
void by_columns(const Matrices& sides, const Matrices& results, Index i, const Solver& solver) {
  const auto share = [&](Index first, Index last) {
    constexpr Index most = 256;  // Columns at a time, so that they stay in the cache.
    const Workspace some(sides.rows, std::min(most, last - first));
    for (Index j = first; j < last; j += most) {
      const Span columns{j, std::min(j + most, last)};
      sides.read(i, columns, some);
      solver(some, columns.size());
      results.write(i, columns, some);
    }
  };
  parallel_for(sides.columns, sides.rows * sides.columns * (64 + sides.rows) / 256, share, 16);
}

void substitute(const M& triangle, bool upper, Diagonal diagonal, const M& x, Index size, Index columns) {
  loops<FactorLoops>().substitute(upper ? triangle.reversed(size, size) : triangle, diagonal,
                                  upper ? x.reversed(size) : x, size, columns);
}

void average_into_upper(const Workspace& a, Index size) {
  constexpr Index band = 8;  // Of rows, whose mirror images share cache lines.
  for (Index first = 0; first < size; first += band) {
    for (Index j = first + 1; j < size; ++j) {
      for (Index i = first; i < std::min(first + band, j); ++i) a(i, j) = (0.5 * a(i, j)) + (0.5 * a(j, i));
    }
  }
}

}  // namespace

void factor(const Array& a, const LuFactors& factors) {
  if (a.size == 0) return;
  const Matrices matrices(a), triangles(factors.triangles), pivots(factors.pivots);
  share_out(matrices, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const M matrix = triangles.matrix<double>(i);
      matrices.read(i, matrices.all(), matrix);
      for (Index k = 0; k < matrices.rows; ++k)
        std::fill(matrix.from(k, matrices.rows).data, matrix.from(k, triangles.columns).data, 0.0);
      loops<FactorLoops>().lu(matrix, matrices.rows, pivots.matrix<Index>(i).data);
    }
  });
}

void solve(std::string_view op, const LuFactors& factors, bool transposed, const Array& b, const Array& x) {
  if (factors.triangles.size == 0) return;
  const Matrices systems(factors.triangles), all_pivots(factors.pivots), sides(b), results(x);
  const Index size = systems.rows;
  share_out(systems, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const M both = transposed ? systems.matrix<double>(i).transposed() : systems.matrix<double>(i);
      const Matrix<Index> pivots = all_pivots.matrix<Index>(i);
      require_pivots(op, systems, i, both);
      by_columns(sides, results, i, [&](const Workspace& some, Index columns) {
        const auto swap = [&](Index k) {
          if (const Index other = *pivots.from(0, k).data; other != k)
            std::swap_ranges(&some(k, 0), &some(k, columns), &some(other, 0));
        };
        for (Index k = 0; k < size && !transposed; ++k) swap(k);
        substitute(both, false, transposed ? Diagonal::stored : Diagonal::ones, some, size, columns);
        substitute(both, true, transposed ? Diagonal::ones : Diagonal::stored, some, size, columns);
        for (Index k = size; transposed && k-- > 0;) swap(k);
      });
    }
  });
}

void solve_triangular(std::string_view op, bool upper, const Array& a, const Array& b, const Array& x) {
  if (a.size == 0) return;
  const Matrices systems(a), sides(b), results(x);
  share_with_room(systems, [&](Index begin, Index end, const Workspace& system) {
    for (Index i = begin; i < end; ++i) {
      systems.read(i, systems.all(), system);
      require_pivots(op, systems, i, system);
      by_columns(sides, results, i, [&](const Workspace& some, Index columns) {
        substitute(system, upper, Diagonal::stored, some, systems.rows, columns);
      });
    }
  });
}

void cholesky(std::string_view op, const Array& a, const Array& factor) {
  if (a.size == 0) return;
  const Matrices matrices(a), factors(factor);
  share_with_room(matrices, [&](Index begin, Index end, const Workspace& matrix) {
    for (Index i = begin; i < end; ++i) {
      matrices.read(i, matrices.all(), matrix);
      average_into_upper(matrix, matrices.rows);
      if (!loops<FactorLoops>().cholesky(matrix, matrices.rows)) {
        fail(op, matrices.name(i), " of shape ", a.shape,
             " is not positive definite; if it should be, add a small multiple of the identity");
      }
      for (Index k = 1; k < matrices.rows; ++k) std::fill_n(&matrix(k, 0), k, 0.0);
      factors.write(i, factors.all(), matrix.transposed());
    }
  });
}

void log_determinant(const LuFactors& factors, const Array& sign, const Array& log_magnitude) {
  const Matrices matrices(factors.triangles), pivots(factors.pivots);
  parallel_for(matrices.count(), 4 * factors.pivots.size, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      double parity = 1;
      double total = 0;
      for (Index k = 0; k < matrices.rows; ++k) {
        const double pivot = *matrices.matrix<double>(i).from(k, k).data;
        const bool swapped = *pivots.matrix<Index>(i).from(0, k).data != k;
        parity = pivot == 0 ? 0 : (pivot < 0) != swapped ? 0 - parity : parity;
        total += std::log(std::abs(pivot));
      }
      with_float(sign.dtype, [&]<class T> {
        sign.as<T>()[i] = static_cast<T>(std::isnan(total) ? total : parity);
        log_magnitude.as<T>()[i] = static_cast<T>(total);
      });
    }
  });
}

void thin_qr(std::string_view op, const Array& a, const Array& q, const Array& r) {
  if (a.size == 0) return;
  const Matrices matrices(a);
  const Index columns = matrices.columns;
  // What rounding, in the input and here, can leave of a column that depends on earlier ones.
  const double noise =
      (a.dtype == DType::f32 ? 0x1p-22 : 0x1p-51) + (0x1p-52 * static_cast<double>(matrices.rows));
  share_with_room(matrices, [&](Index begin, Index end, const Workspace& matrix) {
    const Workspace basis(matrices.rows, columns);
    for (Index i = begin; i < end; ++i) {
      matrices.read(i, matrices.all(), matrix);
      loops<FactorLoops>().qr(matrix, basis, matrices.rows, columns);
      for (Index k = 0; k < columns; ++k) {
        double squares = 0;
        for (Index row = 0; row <= k; ++row) squares += matrix(row, k) * matrix(row, k);
        if (std::abs(matrix(k, k)) <= noise * std::sqrt(squares))
          fail(op, matrices.name(i), " does not have full rank: along its shorter side, vector ", k,
               " depends on those before it");
        std::fill_n(&matrix(k, 0), k, 0.0);
      }
      Matrices(q).write(i, matrices.all(), basis);
      Matrices(r).write(i, matrices.all(), matrix);
    }
  });
}

}  // namespace xg::kernels
