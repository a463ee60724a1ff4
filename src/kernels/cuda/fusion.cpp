// Merging two kernels into one, and splitting one that would leave most of a GPU idle.
#include <algorithm>
#include <set>

#include "kernels/cuda/kernel.hpp"

namespace xg::kernels::cuda {
namespace {

// These keep a kernel's arguments within their 4 KiB, and its registers and compile time modest.
constexpr Index most_words = 400;
constexpr Index most_terms = 1500;

void insert_axis(Kernel& kernel, Index axis, Index extent, bool is_reduced) {
  const AxisSet before = (AxisSet{1} << axis) - 1;
  kernel.reduced =
      (kernel.reduced & before) | ((kernel.reduced & ~before) << 1) | (AxisSet{is_reduced} << axis);
  kernel.shape.insert(axis, extent);
  for (Access& access : kernel.accesses) access.strides.insert(axis, 0);
}

void drop_single_axes(Kernel& kernel) {
  for (Index axis = kernel.shape.size(); axis-- > 0;) {
    if (kernel.shape[axis] != 1) continue;
    const AxisSet before = (AxisSet{1} << axis) - 1;
    kernel.reduced = (kernel.reduced & before) | ((kernel.reduced >> 1) & ~before);
    kernel.shape.erase(axis);
    for (Access& access : kernel.accesses) access.strides.erase(axis);
  }
}

/// Some of a kernel's axes, taken as one row-major run of positions.
struct Run {
  Kernel& kernel;
  bool rows_only;

  /// Calls `visit(axis, inner)` from the last axis, where `inner` is how many positions one step covers.
  void for_each_axis(const auto& visit) const {
    for (Index axis = kernel.shape.size(), inner = 1; axis-- > 0;) {
      if (rows_only && has_axis(kernel.reduced, axis)) continue;
      const Index extent = kernel.shape[axis];
      visit(axis, inner);
      inner *= extent;
    }
  }
  /// Makes an axis start at every multiple of `step`.
  void cut(Index step) const {
    for_each_axis([&](Index axis, Index inner) {
      if (step <= inner || step >= inner * kernel.shape[axis]) return;
      insert_axis(kernel, axis, kernel.shape[axis] / (step / inner), has_axis(kernel.reduced, axis));
      kernel.shape[axis + 1] = step / inner;
      for (Access& access : kernel.accesses) access.strides[axis] = access.strides[axis + 1] * (step / inner);
    });
  }
};

/// Splits axes until two runs of one length have the same shape, as a reshape between them would need.
bool refine(const Run& a, const Run& b) {
  std::set<Index> steps;
  for (const Run& run : {a, b})
    run.for_each_axis([&](Index axis, Index inner) { steps.insert(inner * run.kernel.shape[axis]); });
  const auto misfit =
      std::ranges::adjacent_find(steps, [](Index small, Index large) { return large % small != 0; });
  if (misfit != steps.end() || a.kernel.shape.size() + b.kernel.shape.size() >= max_rank) return false;
  for (const Index step : steps) {
    a.cut(step);
    b.cut(step);
  }
  return true;
}

/// Reductions over one element have no axis to show for them.
bool reduces(const Kernel& kernel) {
  bool found = kernel.reduced != 0;
  if (!found)
    kernel.for_each_term([&](const Symbol& term) { found |= term.get()->kind == Term::Kind::reduction; });
  return found;
}

/// Lets a pointwise kernel with an element for each of another's rows run over that one's shape.
bool spread_over_rows(Kernel& small, Kernel& large) {
  if (reduces(small) || small.shape.product() != large.rows() || !refine({small, false}, {large, true}))
    return false;
  for (Index axis = 0; axis < large.shape.size(); ++axis) {
    if (has_axis(large.reduced, axis)) insert_axis(small, axis, large.shape[axis], true);
  }
  return true;
}

bool align(Kernel& a, Kernel& b) {
  drop_single_axes(a);
  drop_single_axes(b);
  const bool fits = a.shape.product() == b.shape.product() ? refine({a, false}, {b, false})
                                                           : spread_over_rows(a, b) || spread_over_rows(b, a);
  if (!fits) return false;
  const AxisSet reduced = a.reduced | b.reduced;
  const auto agrees = [&](const Kernel& kernel) { return kernel.reduced == reduced || !reduces(kernel); };
  return agrees(a) && agrees(b) && (a.reduced = b.reduced = reduced, true);
}

bool same_elements(const Access& a, const Access& b) {
  return a.footprint->memory == b.footprint->memory && a.offset == b.offset && a.strides == b.strides &&
         a.value.dtype() == b.value.dtype() && !a.further.defined() && !b.further.defined();
}

/// How many teams should share each row. It counts on about 100,000 threads, with 16 elements for each.
Index parts_wanted(const Kernel& kernel) {
  return kernel.is_serial()
             ? 1
             : std::max<Index>(
                   std::min((Index{1} << 17) / 256 / ceil_div(kernel.rows(), 8), kernel.columns() / 4096), 1);
}

/// Whether one pass over the columns does everything: no reduction is needed before it ends.
bool has_one_pass(const Kernel& kernel) {
  Kernel pass = kernel;
  std::erase_if(pass.accesses, [&](const Access& access) { return !kernel.varies(access); });
  kernel.for_each_term([&](const Symbol& term) {
    if (term.get()->kind == Term::Kind::reduction)
      pass.accesses.push_back({Access::Kind::store, {}, term.get()->operands[0]});
  });
  pass.reduced = 0;
  return !reduces(pass);
}

}  // namespace

std::optional<Kernel> fuse(Kernel first, Kernel second,
                           const std::function<bool(const Footprint&, const Footprint&)>& conflict) {
  if (first.is_serial() || second.is_serial() ||
      first.is_skipped_after_failure != second.is_skipped_after_failure || !align(first, second))
    return std::nullopt;
  std::vector<std::pair<Term*, Term>> forwarded;  // Loads, and what they become.
  for (const Access& later : second.accesses) {
    for (const Access& earlier : first.accesses) {
      if (!later.footprint || !earlier.footprint || !conflict(*earlier.footprint, *later.footprint)) continue;
      if (later.writes() || !same_elements(earlier, later)) return std::nullopt;
      forwarded.emplace_back(later.value.get(),
                             Term{.dtype = later.value.dtype(), .text = "$0", .operands = {earlier.value}});
    }
  }
  const auto swap_loads = [&] {
    for (auto& [load, other] : forwarded) std::swap(*load, other);
  };
  swap_loads();
  first.accesses.insert(first.accesses.end(), second.accesses.begin(), second.accesses.end());
  first.prune();
  Index terms = 0;
  Index words = std::ssize(first.accesses) * (first.shape.size() + 1);
  first.for_each_term([&](const Symbol& term) {
    ++terms;
    words += term.get()->kind == Term::Kind::word ? 1 : 0;
  });
  if (words <= most_words && terms <= most_terms && (parts_wanted(first) == 1 || has_one_pass(first)))
    return first;
  swap_loads();
  return std::nullopt;
}

std::optional<std::array<Kernel, 2>> split(const Kernel& kernel,
                                           const std::function<Place(const Shape&, DType)>& scratch) {
  if (parts_wanted(kernel) == 1 || !has_one_pass(kernel)) return std::nullopt;
  Kernel first = kernel;
  Kernel last = kernel;
  drop_single_axes(first);
  drop_single_axes(last);
  first.parts = parts_wanted(kernel);
  std::erase_if(first.accesses,
                [&](const Access& access) { return access.writes() && !first.varies(access); });
  std::erase_if(last.accesses, [&](const Access& access) { return last.varies(access); });
  for (Index axis = 0; axis < last.shape.size(); ++axis) {
    if (has_axis(last.reduced, axis)) last.shape[axis] = 1;
  }
  const Shape row_shape = last.shape;
  insert_axis(last, row_shape.size(), first.parts, true);

  std::vector<Symbol> reductions;
  last.for_each_term([&](const Symbol& term) {
    if (term.get()->kind == Term::Kind::reduction) reductions.push_back(term);
  });
  for (const Symbol& reduction : reductions) {
    const Place partial = scratch(last.shape, reduction.dtype());
    first.store(partial.viewed(row_shape, partial.strides.sub(0, row_shape.size())),
                Symbol(*reduction.get()));
    first.accesses.back().footprint = Footprint(partial, true);
    reduction.get()->operands[0] = last.load(partial);
  }
  first.prune();
  last.prune();
  return std::array{std::move(first), std::move(last)};
}

}  // namespace xg::kernels::cuda
