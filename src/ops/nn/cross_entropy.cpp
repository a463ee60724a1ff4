#include "kernels/cpu/nn/softmax.hpp"
#include "ops/cuts.hpp"
#include "ops/nn/fused.hpp"
#include "ops/nn/losses.hpp"
#include "ops/nn/softmax.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/index.hpp"

namespace xg {

using namespace ops;

namespace {

constexpr std::string_view op = "cross_entropy";

/// Takes scores with the classes last, labels, and divisors whose shape is a prefix of the labels'.
/// Gives the sum of the losses beneath each divisor, divided by it, and that quotient's gradient, which
/// costs almost nothing more. The setting is the label to ignore.
class CrossEntropy : public OpWith<Index, general_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return op; }
  void infer(InferContext& ctx) const override {
    ctx.add_output(ctx.input(2).shape, ctx.input(0).dtype);
    ctx.add_output(ctx.input(0).shape, ctx.input(0).dtype);
  }
  void compute(ComputeContext& ctx) const override {
    const Array& labels = ctx.input_array(1);
    const Index first = ctx.first_row() == 0 ? 0 : ctx.first_row() * (labels.size / labels.shape[0]);
    kernels::cross_entropy(ctx.input_array(0), {labels, settings, first}, ctx.input_array(2),
                           ctx.output_array(0), ctx.output_array(1));
  }
  void grad(GradientContext& ctx) const override {
    const auto aligned = [&](const Tensor& x) {
      return x.rank() == 0 ? x
                           : reshape(x, x.shape().joined(Shape::filled(ctx.input(0).rank() - x.rank(), 1)));
    };
    // The residual comes first, so that an ignored row gets zeros whatever arrives.
    if (ctx.has_output_grad(0)) ctx.set_input_grad(0, chain(ctx.output(1), aligned(ctx.output_grad(0))));
    if (ctx.has_output_grad(1)) {
      const Tensor curvature = softmax_backward(ctx.output_grad(1), softmax(ctx.input(0)));
      ctx.set_input_grad(0, where(aligned(ctx.input(1) != settings), curvature / aligned(ctx.input(2)), 0));
    }
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    if (ctx.input_array(1).rank() == 0) return std::nullopt;
    return ctx.input_array(2).rank() == 0 ? Cut{{0, 0, Cut::whole}, {Cut::whole, 0}} : cut_first_axes(ctx);
  }
};

/// `targets` has the classes last. A class that a target rules out costs nothing, whatever its score.
Tensor soft_losses(const Tensor& scores, const Tensor& targets) {
  return -sum(chain(targets, log_softmax(scores)), -1);
}

Tensor from_labels(const Tensor& scores, const Tensor& labels, const Tensor& weight,
                   const CrossEntropyOptions& options) {
  const auto summed = [&](const Tensor& divisors) {
    return call_for<2>(make_op<CrossEntropy>(options.ignore_index), scores, labels, divisors)[0];
  };
  const bool plain = !options.weight.defined() && options.label_smoothing == 0;
  if (plain && options.reduction == Reduction::mean) return summed(sum(labels != options.ignore_index));

  Tensor losses = summed(broadcast_to(as_dtype(op, 1, DType::i64), labels.shape()));
  if (plain) return reduce_losses(losses, options.reduction);
  const Tensor counted = labels != options.ignore_index;
  const Tensor label_weights = where(counted, take(weight, where(counted, labels, 0), 0), 0);
  losses = chain(label_weights, losses);
  if (const double share = options.label_smoothing; share > 0) {
    const Tensor even = soft_losses(scores, weight) / scores.size(-1);
    losses = ((1 - share) * losses) + (share * where(counted, even, 0));
  }
  if (options.reduction == Reduction::mean) return sum(losses) / sum(label_weights);
  return reduce_losses(losses, options.reduction);
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  const bool soft = is_differentiable(target.dtype()) && target.shape() == logits.shape();
  const DType dtype = floating(common_dtype(op, logits, options.weight, soft ? target : Tensor()));
  const auto classes_last = [&](const Tensor& x) {
    return as_dtype(x.rank() > 2 ? moveaxis(x, 1, -1) : x, dtype);
  };
  const Tensor scores = classes_last(logits);
  if (scores.rank() == 0 || (!soft && target.shape() != scores.shape().sub(0, scores.rank() - 1))) {
    fail(op, "logits ", logits.shape(), " and target ", target.shape(),
         " do not fit; for logits (batch, classes, ...) give integer labels (batch, ...), or floating-point "
         "probabilities in the logits' shape");
  }
  const double share = options.label_smoothing;
  if (!(share >= 0 && share <= 1)) fail(op, "label_smoothing is ", share, "; it must be from 0 to 1");
  const Index classes = scores.size(-1);
  const Tensor weight = options.weight.defined() || share > 0
                            ? operand_or(op, "the weight", options.weight, {classes}, dtype, 1)
                            : Tensor();
  if (!soft) return from_labels(scores, as_indices(op, "the labels", target), weight, options);

  Tensor targets = classes_last(target);
  if (share > 0) targets = ((1 - share) * targets) + (share / static_cast<double>(classes));
  return reduce_losses(soft_losses(scores, weight.defined() ? targets * weight : targets), options.reduction);
}

}  // namespace xg
