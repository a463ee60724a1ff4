#include "kernels/cpu/pointwise.hpp"

#include <optional>

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/isa.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/loop_nest.hpp"
#include "xgrad/error.hpp"

namespace xg::kernels {
namespace {

using Operands = std::span<const Array* const>;

const void* element_at(const Array& array, Index offset) {
  return array.as<std::byte>() + (offset * size_of(array.dtype));
}

/// Whether one pass over memory lines every operand up with `out`.
bool is_flat(Operands operands, const Array& out) {
  return std::ranges::all_of(operands, [&](const Array* in) {
    if (in->size == 1) return true;
    if (in->size != out.size) return false;
    return in->row_major ? out.row_major : in->rank() == out.rank() && same_strides(*in, out);
  });
}

Index time_of(Index cost, Operands operands, const Array& out) {
  return streaming_time(out.size * size_of(operands.back()->dtype) * (std::ssize(operands) + cost));
}

void map_flat(const Formula::Loops& loops, Operands operands, const Array& out, Index time) {
  const auto span = [&](Index begin, Index end) {
    PointwiseRows rows{1, end - begin, const_cast<void*>(element_at(out, begin)), 0, {}};
    for (std::size_t k = 0; k < operands.size(); ++k) {
      const bool repeats = operands[k]->size == 1;
      rows.in[k] = {element_at(*operands[k], repeats ? 0 : begin), 0, repeats};
    }
    loops.rows(rows);
  };
  parallel_for(out.size, time, span, cache_line);
}

bool is_short(Index rows, Index length) { return length < 8 && rows > 256; }

/// Short rows would leave vectors nearly empty, so a band of them runs as one row. Operands that do not
/// lie that way are copied out first.
void map_short_rows(const Formula::Loops& loops, Operands operands, DType out_dtype,
                    const PointwiseRows& all) {
  constexpr Index band_size = 1024;
  const Index band = band_size / all.length;
  alignas(cache_line) std::array<std::array<double, band_size>, max_arity> copies;
  for (Index first = 0; first < all.rows; first += band) {
    const Index count = std::min(band, all.rows - first);
    PointwiseRows one{1, count * all.length,
                      static_cast<std::byte*>(all.out) + (first * all.length * size_of(out_dtype)), 0,
                      all.in};
    for (std::size_t k = 0; k < operands.size(); ++k) {
      auto& [data, row_stride, repeats] = one.in[k];
      data = static_cast<const std::byte*>(data) + (first * row_stride * size_of(operands[k]->dtype));
      if (row_stride == (repeats ? 0 : all.length)) continue;
      if (first == 0 || row_stride != 0) {
        rows_copier(operands[k]->dtype)({const_cast<void*>(data), row_stride, repeats ? 0 : 1},
                                        {copies[k].data(), all.length, 1}, count, all.length);
      }
      one.in[k] = {copies[k].data(), 0, false};
    }
    loops.rows(one);
  }
}

void map_strided(const Formula::Loops& loops, Operands operands, const Array& out, Index time) {
  const Shape order = memory_order(out.shape, out.strides);
  const Index fastest =
      *std::find_if(std::reverse_iterator(order.end()), std::reverse_iterator(order.begin()),
                    [&](Index axis) { return out.shape[axis] > 1; });
  std::array<Strides, 1 + max_arity> strides;
  strides.fill(out.strides);
  std::array<std::optional<Packed>, max_arity> packed;
  std::array<const std::byte*, max_arity> starts{};
  for (std::size_t k = 0; k < operands.size(); ++k) {
    Array in = *operands[k];
    strides[1 + k] = broadcast_strides(in, out.shape);
    if (const Index step = strides[1 + k][fastest]; step != 0 && step != 1) {
      // The loops read along rows only, so an operand that lies across them is transposed first.
      const Shape shape = Shape::filled(out.rank() - in.rank(), 1).joined(in.shape);
      const Strides lined_up = strides_in_order(shape, order);
      const void* data =
          packed[k].emplace(Array(in.data, in.dtype, shape, strides[1 + k]), lined_up).as<void>();
      in = Array(const_cast<void*>(data), in.dtype, shape, lined_up);
      strides[1 + k] = broadcast_strides(in, out.shape);
    }
    starts[k] = in.as<std::byte>();
  }

  const LoopNest nest(out.shape, strides);
  const auto block = [&](const auto& offsets, Index row_count, Index length) {
    PointwiseRows rows{
        row_count, length, const_cast<void*>(element_at(out, offsets[0])), nest.row_step(0), {}};
    for (std::size_t k = 0; k < operands.size(); ++k) {
      rows.in[k] = {starts[k] + (offsets[1 + k] * size_of(operands[k]->dtype)), nest.row_step(1 + k),
                    nest.step(1 + k) == 0};
    }
    is_short(row_count, length) ? map_short_rows(loops, operands, out.dtype, rows) : loops.rows(rows);
  };
  time += out.size / nest.length();
  parallel_for(
      out.size, time, [&](Index begin, Index end) { nest.for_each_block(begin, end, block); }, cache_line);
}

}  // namespace

const Formula& formula_named(std::string_view name) {
  for (const auto* group : {&loops<FormulaTable<0>>().formulas, &loops<FormulaTable<1>>().formulas,
                            &loops<FormulaTable<2>>().formulas}) {
    if (const auto found = std::ranges::find(*group, name, &Formula::name); found != group->end())
      return *found;
  }
  fail(name, "there is no formula of this name");
}

std::optional<PointwiseRows> single_call(Index cost, Operands operands, const Array& out) {
  if (out.size == 0 || parts_for(out.size, time_of(cost, operands, out)) > 1) return std::nullopt;
  std::array<Strides, 1 + max_arity> strides;
  strides.fill(out.strides);
  for (std::size_t k = 0; k < operands.size(); ++k)
    strides[1 + k] = broadcast_strides(*operands[k], out.shape);
  const LoopNest nest(out.shape, strides);
  if (nest.shape.size() > 2 || is_short(nest.shape[0], nest.length())) return std::nullopt;
  PointwiseRows rows{nest.shape[0], nest.length(), nullptr, nest.row_step(0), {}};
  for (std::size_t k = 0; k < operands.size(); ++k) {
    if (nest.step(1 + k) != 0 && nest.step(1 + k) != 1) return std::nullopt;
    rows.in[k] = {nullptr, nest.row_step(1 + k), nest.step(1 + k) == 0};
  }
  return rows;
}

void map(const Formula& formula, Index cost, Operands operands, const Array& out) {
  const DType dtype = operands.back()->dtype;
  const Formula::Loops& loops = formula.loops(dtype);
  if (out.size == 1) {
    loops.one(out.data, operands.front()->data, operands[operands.size() / 2]->data, operands.back()->data);
    return;
  }
  if (out.size == 0) return;
  const Index time = time_of(cost, operands, out);
  (is_flat(operands, out) ? map_flat : map_strided)(loops, operands, out, time);
}

}  // namespace xg::kernels
