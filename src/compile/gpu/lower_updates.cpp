// Optimizer steps and running statistics. The learning rate and the count of steps stay in device memory.
#include "compile/gpu/lowering.hpp"
#include "kernels/update_formula.hpp"

namespace xg::compiler::gpu {
namespace {

using kernels::UpdateRule;

/// The rate and Adam's second correction, once the step is counted. Every thread of the update reads the
/// count, so another kernel must be the one to raise it.
std::array<Place, 2> count_step(const Lowering& lowering, const UpdateRule& rule) {
  std::array results{lowering.planner.scratch({}, DType::f64), lowering.planner.scratch({}, DType::f64)};
  Kernel kernel({});
  const Symbol rate = kernel.load(lowering.in[0]);
  const Symbol taken = kernel.load(lowering.in.back());
  const auto correction = [&](double decay) { return 1 - call("pow", {real(decay, DType::f64), taken + 1}); };
  const bool is_adagrad = rule.kind == UpdateRule::Kind::adagrad;
  kernel.store(results[0], rate / (is_adagrad ? 1 + (taken * real(rule.rate_decay, DType::f64))
                                              : correction(rule.first_decay)));
  kernel.store(results[1], is_adagrad ? 1 : 1 / sqrt(correction(rule.second_decay)));
  kernel.store(lowering.next.back(), taken + 1);
  lowering.planner.add(std::move(kernel));
  return results;
}

void update(const Lowering& call, const UpdateRule& rule) {
  const DType dtype = call.in[1].dtype;
  Kernel kernel(call.in[1].shape);
  auto factors = kernels::update_factors(rule, dtype, [&](double value) { return real(value, dtype); });
  const Symbol rate = kernel.load(call.in[0]);
  factors.rate = cast(rate, dtype);
  factors.kept_share = cast(1 - (real(rule.shrinkage, DType::f64) * rate), dtype);
  if (rule.counts_steps()) {
    const auto [corrected_rate, second_scale] = count_step(call, rule);
    factors.rate = cast(kernel.load(corrected_rate), dtype);
    factors.second_scale = cast(kernel.load(second_scale), dtype);
  }

  kernels::update_element(
      rule.kind, factors, kernel.load(call.in[1]), [&](int k) { return kernel.load(call.in[2 + k]); },
      [&](int k, const Symbol& value) { kernel.store(call.next[k], value); });
  call.planner.add(std::move(kernel));
}

void update_running(const Lowering& call, const ops::RunningSettings& settings) {
  const Place batch = call.laid_out(call.in[2], kernels::row_major_strides(call.in[2].shape));
  Kernel kernel(call.in[0].shape);
  for (const Index which : {0, 1}) {
    const Symbol kept = real(1 - settings.momentum, DType::f64) * kernel.load(call.in[which]);
    const Symbol share = real(settings.momentum * (which == 0 ? 1 : settings.correction), DType::f64);
    kernel.store(call.next[which], kept + (share * kernel.load(batch.viewed(kernel.shape, {2}, which))));
  }
  call.planner.add(std::move(kernel));
}

}  // namespace

bool lower_updates(const Lowering& call) {
  if (const auto* rule = call.settings<UpdateRule>()) {
    update(call, *rule);
  } else if (const auto* running = call.settings<ops::RunningSettings>()) {
    update_running(call, *running);
  } else {
    return false;
  }
  return true;
}

}  // namespace xg::compiler::gpu
