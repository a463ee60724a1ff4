#include "kernels/cpu/gather.hpp"

#include <cstring>

#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/loop_nest.hpp"
#include "xgrad/error.hpp"

namespace xg::kernels {
namespace {

/// Walks the picked elements together with the table's elements that they stand for.
class Walk {
 public:
  Walk(const Lookup& lookup, const Array& table, const Array& indices, const Array& picked)
      : lookup_(lookup),
        length_(table.shape[lookup.axis]),
        stride_(table.strides[lookup.axis]),
        indices_(indices.as<Index>()),
        nest_(picked.shape, {row_major_strides(picked.shape), picked.strides,
                             without_axis(broadcast_strides(table, picked.shape)),
                             broadcast_strides(indices, picked.shape)}) {}

  /// Whether each index stands for a run of neighbours in the table.
  bool moves_rows() const { return nest_.step(of_indices) == 0 && nest_.step(of_table) == 1; }
  Index time(const Array& picked) const {
    return moves_rows() ? streaming_time(2 * picked.bytes()) + (2 * picked.size / nest_.length())
                        : picked.size / 2;
  }

  /// Calls `move(offset in picked, its step, offset in table, count)` for a span of the picked elements, but
  /// only where their position is `owned`.
  template <class Move>
  [[gnu::flatten]] void run(Span elements, Span owned, const Move& move) const {
    const bool by_rows = moves_rows();
    nest_.for_each_block(elements.begin, elements.end, [&](const auto& offsets, Index rows, Index count) {
      // Copied, so that the stores below cannot be taken to change them.
      const Lookup lookup = lookup_;
      const Index length = length_;
      const Index stride = stride_;
      const std::array steps{nest_.step(of_picked), nest_.step(of_table), nest_.step(of_indices)};
      for (Index row = 0; row < rows; ++row) {
        const auto start = [&](std::size_t of) { return offsets[of] + (row * nest_.row_step(of)); };
        const Index picked = start(of_picked);
        const Index table = start(of_table);
        const Index* index = indices_ + start(of_indices);
        if (by_rows) {
          const Index position = checked_position(lookup, *index, length);
          if (position >= owned.begin && position < owned.end)
            move(picked, steps[0], table + (position * stride), count);
          continue;
        }
        const auto along_row = [&](std::array<Index, 3> by, Index by_position) {
#pragma GCC unroll 4
          for (Index i = 0; i < count; ++i) {
            const Index position = checked_position(lookup, index[i * by[2]], length);
            move(picked + (i * by[0]), 1, table + (i * by[1]) + (position * by_position), Index{1});
          }
        };
        // Along the last axis of dense operands, an element takes half as many instructions.
        steps == std::array<Index, 3>{1, 0, 1} && stride == 1 ? along_row({1, 0, 1}, 1)
                                                              : along_row(steps, stride);
      }
    });
  }

 private:
  // The nest's first operand only fixes the order of the walk as row-major.
  static constexpr std::size_t of_picked = 1, of_table = 2, of_indices = 3;

  Strides without_axis(Strides strides) const {
    strides[lookup_.axis] = 0;
    return strides;
  }

  Lookup lookup_;
  Index length_, stride_;
  const Index* indices_;
  LoopNest<4> nest_;
};

/// Cuts the work so that no two parts write the same element of the table.
template <class Move>
void scatter_in_parts(const Lookup& lookup, const Array& table, const Array& indices, const Array& picked,
                      const Move& move) {
  const Walk walk(lookup, table, indices, picked);
  const Index axis = lookup.axis;
  const Span all_positions{0, table.shape[axis]};
  Index blocks = 1;
  for (Index a = 0; a < axis && table.shape[a] == picked.shape[a]; ++a) blocks *= picked.shape[a];
  if (blocks == 1 && walk.moves_rows() && all_positions.size() > 0) {
    parallel_for(all_positions.size(), walk.time(picked),
                 [&](Index begin, Index end) { walk.run({0, picked.size}, {begin, end}, move); });
    return;
  }
  if (blocks == 1 && axis + 1 < table.rank() && table.shape[axis + 1] == picked.shape[axis + 1]) {
    const Index inner = picked.shape.sub(axis + 2, picked.rank()).product();
    const auto share = [&](Index begin, Index end) {
      for (Index at = 0; at < picked.size; at += picked.shape[axis + 1] * inner)
        walk.run({at + (begin * inner), at + (end * inner)}, all_positions, move);
    };
    return parallel_for(picked.shape[axis + 1], walk.time(picked), share, 32);
  }
  const Index block = picked.size / blocks;
  parallel_for(blocks, walk.time(picked),
               [&](Index begin, Index end) { walk.run({begin * block, end * block}, all_positions, move); });
}

}  // namespace

void fail_index(Lookup lookup, Index index, Index length) {
  if (lookup.labels)
    fail(lookup.op, "label ", index, " is not among the ", length, " classes, which count from 0");
  if (length == 0) fail(lookup.op, "index ", index, " is out of range: the axis is empty");
  fail(lookup.op, "index ", index, " is out of range for an axis of length ", length, "; give ", -length,
       " to ", length - 1);
}

void gather(const Lookup& lookup, const Array& table, const Array& indices, const Array& picked) {
  if (picked.size == 0) return;
  const Walk walk(lookup, table, indices, picked);
  with_bits(table.dtype, [&]<class T> {
    const auto move = [to = picked.as<T>(), from = table.as<T>()](Index at, Index /*step*/, Index source,
                                                                  Index count) {
      std::memcpy(to + at, from + source, count * sizeof(T));
    };
    parallel_for(picked.size, walk.time(picked), [&](Index begin, Index end) {
      walk.run({begin, end}, {0, table.shape[lookup.axis]}, move);
    });
  });
}

void scatter(const Lookup& lookup, Combine combine, const Array& table, const Array& indices,
             const Array& picked) {
  if (picked.size == 0) return;
  if (combine == Combine::replace) {
    with_bits(table.dtype, [&]<class T> {
      scatter_in_parts(
          lookup, table, indices, picked,
          [from = picked.as<T>(), to = table.as<T>()](Index at, Index step, Index target, Index count) {
            if (step == 1) {
              std::memcpy(to + target, from + at, count * sizeof(T));
            } else if (step == 0) {
              std::fill_n(to + target, count, T{from[at]});
            } else {
              for (Index i = 0; i < count; ++i) to[target + i] = from[at + (i * step)];
            }
          });
    });
    return;
  }
  with_number(table.dtype, [&]<class T> {
    scatter_in_parts(
        lookup, table, indices, picked,
        [from = picked.as<T>(), to = table.as<T>()](Index at, Index step, Index target, Index count) {
#pragma GCC ivdep
          for (Index i = 0; i < count; ++i) to[target + i] += from[at + (i * step)];
        });
  });
}

}  // namespace xg::kernels
