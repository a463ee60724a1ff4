#include "kernels/cuda/kernel.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace xg::kernels::cuda {

Place Place::with_axes(AxisSet axes, Index model_rank) const {
  Shape extents = shape;
  Strides steps = strides;
  for (Index axis = 0; axis < model_rank && extents.size() < model_rank; ++axis) {
    if (!has_axis(axes, axis)) continue;
    extents.insert(axis, 1);
    steps.insert(axis, 0);
  }
  return viewed(extents, steps);
}

Footprint::Footprint(const Place& place, bool is_write, bool is_one_of_parts)
    : memory(place.memory),
      extent(extent_of(place, place.offset)),
      writes(is_write),
      is_part(is_one_of_parts) {}

Symbol Kernel::load(const Place& from) { return gather(from, from, {}); }

Symbol Kernel::gather(const Place& table, const Place& corner, const Symbol& further) {
  Symbol value({.kind = Term::Kind::access, .dtype = table.dtype});
  if (further.defined()) value.get()->operands = {further};
  accesses.push_back({Access::Kind::load, broadcast_strides(corner, shape), value, Footprint(table, false),
                      corner.offset, further});
  return value;
}

Symbol Kernel::position(const Strides& steps) {
  return accesses
      .emplace_back(
          Access{Access::Kind::position, steps, Symbol({.kind = Term::Kind::access, .dtype = DType::i64})})
      .value;
}

Symbol Kernel::position_along(AxisSet axes) {
  Strides steps = Shape::filled(shape.size(), 0);
  for (Index axis = shape.size(), step = 1; axis-- > 0;) {
    if (has_axis(axes, axis)) steps[axis] = std::exchange(step, step * shape[axis]);
  }
  return position(steps);
}

Symbol Kernel::reduce(Reduction reduction, const Symbol& x) {
  const auto term = [](const char* functor, const Symbol& terms, const Symbol& start) {
    return Symbol({Term::Kind::reduction, terms.dtype(), functor, {terms, cast(start, terms.dtype())}});
  };
  const Symbol wide = cast(x, is_differentiable(x.dtype()) ? DType::f64 : DType::i64);
  switch (reduction) {
    case Reduction::max: return term("Largest", x, lowest(x.dtype()));
    case Reduction::min: return term("Smallest", x, highest(x.dtype()));
    case Reduction::product: return term("Product", wide, 1);
    case Reduction::sum_of_squares: return term("Sum", wide * wide, 0);
    default: return term("Sum", wide, 0);
  }
}

void Kernel::store(const Place& to, const Symbol& value, bool is_part) {
  accesses.push_back({Access::Kind::store, broadcast_strides(to, shape), cast(value, to.dtype),
                      Footprint(to, true, is_part), to.offset});
}

void Kernel::scatter(Access::Kind kind, const Place& table, const Place& corner, const Symbol& further,
                     const Symbol& condition, const Symbol& value) {
  accesses.push_back({kind, broadcast_strides(corner, shape), value, Footprint(table, true), corner.offset,
                      further, condition});
}

Index Kernel::columns() const {
  Index count = 1;
  for (Index axis = 0; axis < shape.size(); ++axis) count *= has_axis(reduced, axis) ? shape[axis] : 1;
  return count;
}

bool Kernel::is_serial() const {
  return std::ranges::any_of(accesses, [](const Access& access) { return access.condition.defined(); });
}

bool Kernel::varies(const Access& access) const {
  for (Index axis = 0; axis < shape.size(); ++axis) {
    if (has_axis(reduced, axis) && shape[axis] > 1 && access.strides[axis] != 0) return true;
  }
  return access.condition.defined();
}

void Kernel::for_each_term(const std::function<void(const Symbol&)>& visit) const {
  std::vector<Symbol> pending;
  for (const Access& access : accesses) {
    if (access.writes()) pending.insert(pending.end(), {access.value, access.further, access.condition});
  }
  for (std::unordered_set<const Term*> seen; !pending.empty();) {
    const Symbol next = std::move(pending.back());
    pending.pop_back();
    if (!next.defined() || !seen.insert(next.get()).second) continue;
    pending.insert(pending.end(), next.get()->operands.begin(), next.get()->operands.end());
    visit(next);
  }
}

void Kernel::prune() {
  std::unordered_set<const Term*> needed;
  for_each_term([&](const Symbol& term) {
    if (term.get()->kind == Term::Kind::access) needed.insert(term.get());
  });
  std::erase_if(accesses, [&](const Access& access) {
    return !access.writes() && !needed.contains(access.value.get());
  });
}

Symbol checked(const Symbol& holds, Index check, const Symbol& value, const Symbol& position) {
  return Symbol({.dtype = DType::boolean,
                 .text = "checked($0, $S, $1, $2, $3)",
                 .operands = {holds, integer(check), value, position}});
}

}  // namespace xg::kernels::cuda
