// The norms as layers. Each takes its sizes, its op's options, and then which Variables it has.
#pragma once
#include "xgrad/layers.hpp"
#include "xgrad/normalization.hpp"

namespace xg::nn {

struct ScaleOptions {
  /// Whether there is a `weight` and a `bias`. By default there is, except in InstanceNorm.
  std::optional<bool> affine{};
  bool bias = true;
};

/// A norm's `weight`, which starts as ones, and its `bias`, which starts as zeros.
struct Scale : MoveOnly {
  Shape shape;
  const std::optional<Variable> weight, bias;

 protected:
  Scale(const Scope& scope, const Shape& extents, const ScaleOptions& options, bool usually_affine = true);
};

/// Over the last axis, or over the last axes that have a shape.
struct LayerNorm : Scale {
  LayerNorm(const Scope& scope, const Shape& extents, const LayerNormOptions& norm = {},
            const ScaleOptions& scale = {})
      : Scale(scope, extents, scale), options(norm) {}
  LayerNorm(const Scope& scope, Index width, const LayerNormOptions& norm = {},
            const ScaleOptions& scale = {})
      : LayerNorm(scope, Shape{width}, norm, scale) {}
  Tensor operator()(const Tensor& x) const;

  LayerNormOptions options;
};

/// It never has a `bias`.
struct RmsNorm : Scale {
  RmsNorm(const Scope& scope, const Shape& extents, const RmsNormOptions& norm = {},
          const ScaleOptions& scale = {})
      : Scale(scope, extents, {.affine = scale.affine, .bias = false}), options(norm) {}
  RmsNorm(const Scope& scope, Index width, const RmsNormOptions& norm = {}, const ScaleOptions& scale = {})
      : RmsNorm(scope, Shape{width}, norm, scale) {}
  Tensor operator()(const Tensor& x) const;

  RmsNormOptions options;
};

// The rest take any number of spatial axes.

struct GroupNorm : Scale {
  GroupNorm(const Scope& scope, Index group_count, Index channels, const GroupNormOptions& norm = {},
            const ScaleOptions& scale = {});
  Tensor operator()(const Tensor& x) const;

  Index groups;
  GroupNormOptions options;
};

struct InstanceNorm : Scale {
  InstanceNorm(const Scope& scope, Index channels, const InstanceNormOptions& norm = {},
               const ScaleOptions& scale = {})
      : Scale(scope, {channels}, scale, false), options(norm) {}
  Tensor operator()(const Tensor& x) const;

  InstanceNormOptions options;
};

struct BatchNorm : Scale {
  BatchNorm(const Scope& scope, Index channels, const BatchNormOptions& norm = {},
            const ScaleOptions& scale = {});
  /// Training updates the buffers, and evaluation uses them.
  Tensor operator()(const Tensor& x, Mode mode) const;

  const Variable running_mean, running_var, num_batches_tracked;
  BatchNormOptions options;
};

}  // namespace xg::nn
