// An op with one kernel for its results and one for all of its gradients. Every higher derivative,
// and forward mode, comes from the same function composed of plain ops. A `Layer` is a
// value with these members:
//
//   settings()                 All that tells it from another, as a comparable value.
//   name(), backward_name()
//   infer(ctx), forward(ctx)   The results, and then any outputs that only the backward kernel reads.
//   backward(call)             Writes the gradients that are wanted.
//   compose(inputs)            The results from plain ops. The inputs may share extra leading axes.
//   compose_saved(inputs)      The other outputs likewise, with no extra axes.
//   results(), outputs()       How many there are.
//   first_saved()              The first output that `backward` reads.
//   gradient_strides(i, input) The layout in which `backward` writes a gradient.
//   cut(ctx)                   As `Op::cut`, from the inputs alone. Outputs are cut along axis 0.
//   takes_leading_axes         Whether the kernels take those extra axes too.
//
// The backward op counts as a function of the layer's inputs and of the arriving gradients alone.
// So no gradient ever flows into a saved output.
#pragma once
#include <bitset>
#include <functional>

#include "kernels/layout.hpp"
#include "ops/common.hpp"

namespace xg::ops {

using TensorList = std::vector<Tensor>;
using Composition = std::function<TensorList(const TensorList&)>;

/// An op that plain ops can stand in for.
class Composite {
 public:
  /// Gives all of its outputs, in any layout.
  virtual TensorList composed(const TensorList& operands) const = 0;

 protected:
  ~Composite() = default;
};

/// The operands of a backward op: the layer's inputs, its saved outputs, and the gradients that arrived.
struct BackwardSignature {
  using Positions = std::bitset<8>;
  Index inputs = 0, saved = 0, results = 0;
  Positions wanted{};   ///< Among the inputs. Each gives one output.
  Positions arrived{};  ///< Among the results.
  bool operator==(const BackwardSignature&) const = default;

  /// Calls `backward`, and hands its outputs to the inputs that want them.
  void call_for(GradientContext& ctx, OpHandle backward, Index first_saved) const;
  /// The derivative, the batching rule and the cut of the backward op.
  void differentiate(GradientContext& ctx, const Composition& compose) const;
  TensorList batch(const BatchContext& ctx, const Composition& compose) const;
  std::optional<Cut> cut(std::optional<Cut> of_layer) const;

  TensorList by_composition(const TensorList& operands, const Composition& compose) const;
};

/// What a backward kernel reads and writes.
class BackwardCall {
 public:
  BackwardCall(const ComputeContext& ctx, const BackwardSignature& signature)
      : ctx_(ctx), signature_(signature) {}

  const Array& input(Index i) const { return ctx_.input_array(i); }
  const Array& saved(Index i) const { return ctx_.input_array(signature_.inputs + i); }
  /// Null if none arrived.
  const Array* result_grad(Index i) const;
  /// Null if it is not wanted.
  const Array* input_grad(Index i) const;

 private:
  const ComputeContext& ctx_;
  const BackwardSignature& signature_;
};

/// Defaults for a layer that has one result.
struct LayerDefaults {
  static constexpr bool takes_leading_axes = false;
  static Index results() { return 1; }
  static Index first_saved() { return 1; }
  static Strides gradient_strides(Index /*i*/, const Array& input) {
    return kernels::row_major_strides(input.shape);
  }
  static std::optional<Cut> cut(const ComputeContext& /*ctx*/) { return std::nullopt; }
  static TensorList compose_saved(const TensorList& /*inputs*/) { return {}; }
};

/// A cut, unless it would leave the pieces of an output scattered in memory.
std::optional<Cut> if_dense(const ComputeContext& ctx, std::optional<Cut> cut);

inline constexpr OpTraits fused_backward_traits{.reads = Reads::inputs, .pure = true};

template <class Layer>
using SettingsOf = decltype(std::declval<Layer>().settings());

template <class Layer>
class FusedBackward final
    : public OpWith<std::pair<SettingsOf<Layer>, BackwardSignature>, fused_backward_traits>,
      public Composite {
 public:
  FusedBackward(const Layer& layer, const BackwardSignature& signature)
      : FusedBackward::OpWith({layer.settings(), signature}), layer_(layer) {}
  std::string_view name() const override { return layer_.backward_name(); }
  void infer(InferContext& ctx) const override {
    for (Index i = 0; i < signature().inputs; ++i) {
      const Array& input = ctx.input(i);
      if (signature().wanted[i]) ctx.add_output(input.shape, input.dtype, layer_.gradient_strides(i, input));
    }
  }
  void compute(ComputeContext& ctx) const override { layer_.backward({ctx, signature()}); }
  void grad(GradientContext& ctx) const override { signature().differentiate(ctx, composition()); }
  TensorList batch(const BatchContext& ctx) const override {
    return Layer::takes_leading_axes ? call_on_whole_batch(ctx) : signature().batch(ctx, composition());
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    return if_dense(ctx, signature().cut(layer_.cut(ctx)));
  }

  TensorList composed(const TensorList& operands) const override {
    return signature().by_composition(operands, composition());
  }

 private:
  const BackwardSignature& signature() const { return this->settings.second; }
  Composition composition() const { return std::bind_front(&Layer::compose, layer_); }

  Layer layer_;
};

/// The composition's results for a whole batch, and zeros for the other outputs.
TensorList batch_by_composition(const BatchContext& ctx, const Composition& compose, Index outputs);

template <class Layer>
class Fused final : public OpWith<SettingsOf<Layer>, general_traits>, public Composite {
 public:
  explicit Fused(const Layer& layer) : Fused::OpWith(layer.settings()), layer_(layer) {}
  std::string_view name() const override { return layer_.name(); }
  void infer(InferContext& ctx) const override { layer_.infer(ctx); }
  void compute(ComputeContext& ctx) const override { layer_.forward(ctx); }
  void grad(GradientContext& ctx) const override {
    BackwardSignature signature{ctx.input_count(), layer_.outputs() - layer_.first_saved(), layer_.results()};
    for (Index i = 0; i < ctx.input_count(); ++i) signature.wanted[i] = ctx.needs_grad(i);
    for (Index i = 0; i < layer_.results(); ++i) signature.arrived[i] = ctx.has_output_grad(i);
    signature.call_for(ctx, make_op<FusedBackward<Layer>>(layer_, signature), layer_.first_saved());
  }
  TensorList batch(const BatchContext& ctx) const override {
    if (Layer::takes_leading_axes) return call_on_whole_batch(ctx);
    return batch_by_composition(ctx, std::bind_front(&Layer::compose, layer_), layer_.outputs());
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override { return if_dense(ctx, layer_.cut(ctx)); }
  TensorList composed(const TensorList& operands) const override {
    TensorList outputs = layer_.compose(operands);
    for (const Tensor& saved : layer_.compose_saved(operands)) outputs.push_back(saved);
    return outputs;
  }

 private:
  Layer layer_;
};

/// An optional operand of `shape`, in `dtype`. One that was left out has `usual` everywhere.
Tensor operand_or(std::string_view op, std::string_view what, const Tensor& given, const Shape& shape,
                  DType dtype, int usual);

}  // namespace xg::ops
