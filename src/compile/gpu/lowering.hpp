// How built-in ops become work for the GPU. Each family has a file of lowerings.
//
// Read kernels/cuda/kernel.hpp for what a lowering is written with, translate.hpp for how a program's are
// put together, and then eager.cpp and executor.hpp for how they run.
#pragma once
#include "kernels/cuda/gpu.hpp"
#include "kernels/cuda/plan.hpp"
#include "ops/nn/conv.hpp"
#include "ops/settings.hpp"

namespace xg::compiler::gpu {

using namespace kernels::cuda;
using kernels::AxisSet;

/// One call of an op. No operand is empty, and all are of dtypes that compute.
struct Lowering {
  const Op& op;
  Planner& planner;
  std::vector<Place> in, out;
  std::vector<Place> next;     ///< The new values of the mutable inputs, in order. Each is written whole.
  std::vector<bool> is_one{};  ///< By input: it is the single number 1, on this call and every later one.

  template <class Settings>
  const Settings* settings() const {
    return ops::settings_of<Settings>(op);
  }
  /// Broadcasts and converts.
  void copy(const Place& from, const Place& to, bool is_part = false) const;
  /// `x`, or a copy if it lies otherwise.
  Place laid_out(const Place& x, const Strides& strides) const;
};

// Each adds the work and returns true, or adds none if the call is not one that it can do.
bool lower_pointwise(const Lowering& call);
bool lower_copies(const Lowering& call);
bool lower_reductions(const Lowering& call);
bool lower_indexing(const Lowering& call);
bool lower_products(const Lowering& call);
bool lower_pools(const Lowering& call);
bool lower_draws(const Lowering& call);
bool lower_updates(const Lowering& call);

/// The problem that a call poses to cuDNN, if it is one that cuDNN takes.
std::optional<Convolution> convolution_for(const ops::ConvSettings& settings, const Array& first,
                                           const Array& second, const Array& out);

}  // namespace xg::compiler::gpu
