#include "xgrad/norm_layers.hpp"

#include "train/layer_parts.hpp"
#include "xgrad/creation.hpp"

namespace xg::nn {
namespace {

Shape grouped_channels(const Scope& scope, Index groups, Index channels) {
  if (groups < 1 || channels % groups != 0)
    fail("layer", '"', scope.name(), "\" has ", groups, " groups, which must divide ", channels, " channels");
  return {channels};
}

std::optional<Variable> make_scale(const Scope& scope, const Shape& shape, bool is_affine) {
  require_positive(scope, shape);
  return is_affine ? std::optional(scope.parameter("weight", ones(shape))) : std::nullopt;
}

}  // namespace

Scale::Scale(const Scope& scope, const Shape& extents, const ScaleOptions& options, bool usually_affine)
    : shape(extents),
      weight(make_scale(scope, shape, options.affine.value_or(usually_affine))),
      bias(weight && options.bias ? std::optional(scope.parameter("bias", zeros(shape))) : std::nullopt) {}

Tensor LayerNorm::operator()(const Tensor& x) const {
  return layer_norm(x, shape, value_of(weight), value_of(bias), options);
}

Tensor RmsNorm::operator()(const Tensor& x) const { return rms_norm(x, shape, value_of(weight), options); }

GroupNorm::GroupNorm(const Scope& scope, Index group_count, Index channels, const GroupNormOptions& norm,
                     const ScaleOptions& scale)
    : Scale(scope, grouped_channels(scope, group_count, channels), scale),
      groups(group_count),
      options(norm) {}

Tensor GroupNorm::operator()(const Tensor& x) const {
  return group_norm(x, groups, value_of(weight), value_of(bias), options);
}

Tensor InstanceNorm::operator()(const Tensor& x) const {
  return instance_norm(x, value_of(weight), value_of(bias), options);
}

BatchNorm::BatchNorm(const Scope& scope, Index channels, const BatchNormOptions& norm,
                     const ScaleOptions& scale)
    : Scale(scope, {channels}, scale),
      running_mean(scope.buffer("running_mean", zeros(shape))),
      running_var(scope.buffer("running_var", ones(shape))),
      num_batches_tracked(scope.buffer("num_batches_tracked", scalar(Index{0}))),
      options(norm) {}

Tensor BatchNorm::operator()(const Tensor& x, Mode mode) const {
  Tensor y = batch_norm(x, running_mean, running_var, value_of(weight), value_of(bias), mode, options);
  if (mode == Mode::train) num_batches_tracked.assign(num_batches_tracked + 1);
  return y;
}

}  // namespace xg::nn
