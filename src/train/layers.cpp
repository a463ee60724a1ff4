#include "xgrad/layers.hpp"

#include "train/layer_parts.hpp"
#include "xgrad/index.hpp"
#include "xgrad/matmul.hpp"
#include "xgrad/pointwise.hpp"
#include "xgrad/sequences.hpp"
#include "xgrad/shaping.hpp"

namespace xg::nn {
namespace {

/// For each axis of a weight in `layout`, its position in PyTorch's order.
Shape axes_in(WeightsLayout layout, Index rank) {
  Shape window;
  for (Index axis = 2; axis < rank; ++axis) window.push_back(axis);
  return layout == WeightsLayout::oidhw ? Shape{0, 1}.joined(window) : window.joined({1, 0});
}

Variable make_weight(const Scope& scope, const Shape& shape, const LayerOptions& options,
                     WeightsLayout layout) {
  const auto require = [&](std::string_view source, const Shape& given, const Shape& needed) {
    if (given != needed) {
      fail("layer", "the weight of \"", scope.name(), "\" has shape ", needed, ", but its ", source,
           " gives ", given);
    }
  };
  require_positive(scope, shape);
  const Shape axes = axes_in(layout, shape.size());
  if (options.tied_weight) {
    Shape stored;
    for (const Index axis : axes) stored.push_back(shape[axis]);
    require("tied_weight", options.tied_weight->shape(), stored);
    return scope.tie("weight", *options.tied_weight);
  }
  if (!options.init) fail("layer", "the initializer of \"", scope.name(), "\" is empty");
  const Tensor initial = options.init(shape, scope.dtype());
  require("initializer", initial.shape(), shape);
  return scope.parameter("weight", transpose(initial, axes));
}

template <class Descriptor>
constexpr bool is_transposed = std::is_same_v<Descriptor, ConvTransposeDescriptor>;

Shape filter_shape(const Scope& scope, Index rank, Index whole, Index grouped, Index groups,
                   const PerAxis& kernel) {
  if (groups < 1 || whole % groups != 0 || grouped % groups != 0) {
    fail("layer", '"', scope.name(), "\" has ", groups, " groups, which must divide both ", whole, " and ",
         grouped, " channels");
  }
  if (kernel.axes != 0 && kernel.axes != rank) {
    fail("layer", '"', scope.name(), "\" has ", kernel.axes, " kernel sizes; give one, or one for each of ",
         rank, " axes");
  }
  return Shape{whole, grouped / groups}.joined(Shape{kernel.z, kernel.y, kernel.x}.sub(3 - rank, 3));
}

LayerOptions weight_options(const Scope& scope, Index symbols, const EmbeddingLayerOptions& options) {
  LayerOptions weight{.init = options.init, .tied_weight = options.tied_weight};
  if (!options.padding_idx || !options.init) return weight;
  const Index row = *options.padding_idx;
  if (row < -symbols || row >= symbols)
    fail("layer", '"', scope.name(), "\" has ", symbols, " symbols, so its padding_idx cannot be ", row);
  weight.init = [row, init = options.init](const Shape& shape, DType dtype) {
    return init(shape, dtype).at(row).set(0);
  };
  return weight;
}

}  // namespace

Affine::Affine(const Scope& scope, const Shape& shape, Index outputs, const LayerOptions& options,
               WeightsLayout layout)
    : weight(make_weight(scope, shape, options, layout)),
      bias(options.bias ? std::optional(scope.parameter(
                              "bias", uniform_within(default_bound(shape), {outputs}, scope.dtype())))
                        : std::nullopt) {}

Linear::Linear(const Scope& scope, Index inputs, Index outputs, const LayerOptions& options)
    : Affine(scope, {outputs, inputs}, outputs, options) {}

Tensor Linear::operator()(const Tensor& x) const { return linear(x, weight, value_of(bias)); }

Embedding::Embedding(const Scope& scope, Index symbols, Index width, const EmbeddingLayerOptions& options)
    : weight(make_weight(scope, {symbols, width}, weight_options(scope, symbols, options),
                         WeightsLayout::oidhw)),
      padding_idx(options.padding_idx) {}

Tensor Embedding::operator()(const Tensor& indices) const {
  return embedding(indices, weight, {.padding_idx = padding_idx});
}

template <int rank, class Descriptor>
Convolution<rank, Descriptor>::Convolution(const Scope& scope, Index inputs, Index outputs,
                                           const PerAxis& kernel, const Descriptor& geometry,
                                           const LayerOptions& options)
    : Affine(scope,
             is_transposed<Descriptor> ? filter_shape(scope, rank, inputs, outputs, geometry.groups, kernel)
                                       : filter_shape(scope, rank, outputs, inputs, geometry.groups, kernel),
             outputs, options, geometry.weights_layout),
      descriptor(geometry) {}

template <int rank, class Descriptor>
Tensor Convolution<rank, Descriptor>::operator()(const Tensor& x) const {
  std::array<Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const Descriptor&), 3> ops{};
  if constexpr (is_transposed<Descriptor>) {
    ops = {conv_transpose1d, conv_transpose2d, conv_transpose3d};
  } else {
    ops = {conv1d, conv2d, conv3d};
  }
  return ops[rank - 1](x, weight, value_of(bias), descriptor);
}

template struct Convolution<1, Conv3dDescriptor>;
template struct Convolution<2, Conv3dDescriptor>;
template struct Convolution<3, Conv3dDescriptor>;
template struct Convolution<1, ConvTransposeDescriptor>;
template struct Convolution<2, ConvTransposeDescriptor>;
template struct Convolution<3, ConvTransposeDescriptor>;

}  // namespace xg::nn
