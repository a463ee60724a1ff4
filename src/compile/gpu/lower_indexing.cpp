// Gather, scatter, and the ops that check values.
#include <algorithm>

#include "compile/gpu/lowering.hpp"
#include "ops/gather.hpp"

namespace xg::compiler::gpu {
namespace {

/// The indices as positions along the table's axis. One that is out of range fails the run, and counts as 0.
Symbol positions(const Lowering& call, Kernel& kernel, const kernels::Lookup& lookup, const Place& indices) {
  const Index length = call.in[0].shape[lookup.axis];
  const Symbol index = kernel.load(indices);
  const Symbol position = lookup.labels ? index : select(index < 0, index + integer(length), index);
  const Index check = call.planner.add_check(
      [=](Index value, Index /*position*/) { kernels::fail_index(lookup, value, length); });
  return select(checked(position >= 0 && position < integer(length), check, index), position, 0);
}

Place first_along(const Place& table, Index axis) {
  Shape shape = table.shape;
  shape[axis] = 1;
  return table.viewed(shape, table.strides);
}

void gather(const Lowering& call, const kernels::Lookup& lookup) {
  const Place& table = call.in[0];
  Kernel kernel(call.out[0].shape);
  const Symbol further = positions(call, kernel, lookup, call.in[1]) * integer(table.strides[lookup.axis]);
  kernel.store(call.out[0], kernel.gather(table, first_along(table, lookup.axis), further));
  call.planner.add(std::move(kernel));
}

// Atomic additions would arrive in any order. Instead the table's positions are dealt out among some hands,
// each of which goes through all of the indices in order and takes its own.
bool scatter(const Lowering& call, const ops::ScatterSettings& settings) {
  constexpr Index threads_wanted = 1 << 16;
  const Place& table = call.out[0];
  const Place& values = call.in[2];
  const Index axis = settings.lookup.axis;
  const Index length = table.shape[axis];
  const Index width = table.size / length;
  // With many indices and little beside them to share out, a CPU is quicker.
  if (table.rank() == max_rank || (width < 32 && values.size / width > threads_wanted)) return false;
  call.copy(call.in[0], table);

  AxisSet serial = 0;
  for (Index k = 0; k < table.rank(); ++k) serial |= AxisSet{k == axis || table.shape[k] == 1} << k;
  const auto hands = static_cast<Index>(
      std::bit_floor(static_cast<std::uint64_t>(std::clamp<Index>(threads_wanted / width, 1, length))));
  Kernel kernel(Shape{hands}.joined(values.shape), serial << 1);
  const Symbol position = positions(call, kernel, settings.lookup, call.in[1]);
  kernel.scatter(settings.combine == kernels::Combine::add ? Access::Kind::add : Access::Kind::store, table,
                 first_along(table, axis), position * integer(table.strides[axis]),
                 (position & integer(hands - 1)) == kernel.position_along(1), kernel.load(values));
  call.planner.add(std::move(kernel));
  return true;
}

/// Passes input 0 on. A complaint is given an element as int64, or the bits of its float64.
void pass_if(const Lowering& call, const auto& holds, Complaint complaint) {
  Kernel kernel(call.out[0].shape);
  const Symbol x = kernel.load(call.in[0]);
  const Symbol shown = is_differentiable(x.dtype()) ? bits_of(x) : x;
  kernel.store(call.out[0],
               select(checked(holds(kernel, x), call.planner.add_check(std::move(complaint)), shown), x, 0));
  call.planner.add(std::move(kernel));
}

}  // namespace

bool lower_indexing(const Lowering& call) {
  if (const auto* lookup = call.settings<kernels::Lookup>()) {
    gather(call, *lookup);
  } else if (const auto* settings = call.settings<ops::ScatterSettings>()) {
    return scatter(call, *settings);
  } else if (const auto* demand = call.settings<ops::Demand>()) {
    pass_if(
        call, [&](Kernel& kernel, const Symbol&) { return kernel.load(call.in[1]); },
        [demand = *demand, is_float = is_differentiable(call.in[0].dtype)](Index value, Index /*position*/) {
          is_float ? demand.refuse(std::bit_cast<double>(value)) : demand.refuse(value);
        });
  } else if (const auto* count = call.settings<Index>(); count != nullptr && call.op.name() == "embedding") {
    pass_if(
        call, [&](Kernel&, const Symbol& symbol) { return symbol >= 0 && symbol < integer(*count); },
        [count = *count](Index symbol, Index /*position*/) { ops::fail_symbol(symbol, count); });
  } else {
    return false;
  }
  return true;
}

}  // namespace xg::compiler::gpu
