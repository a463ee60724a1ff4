// Each algorithm halves its problem until a few rows or columns are left. Those take plain loops, and all
// the rest of the arithmetic is products on the matrix tile.
#include "kernels/cpu/matrix/factors.hpp"

#include <cmath>

#include "kernels/cpu/matrix/blocks.hpp"
#include "kernels/cpu/vector/rows.hpp"

namespace xg::kernels {
namespace {

using M = FactorLoops::M;
constexpr Index leaf = 8;

double& at(const M& a, Index row, Index column) { return *a.from(row, column).data; }

/// `c -= a @ b`, on this thread.
void subtract_blocks(const M& c, const M& a, const M& b, ProductSize size) {
  static constexpr ProductSize most{.rows = 192, .columns = 32, .depth = 128};
  std::array<Index, most.rows> a_rows, c_rows;
  std::array<Index, most.depth> a_depths, b_depths;
  for (Index i = 0; i < std::min(size.rows, most.rows); ++i) a_rows[i] = (c_rows[i] = i) * a.row_step;
  for (Index k = 0; k < std::min(size.depth, most.depth); ++k) {
    a_depths[k] = k * a.column_step;
    b_depths[k] = k * most.columns;
  }
  const TileTables tables{a_rows.data(), a_depths.data(), b_depths.data(), c_rows.data(), 1, 1};
  alignas(cache_line) std::array<double, most.depth * most.columns> negated;
  for (Index k = 0; k < size.depth; k += most.depth) {
    for (Index i = 0; i < size.rows; i += most.rows) {
      for (Index j = 0; j < size.columns; j += most.columns) {
        const ProductSize block{std::min(most.rows, size.rows - i), std::min(most.columns, size.columns - j),
                                std::min(most.depth, size.depth - k)};
        for (Index row = 0; row < block.depth; ++row) {
          const double* const from = &at(b, k + row, j);
          for_each_vector<double>(block.columns, [&](Index v, auto count) {
            store(&negated[(row * most.columns) + v], -load(from + v, count));
          });
        }
        loops<TileLoops<double>>().multiply(
            tables, {block, &at(a, i, k), negated.data(), &at(c, i, j), c.row_step, nullptr, true});
      }
    }
  }
}

/// What a product counts for when work is shared out: little, since its operands have to cross between cores.
Index time_to_share(ProductSize size) {
  return multiply_time(1.0 * size.rows * size.columns * size.depth / 128);
}

/// `c -= a @ b`, where `b` has contiguous rows.
void subtract_product(const M& c, const M& a, const M& b, ProductSize size) {
  const bool by_rows = size.rows >= size.columns;
  const auto share = [&](Index begin, Index end) {
    by_rows ? subtract_blocks(c.from(begin, 0), a.from(begin, 0), b, {end - begin, size.columns, size.depth})
            : subtract_blocks(c.from(0, begin), a, b.from(0, begin), {size.rows, end - begin, size.depth});
  };
  parallel_for(by_rows ? size.rows : size.columns, time_to_share(size), share, leaf);
}

/// Calls `finish(begin, end)` on a few items at a time, in order. Before the items from `middle` to `end`
/// it calls `update(begin, middle, end)`, to bring in what those from `begin` on have become.
template <class Finish, class Update>
void by_halves(Index begin, Index end, const Finish& finish, const Update& update) {
  if (end - begin <= leaf) return finish(begin, end);
  const Index middle = begin + round_up((end - begin) / 2, leaf);
  by_halves(begin, middle, finish, update);
  update(begin, middle, end);
  by_halves(middle, end, finish, update);
}

/// `y -= factor * x`.
void subtract_multiple(double* __restrict y, double factor, const double* __restrict x, Index length) {
  for (Index j = 0; j < length; ++j) y[j] -= factor * x[j];
}

void divide(double* y, double divisor, Index length) {
  for (Index j = 0; j < length; ++j) y[j] /= divisor;
}

double dot(const double* x, const double* y, Index length) {
  return sum_of_row<double>(length, [&](Index i, auto n) { return load(x + i, n) * load(y + i, n); }).data[0];
}

void substitute(const M& lower, Diagonal diagonal, const M& x, Index size, Index columns) {
  const auto share = [&](Index first, Index last) {
    const auto finish = [&](Index begin, Index end) {
      // A vector of columns stays in registers from row to row.
      for_each_vector<double>(last - first, [&](Index j, auto count) {
        std::array<Vec<double>, leaf> rows;
#pragma GCC unroll 8
        for (Index i = 0; i < leaf; ++i) {
          if (begin + i == end) break;
          double* const row = &at(x, begin + i, first + j);
          rows[i] = load(row, count);
#pragma GCC unroll 8
          for (Index k = 0; k < i; ++k) rows[i] -= rows[k] * at(lower, begin + i, begin + k);
          if (diagonal == Diagonal::stored) rows[i] /= Vec<double>(at(lower, begin + i, begin + i));
          store(row, rows[i], count);
        }
      });
    };
    by_halves(0, size, finish, [&](Index begin, Index middle, Index end) {
      subtract_product(x.from(middle, first), lower.from(middle, begin), x.from(begin, first),
                       {end - middle, last - first, middle - begin});
    });
  };
  parallel_for(columns, time_to_share({size, columns, size}), share, leaf);
}

/// Eliminates below the diagonal in columns `begin` to `end`, which are `panel`'s rows from there down.
void eliminate(const M& a, const M& panel, Index size, Index begin, Index end, Index* pivots) {
  const Index height = size - begin;
  for (Index k = 0; k < end - begin; ++k) {
    double* const column = &at(panel, k, 0);
    Index best = k;
    double largest = std::abs(column[k]);
    for (Index i = k + 1; i < height; ++i) {
      if (std::abs(column[i]) > largest) largest = std::abs(column[best = i]);
    }
    pivots[begin + k] = begin + best;
    if (best != k) {
      if (size > leaf)
        std::swap_ranges(&at(a, begin + k, 0), &at(a, begin + k, size), &at(a, begin + best, 0));
      for (Index j = 0; j < end - begin; ++j) std::swap(at(panel, j, k), at(panel, j, best));
    }
    if (largest == 0) continue;
    divide(column + k + 1, column[k], height - k - 1);
    for (Index j = k + 1; j < end - begin; ++j)
      subtract_multiple(&at(panel, j, k + 1), at(panel, j, k), column + k + 1, height - k - 1);
  }
}

void copy(const M& from, const M& to, Index rows, Index columns) {
  if (rows * columns > 32) return copy_matrix(from.read_only(), to, rows, columns);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) at(to, i, j) = at(from, i, j);
  }
}

void lu(const M& a, Index size, Index* pivots) {
  const Scratch<double> memory(leaf * (size + leaf));
  const M panel{memory.data(), size + leaf};
  const auto finish = [&](Index begin, Index end) {
    copy(a.from(begin, begin), panel.transposed(), size - begin, end - begin);
    eliminate(a, panel, size, begin, end, pivots);
    copy(panel.transposed(), a.from(begin, begin), size - begin, end - begin);
  };
  by_halves(0, size, finish, [&](Index begin, Index middle, Index end) {
    substitute(a.from(begin, begin), Diagonal::ones, a.from(begin, middle), middle - begin, end - middle);
    subtract_product(a.from(middle, middle), a.from(middle, begin), a.from(begin, middle),
                     {size - middle, end - middle, middle - begin});
  });
}

bool cholesky(const M& a, Index size) {
  bool definite = true;
  const auto finish = [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      double& corner = at(a, i, i);
      definite &= !(corner <= 0);
      corner = std::sqrt(corner);
      for (Index j = i + 1; j < end; ++j) at(a, i, j) /= corner;
      for (Index k = i + 1; k < end; ++k) {
        for (Index j = k; j < end; ++j) at(a, k, j) -= at(a, i, k) * at(a, i, j);
      }
    }
    substitute(a.from(begin, begin).transposed(), Diagonal::stored, a.from(begin, end), end - begin,
               size - end);
  };
  by_halves(0, size, finish, [&](Index begin, Index middle, Index end) {
    constexpr Index strip = 96;  // Each starts at the diagonal.
    for (Index i = middle; i < end; i += strip) {
      subtract_product(a.from(i, i), a.from(begin, i).transposed(), a.from(begin, i),
                       {std::min(strip, end - i), size - i, middle - begin});
    }
  });
  return definite;
}

/// Householder reflections, a block at a time. Each is `I - v v' / d`, where `d` is half of `v' v`.
class Reflections {
 public:
  static constexpr Index block = 16;

  Reflections(Index rows, Index columns)
      : rows_(rows),
        memory_((columns * (rows + leaf)) + (2 * block * (columns + leaf))),
        vectors_{memory_.data(), rows + leaf},
        products_{&at(vectors_, columns, 0), block},
        work_{&at(products_, columns, 0), columns + leaf} {}

  /// Makes the reflections that clear `count` columns of `a` below the diagonal, from `first` on.
  void make(const M& a, Index first, Index count) {
    const M v = vectors_.from(first, first);
    const Index height = rows_ - first;
    copy(a.from(first, first), v.transposed(), height, count);
    for (Index k = 0; k < count; ++k) {
      double* const column = &at(v, k, 0);
      for (Index i = 0; i < k; ++i) at(a, first + i, first + k) = std::exchange(column[i], 0);
      const double length = std::copysign(std::sqrt(dot(column + k, column + k, height - k)), column[k]);
      at(a, first + k, first + k) = -length;
      column[k] += length;
      const double d = at(products_, first + k, k) = length == 0 ? 1 : length * column[k];
      for (Index j = 0; j < count; ++j) {
        if (j == k) continue;
        const double product = dot(column + k, &at(v, j, k), height - k);
        if (j < k) at(products_, first + k, j) = product;
        if (j > k) subtract_multiple(&at(v, j, k), product / d, column + k, height - k);
      }
    }
  }

  /// Applies those reflections in order, or `backwards`, to `columns` columns that start at row `first`.
  void apply(const M& c, Index columns, Index first, Index count, bool backwards) const {
    const M v = vectors_.from(first, first);
    const M products = products_.from(first, 0);
    const auto share = [&](Index begin, Index end) {
      const M work = work_.from(0, begin);
      const Index width = end - begin;
      for (Index k = 0; k < count; ++k) std::fill_n(&at(work, k, 0), width, 0.0);
      subtract_blocks(work, v, c.from(0, begin), {count, width, rows_ - first});
      // How much of each vector comes off depends on how much did of those before it.
      substitute(backwards ? products.transposed().reversed(count, count) : products, Diagonal::stored,
                 backwards ? work.reversed(count) : work, count, width);
      for (Index k = 0; k < count; ++k) divide(&at(work, k, 0), -1, width);
      subtract_blocks(c.from(0, begin), v.transposed(), work, {rows_ - first, width, count});
    };
    parallel_for(columns, time_to_share({rows_ - first, columns, 2 * count}), share, leaf);
  }

 private:
  Index rows_;
  Scratch<double> memory_;
  M vectors_;   // One to a row.
  M products_;  // Of each vector with the earlier ones of its block, and then its `d`.
  M work_;
};

void qr(const M& a, const M& q, Index rows, Index columns) {
  Reflections reflections(rows, columns);
  constexpr Index block = Reflections::block;
  for (Index k = 0; k < columns; k += block) {
    const Index count = std::min(block, columns - k);
    reflections.make(a, k, count);
    reflections.apply(a.from(k, k + count), columns - k - count, k, count, false);
  }
  for (Index i = 0; i < rows; ++i) std::fill_n(&at(q, i, 0), columns, 0.0);
  for (Index i = 0; i < columns; ++i) at(q, i, i) = 1;
  for (Index k = (columns - 1) / block * block; k >= 0; k -= block)
    reflections.apply(q.from(k, k), columns - k, k, std::min(block, columns - k), true);
}

}  // namespace

template <>
FactorLoops make_loops<this_isa>() {
  return {substitute, lu, cholesky, qr};
}

}  // namespace xg::kernels
