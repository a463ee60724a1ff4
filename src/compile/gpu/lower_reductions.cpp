// Reductions, softmax and cross-entropy.
#include "compile/gpu/lowering.hpp"
#include "kernels/cpu/nn/softmax.hpp"

namespace xg::compiler::gpu {
namespace {

using kernels::Reduction;

/// Stores `result(kernel, x)` for each row of `x`.
void reduce_into(const Lowering& call, const Place& x, AxisSet axes, const Place& out, const auto& result) {
  Kernel kernel(x.shape, axes);
  kernel.store(out.with_axes(axes, x.rank()), result(kernel, kernel.load(x)));
  call.planner.add(std::move(kernel));
}

void reduce(const Lowering& call, const ops::Reduced& over, const auto& result) {
  reduce_into(call, call.in[0], over.axes, call.out[0], result);
}

void euclidean_norm(const Lowering& call, const ops::Reduced& over) {
  const Place& x = call.in[0];
  if (x.dtype == DType::f32) {
    return reduce(call, over, [](Kernel&, const Symbol& element) {
      return sqrt(Kernel::reduce(Reduction::sum_of_squares, element));
    });
  }
  // No wider type holds the squares, so they are taken relative to the largest.
  const Place largest = call.planner.scratch(call.out[0].shape, x.dtype);
  reduce_into(call, x, over.axes, largest,
              [](Kernel&, const Symbol& element) { return Kernel::reduce(Reduction::max, abs(element)); });
  reduce(call, over, [&](Kernel& kernel, const Symbol& element) {
    const Symbol top = kernel.load(largest.with_axes(over.axes, x.rank()));
    const Symbol scale = select(top > 0 && top < highest(x.dtype), top, 1);
    return scale * sqrt(Kernel::reduce(Reduction::sum_of_squares, element / scale));
  });
}

void extreme(const Lowering& call, const ops::ExtremeSettings& settings) {
  const auto& [over, kind] = settings;
  const Place& x = call.in[0];
  const bool finds = call.op.name().starts_with("arg");
  const Place extremes = finds ? call.planner.scratch(call.out[0].shape, x.dtype) : call.out[0];
  reduce_into(call, x, over.axes, extremes,
              [&](Kernel&, const Symbol& element) { return Kernel::reduce(settings.kind, element); });
  if (!finds) return;
  reduce(call, over, [&](Kernel& kernel, const Symbol& element) {
    const Symbol wins =
        element == kernel.load(extremes.with_axes(settings.over.axes, x.rank())) || !(element == element);
    return Kernel::reduce(Reduction::min,
                          select(wins, kernel.position_along(settings.over.axes), highest(DType::i64)));
  });
}

Kernel over_last_axis(const Place& x) { return Kernel(x.shape, AxisSet{1} << (x.rank() - 1)); }

Symbol row_sum(const Symbol& x) { return cast(Kernel::reduce(Reduction::sum, x), x.dtype()); }

struct Exponentials {
  explicit Exponentials(const Symbol& x)
      : shifted(x - Kernel::reduce(Reduction::max, x)),
        values(call("exp", {shifted})),
        sum(row_sum(values)) {}
  Symbol shifted, values, sum;
};

void softmax(const Lowering& lowering, bool logarithm) {
  Kernel kernel = over_last_axis(lowering.in[0]);
  const Symbol first = kernel.load(lowering.in[0]);
  if (lowering.in.size() == 1) {
    const Exponentials e(first);
    kernel.store(lowering.out[0], logarithm ? e.shifted - call("log", {e.sum}) : e.values / e.sum);
  } else {
    const Symbol y = kernel.load(lowering.in[1]);
    kernel.store(lowering.out[0],
                 logarithm ? first - (call("exp", {y}) * row_sum(first)) : y * (first - row_sum(first * y)));
  }
  lowering.planner.add(std::move(kernel));
}

void cross_entropy(const Lowering& lowering, Index ignored) {
  const Place& x = lowering.in[0];
  const Place& divisors = lowering.in[2];
  const Index classes = x.shape.back();
  const AxisSet beneath_divisors = ~AxisSet{0} << divisors.rank();
  Kernel kernel = over_last_axis(x);
  const Symbol label = kernel.load(lowering.in[1].with_axes(kernel.reduced, x.rank()));
  const Symbol is_ignored = label == integer(ignored);
  const Index check = lowering.planner.add_check(
      [=](Index value, Index position) { kernels::fail_label(value, position, classes); });
  const Symbol counts = checked(is_ignored || (label >= 0 && label < integer(classes)), check, label,
                                kernel.position_along(~kernel.reduced)) &&
                        !is_ignored;
  const Symbol is_label = kernel.position_along(kernel.reduced) == label;
  const Exponentials e(kernel.load(x));
  const Symbol factor =
      1 / cast(kernel.load(divisors.with_axes(beneath_divisors, x.rank())), x.dtype) / e.sum;
  kernel.store(lowering.out[1], select(counts, select(is_label, e.values - e.sum, e.values) * factor, 0));
  const Place losses = lowering.planner.scratch(lowering.in[1].shape, x.dtype);
  kernel.store(losses.with_axes(kernel.reduced, x.rank()),
               select(counts, call("log", {e.sum}) - row_sum(select(is_label, e.shifted, 0)), 0));
  lowering.planner.add(std::move(kernel));

  const AxisSet summed = beneath_divisors & ((AxisSet{1} << losses.rank()) - 1);
  reduce_into(lowering, losses, summed, lowering.out[0], [&](Kernel& totals, const Symbol& loss) {
    return Kernel::reduce(Reduction::sum, loss) / totals.load(divisors.with_axes(summed, losses.rank()));
  });
}

}  // namespace

bool lower_reductions(const Lowering& call) {
  const std::string_view name = call.op.name();
  if (const auto* sum = call.settings<ops::SumSettings>()) {
    reduce(call, sum->over, [&](Kernel&, const Symbol& x) {
      const Symbol total = Kernel::reduce(Reduction::sum, x);
      return sum->count ? total / integer(*sum->count) : total;
    });
  } else if (const auto* extremes = call.settings<ops::ExtremeSettings>()) {
    extreme(call, *extremes);
  } else if (name == "prod") {
    reduce(call, *call.settings<ops::Reduced>(),
           [](Kernel&, const Symbol& x) { return Kernel::reduce(Reduction::product, x); });
  } else if (name == "norm") {
    euclidean_norm(call, *call.settings<ops::Reduced>());
  } else if (name.find("softmax") != std::string_view::npos) {
    softmax(call, *call.settings<bool>());
  } else if (const auto* ignored = call.settings<Index>(); ignored != nullptr && name == "cross_entropy") {
    cross_entropy(call, *ignored);
  } else {
    return false;
  }
  return true;
}

}  // namespace xg::compiler::gpu
