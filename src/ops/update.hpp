#pragma once
#include "kernels/cpu/update.hpp"
#include "ops/common.hpp"

namespace xg::ops {

inline constexpr OpTraits update_traits{.differentiable = false, .pure = true, .overwrites = true};

/// One optimizer step. The inputs are the learning rate and then, for each parameter in turn, its gradient
/// and what is written: the parameter, its moments, and a count of steps if the rule needs one.
class Update : public OpWith<kernels::UpdateRule, update_traits> {
 public:
  using OpWith::OpWith;

  Index written_per_parameter() const { return 1 + moments_ + (settings.counts_steps() ? 1 : 0); }

  /// All that the kernel needs for one parameter, but the gradient.
  struct Step {
    kernels::UpdateRule rule;
    kernels::UpdateState state;
  };
  /// Counts the step. `old(k)` and `next(k)` give the memory of the `k`th thing that is written.
  void begin(Step& step, double rate, const auto& old, const auto& next) const {
    for (Index k = 0; k <= moments_; ++k) {
      step.state.old[k] = old(k);
      step.state.next[k] = next(k);
    }
    Index taken = 0;
    if (settings.counts_steps()) {
      taken = *static_cast<const Index*>(old(1 + moments_));
      *static_cast<Index*>(next(1 + moments_)) = taken + 1;
    }
    set_factors(step.rule, rate, taken);
  }
  /// The same for the parameter whose gradient is that input.
  Step begin(const ComputeContext& ctx, Index gradient) const;

  std::string_view name() const override;
  void infer(InferContext& ctx) const override;
  void compute(ComputeContext& ctx) const override;

 private:
  void set_factors(kernels::UpdateRule& rule, double rate, Index taken) const;

  Index moments_ = settings.moments();
};

}  // namespace xg::ops
