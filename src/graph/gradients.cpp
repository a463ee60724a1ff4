#include <algorithm>

#include "kernels/memory.hpp"
#include "xgrad/graph.hpp"

namespace xg {
namespace {

auto position_of(auto& entries, const Variable& variable) {
  return std::ranges::lower_bound(entries, variable.id(), {},
                                  [](const auto& entry) { return entry.variable.id(); });
}

}  // namespace

Gradients Gradients::keyed_by(std::span<const Variable> variables) {
  auto sorted = kernels::reserved<const Variable*>(variables.size());
  for (const Variable& variable : variables) sorted.push_back(&variable);
  if (!std::ranges::is_sorted(sorted, {}, &Variable::id)) std::ranges::sort(sorted, {}, &Variable::id);
  Gradients gradients;
  gradients.entries_.reserve(sorted.size());
  for (const Variable* variable : sorted) {
    if (gradients.size() == 0 || gradients.entries_.back().variable.id() != variable->id())
      gradients.entries_.push_back({*variable, {}});
  }
  return gradients;
}

const Tensor* Gradients::find(const Variable& variable) const {
  const auto entry = position_of(entries_, variable);
  return entry != entries_.end() && entry->variable.id() == variable.id() ? &entry->gradient : nullptr;
}

const Tensor& Gradients::operator[](const Variable& variable) const {
  if (const Tensor* gradient = find(variable)) return *gradient;
  fail("Gradients", "there is none for this Variable of shape ", variable.shape(),
       "; list it in the call to grad");
}

void Gradients::set(const Variable& variable, Tensor gradient) {
  if (gradient.shape() != variable.shape() || gradient.dtype() != variable.dtype()) {
    fail("Gradients", "the Variable is ", variable.dtype(), ' ', variable.shape(), " but its gradient is ",
         gradient.dtype(), ' ', gradient.shape());
  }
  if (entries_.empty() || entries_.back().variable.id() < variable.id()) {
    entries_.push_back({variable, std::move(gradient)});
  } else if (const auto later = position_of(entries_, variable); later->variable.id() == variable.id()) {
    later->gradient = std::move(gradient);
  } else {
    // Variables cannot be assigned, so nothing can be shifted along.
    std::vector<Entry> entries(entries_.begin(), later);
    entries.push_back({variable, std::move(gradient)});
    std::copy(later, entries_.end(), std::back_inserter(entries));
    entries_.swap(entries);
  }
}

}  // namespace xg
