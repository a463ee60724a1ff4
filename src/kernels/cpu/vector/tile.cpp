// Our own matrix tile: a block of sums stays in registers while the depth streams past.
#include <utility>

#include "kernels/cpu/matrix/loops.hpp"
#include "kernels/cpu/vector/shuffle.hpp"

namespace xg::kernels {
namespace {

#if defined(__AVX512F__) || defined(__aarch64__)
/// The rows of a register block that is 1, 2, ... vectors wide.
constexpr std::array<Index, 4> most_rows{8, 8, 8, 6};
#else
constexpr std::array<Index, 2> most_rows{8, 6};
#endif
constexpr Index most_vectors = most_rows.size();

/// Writes sums to `c`. It copies what it needs, since a vector store may alias anything.
template <class T>
struct Output {
  T* c;
  Index stride;
  bool accumulate;

  explicit Output(const TileCall<T>& call) : c(call.c), stride(call.c_stride), accumulate(call.accumulate) {}

  /// Adding `c` last, not starting from it, keeps a long sum's rounding error small.
  template <class Count>
  void write(Index row, Index column, Vec<T> sum, Count count) const {
    T* const to = c + (row * stride) + column;
    store(to, accumulate ? sum + load(to, count) : sum, count);
  }
};

/// Each element of `a` is broadcast, or loaded with its neighbours if `Lanewise`, and meets `Vectors`
/// vectors of `b`. The last of those may be `Ragged`.
template <class T, bool Lanewise, bool Ragged, Index Vectors>
struct Wide {
  static constexpr Index row_group = 1;
  static constexpr Index most = most_rows[Vectors - 1];

  /// Computes the rows from `first` to `last`, `Rows` at a time.
  template <Index Rows>
  [[gnu::noinline, gnu::flatten]] static void blocks(const TileTables& tables, const TileCall<T>& call,
                                                     Index first, Index last) {
    const Index tail = call.size.columns - ((Vectors - 1) * lanes<T>);
    const auto get = [&](const T* row, Index v) {
      return Ragged && v == Vectors - 1 ? load(row + (v * lanes<T>), tail) : load(row + (v * lanes<T>));
    };
    const Index* c_rows = tables.c_rows + first;
    for (const Index* a_rows = tables.a_rows + first; a_rows != tables.a_rows + last;
         a_rows += Rows, c_rows += Rows) {
      const T* a[Rows];
      Vec<T> sums[Rows][Vectors];
#pragma GCC unroll 12
      for (Index r = 0; r < Rows; ++r) a[r] = call.a + a_rows[r];

#pragma GCC unroll 4
      for (Index v = 0; v < Vectors; ++v) {
        const Vec<T> start = call.bias != nullptr ? get(call.bias, v) : Vec<T>(0);
#pragma GCC unroll 12
        for (Index r = 0; r < Rows; ++r) sums[r][v] = start;
      }

      Index k = 0;
      do {
        const Index at = tables.a_depths[k];
        Vec<T> b[Vectors];
#pragma GCC unroll 4
        for (Index v = 0; v < Vectors; ++v) b[v] = get(call.b + tables.b_depths[k], v);
#pragma GCC unroll 12
        for (Index r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
          for (Index v = 0; v < Vectors; ++v) {
            sums[r][v] = xsimd::fma(Lanewise ? get(a[r] + at, v) : Vec<T>(a[r][at]), b[v], sums[r][v]);
          }
        }
      } while (++k < call.size.depth);

      const Output<T> output(call);
#pragma GCC unroll 12
      for (Index r = 0; r < Rows; ++r) {
        const Index row = c_rows[r];
#pragma GCC unroll 4
        for (Index v = 0; v < Vectors - Ragged; ++v) output.write(row, v * lanes<T>, sums[r][v], Whole{});
        if (Ragged) output.write(row, (Vectors - 1) * lanes<T>, sums[r][Vectors - 1], tail);
      }
    }
  }
};

/// For one vector of columns or less, where a broadcast per product would make loads the limit.
/// Neighbouring elements of `a`, a group of rows or of the depth, are broadcast together, and meet two
/// vectors in which each column has a lane for each member of the group.
template <class T, Index RowGroup, Index DepthGroup>
struct Narrow {
  static constexpr Index row_group = RowGroup;
  static constexpr Index group = RowGroup * DepthGroup;
  static constexpr Index most = most_vectors == 4 ? 12 : 5;
  static constexpr auto each_lane = std::make_index_sequence<lanes<T>>{};
  using Pair = std::array<Vec<T>, 2>;

  static Pair interleaved(const T* b, const Index* depths, Index columns) {
    const auto row = [&](Index member) { return load(b + depths[member % DepthGroup], columns); };
    Vec<T> even = row(0);
    Vec<T> odd = row(1);
    if constexpr (group == 4) {
      even = zip<T>(even, row(2))[0];
      odd = zip<T>(odd, row(3))[0];
    }
    return zip<T>(even, odd);
  }

  /// Computes the rows from `first` to `last`, `Groups` groups at a time.
  template <Index Groups>
  [[gnu::noinline, gnu::flatten]] static void blocks(const TileTables& tables, const TileCall<T>& call,
                                                     Index first, Index last) {
    const Index columns = call.size.columns;
    const Index* c_rows = tables.c_rows + first;
    for (const Index* a_rows = tables.a_rows + first; a_rows != tables.a_rows + last;
         a_rows += Groups * RowGroup, c_rows += Groups * RowGroup) {
      // These outnumber x86's integer registers. GCC would keep the rest in vector registers, and
      // fetching them from there costs up to a quarter of the speed; from the stack it is free.
      const T* volatile a[Groups];
      Pair sums[Groups];
#pragma GCC unroll 12
      for (Index r = 0; r < Groups; ++r) {
        a[r] = call.a + a_rows[r * RowGroup];
        sums[r] = {Vec<T>(0), Vec<T>(0)};
      }

      Index k = 0;
      do {
        const Index at = tables.a_depths[k];
        const Pair b = interleaved(call.b, tables.b_depths + k, columns);
#pragma GCC unroll 12
        for (Index r = 0; r < Groups; ++r) {
          const Vec<T> values = load_repeated<group>(a[r] + at);
          sums[r] = {xsimd::fma(values, b[0], sums[r][0]), xsimd::fma(values, b[1], sums[r][1])};
        }
      } while ((k += DepthGroup) < call.size.depth);

      const Output<T> output(call);
      const Vec<T> bias = call.bias != nullptr ? load(call.bias, columns) : Vec<T>(0);
#pragma GCC unroll 12
      for (Index r = 0; r < Groups; ++r) {
        [&]<Index... M>(std::integer_sequence<Index, M...>) {
          if constexpr (RowGroup == 1) {
            output.write(c_rows[r], 0, (unzip<M, group>(sums[r][0], sums[r][1], each_lane) + ... + bias),
                         columns);
          } else {
            (output.write(c_rows[(r * RowGroup) + M], 0,
                          unzip<M, group>(sums[r][0], sums[r][1], each_lane) + bias, columns),
             ...);
          }
        }(std::make_integer_sequence<Index, group>{});
      }
    }
  }
};

/// Covers the call's rows, a whole number of row groups, with the register blocks of `Kernel`.
template <class Kernel, class T>
void cover_rows(const TileTables& tables, const TileCall<T>& call) {
  constexpr std::size_t most = Kernel::most;
  static constexpr auto by_height = []<Index... R>(std::integer_sequence<Index, R...>) {
    return std::array{Kernel::template blocks<R + 1>...};
  }(std::make_integer_sequence<Index, most>{});

  // The last two blocks share their rows evenly: a block of few rows waits on its own sums.
  const std::size_t groups = static_cast<std::size_t>(call.size.rows) / Kernel::row_group;
  const auto run = [&](std::size_t height, std::size_t begin, std::size_t end) {
    by_height[height - 1](tables, call, begin * Kernel::row_group, end * Kernel::row_group);
  };
  if (groups == 0) return;
  if (groups <= most) return run(groups, 0, groups);
  if (groups % most == 0) return run(most, 0, groups);
  const std::size_t rest = most + (groups % most);
  if (groups > rest) run(most, 0, groups - rest);
  if (rest % 2 != 0) run((rest / 2) + 1, groups - rest, groups - (rest / 2));
  run(rest / 2, groups - (rest % 2 != 0 ? rest / 2 : rest), groups);
}

/// Takes as many whole groups as it can of a panel one vector wide, and leaves the rest in its arguments.
template <class T, Index Group>
void take_groups(TileTables& tables, TileCall<T>& call) {
  if constexpr (Group < lanes<T> && Group * sizeof(T) <= 16) {
    auto& [rows, columns, depth] = call.size;
    if (columns * Group > 2 * lanes<T> || rows < Group || depth == 0) return;
    if (tables.row_group >= Group) {
      const Index taken = rows / Group * Group;
      cover_rows<Narrow<T, Group, 1>>(tables, call);
      tables.a_rows += taken;
      tables.c_rows += taken;
      rows -= taken;
    } else if (tables.depth_group >= Group && depth >= 4 * Group) {
      const Index left = depth % Group;
      depth -= left;
      cover_rows<Narrow<T, 1, Group>>(tables, call);
      tables.a_depths += depth;
      tables.b_depths += depth;
      depth = left;
      call.bias = nullptr;
      call.accumulate = true;
    }
  }
}

template <class T>
[[gnu::noinline]] void multiply_narrow(TileTables tables, TileCall<T> call,
                                       typename TileLoops<T>::Multiply rest) {
  take_groups<T, 4>(tables, call);
  // With AVX2's few registers and slow shuffles, pairs cost more than they save.
  if constexpr (this_isa != Isa::avx2) take_groups<T, 2>(tables, call);
  if (call.size.depth > 0) rest(tables, call);
}

template <class T, bool Lanewise>
void multiply(const TileTables& tables, const TileCall<T>& call) {
  static constexpr auto by_width = []<Index... V>(std::integer_sequence<Index, V...>) {
    return std::array{std::array{cover_rows<Wide<T, Lanewise, false, V + 1>, T>,
                                 cover_rows<Wide<T, Lanewise, true, V + 1>, T>}...};
  }(std::make_integer_sequence<Index, most_vectors>{});
  constexpr Index widest = most_vectors * lanes<T>;

  // Field by field: copying the call whole would wait for the stores that have just made it.
  const auto panel = [&](Index j, Index width) {
    return TileCall<T>{{call.size.rows, width, call.size.depth},
                       call.a + (Lanewise ? j : 0),
                       call.b + j,
                       call.c + j,
                       call.c_stride,
                       call.bias != nullptr ? call.bias + j : nullptr,
                       call.accumulate};
  };
  Index j = 0;
  for (; j + widest <= call.size.columns; j += widest) by_width.back()[0](tables, panel(j, widest));
  const Index left = call.size.columns - j;
  if (left == 0) return;
  const auto wide = by_width[(left - 1) / lanes<T>][left % lanes<T> != 0];
  // Sorting a Narrow block's lanes takes as long as a few steps of the depth.
  if (Lanewise || left > lanes<T> || call.size.rows < 8 || call.size.depth < 4) {
    wide(tables, panel(j, left));
  } else {
    multiply_narrow(tables, panel(j, left), wide);
  }
}

template <class T>
constexpr TileLoops<T> tile_loops{multiply<T, false>, multiply<T, true>, lanes<T>, most_vectors * lanes<T>};

}  // namespace

template <>
TileLoops<float> make_loops<this_isa>() {
  return tile_loops<float>;
}

template <>
TileLoops<double> make_loops<this_isa>() {
  return tile_loops<double>;
}

}  // namespace xg::kernels
