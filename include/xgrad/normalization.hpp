// Each norm divides by sqrt(variance + eps), multiplies by `weight` and adds `bias`. Either may be `{}`.
#pragma once
#include <optional>

#include "xgrad/random.hpp"
#include "xgrad/window.hpp"

namespace xg {

struct LayerNormOptions {
  double eps = 1e-5;
};

/// Normalises over the last axes, which have `shape`, as `weight` and `bias` do.
Tensor layer_norm(const Tensor& x, const Shape& shape, const Tensor& weight = {}, const Tensor& bias = {},
                  const LayerNormOptions& options = {});

struct RmsNormOptions {
  std::optional<double> eps{};  ///< By default, the machine epsilon of the dtype.
};

/// Like `layer_norm`, but no mean is taken off.
Tensor rms_norm(const Tensor& x, const Shape& shape, const Tensor& weight = {},
                const RmsNormOptions& options = {});

// Below, `x` is (batch, channels, ...) by default, and everything else is (channels).

struct GroupNormOptions {
  double eps = 1e-5;
  DataLayout data_layout = DataLayout::ncdhw;
};
using InstanceNormOptions = GroupNormOptions;

/// Normalises each of `groups` runs of channels in each sample.
Tensor group_norm(const Tensor& x, Index groups, const Tensor& weight = {}, const Tensor& bias = {},
                  const GroupNormOptions& options = {});
/// Normalises each channel of each sample.
Tensor instance_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                     const InstanceNormOptions& options = {});

struct BatchNormOptions {
  double momentum = 0.1;  ///< The share of the running statistics that one batch replaces.
  double eps = 1e-5;
  DataLayout data_layout = DataLayout::ncdhw;
};

/// Normalises each channel across the batch. Training uses the batch's statistics, and moves the
/// running ones towards its mean and unbiased variance. Evaluation uses the running ones.
Tensor batch_norm(const Tensor& x, const Variable& running_mean, const Variable& running_var,
                  const Tensor& weight, const Tensor& bias, Mode mode, const BatchNormOptions& options = {});
/// Always uses the batch's statistics, and keeps none.
Tensor batch_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                  const BatchNormOptions& options = {});

}  // namespace xg
