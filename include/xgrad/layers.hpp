// Layers have PyTorch's parameter names, shapes and initial distributions, and draw from the default
// generator.
#pragma once
#include <functional>
#include <optional>

#include "xgrad/conv.hpp"
#include "xgrad/random.hpp"
#include "xgrad/scope.hpp"

namespace xg::nn {

using xg::Mode;

/// Draws a weight. As in PyTorch, its fan-in is the product of all axes but 0, and its fan-out of all but 1.
using Initializer = std::function<Tensor(const Shape&, DType)>;

/// Uniform within 1 / sqrt(fan-in): PyTorch's default.
Tensor fan_in_uniform(const Shape& shape, DType dtype = DType::f32);
/// Variance 2 / (fan-in + fan-out).
Tensor glorot_uniform(const Shape& shape, DType dtype = DType::f32);
Tensor glorot_normal(const Shape& shape, DType dtype = DType::f32);
/// Variance 2 / fan-in, which suits relu.
Tensor he_uniform(const Shape& shape, DType dtype = DType::f32);
Tensor he_normal(const Shape& shape, DType dtype = DType::f32);
Tensor standard_normal(const Shape& shape, DType dtype = DType::f32);

struct LayerOptions {
  bool bias = true;
  Initializer init = fan_in_uniform;
  std::optional<Variable> tied_weight{};  ///< Another layer's weight, to use in place of a new one.
};

/// A copy of a layer would share its weights unseen, so there is none. Tie them on purpose instead.
struct MoveOnly {
  MoveOnly() = default;
  MoveOnly(const MoveOnly&) = delete;
  MoveOnly(MoveOnly&&) = default;
  ~MoveOnly() = default;
};

/// The Variables of a layer that multiplies by a weight and adds a bias.
struct Affine : MoveOnly {
  // Constant, since the Scope would keep the old Variable if a handle were rebound.
  const Variable weight;
  const std::optional<Variable> bias;

 protected:
  /// `shape` is in PyTorch's order, whatever the layout.
  Affine(const Scope& scope, const Shape& shape, Index outputs, const LayerOptions& options,
         WeightsLayout layout = WeightsLayout::oidhw);
};

/// `weight` is (outputs, inputs).
struct Linear : Affine {
  Linear(const Scope& scope, Index inputs, Index outputs, const LayerOptions& options = {});
  Tensor operator()(const Tensor& x) const;
};

struct EmbeddingLayerOptions {
  std::optional<Index> padding_idx{};  ///< A row that starts as zeros and gets no gradient.
  Initializer init = standard_normal;
  std::optional<Variable> tied_weight{};
};

/// `weight` is (symbols, width).
struct Embedding : MoveOnly {
  Embedding(const Scope& scope, Index symbols, Index width, const EmbeddingLayerOptions& options = {});
  Tensor operator()(const Tensor& indices) const;

  const Variable weight;
  std::optional<Index> padding_idx;
};

/// The descriptor's type says whether it is transposed.
template <int rank, class Descriptor>
struct Convolution : Affine {
  Convolution(const Scope& scope, Index inputs, Index outputs, const PerAxis& kernel,
              const Descriptor& geometry = {}, const LayerOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Descriptor descriptor;
};

/// By default `weight` is (outputs, inputs / groups, kernel...).
using Conv1d = Convolution<1, Conv1dDescriptor>;
using Conv2d = Convolution<2, Conv2dDescriptor>;
using Conv3d = Convolution<3, Conv3dDescriptor>;

/// By default `weight` is (inputs, outputs / groups, kernel...).
using ConvTranspose1d = Convolution<1, ConvTransposeDescriptor>;
using ConvTranspose2d = Convolution<2, ConvTransposeDescriptor>;
using ConvTranspose3d = Convolution<3, ConvTransposeDescriptor>;

}  // namespace xg::nn
