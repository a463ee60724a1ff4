// The losses that compare element with element.
#include "ops/nn/losses.hpp"

#include "ops/pointwise_op.hpp"
#include "xgrad/activations.hpp"

namespace xg {

using namespace ops;

namespace {

/// The target in the floating-point dtype that it shares with the prediction.
Tensor matching(std::string_view op, const Tensor& prediction, const Tensor& target) {
  if (prediction.shape() != target.shape()) {
    fail(op, "the prediction has shape ", prediction.shape(), " and the target ", target.shape(),
         "; reshape one to match");
  }
  return as_dtype(target, floating(common_dtype(op, prediction, target)));
}

Tensor weighted(std::string_view op, std::string_view what, const Tensor& losses, const Tensor& weight) {
  if (!weight.defined()) return losses;
  if (!broadcasts_to(weight.shape(), losses.shape()))
    fail(op, what, " has shape ", weight.shape(), "; it must broadcast to the logits' ", losses.shape());
  return losses * weight;
}

Tensor huber(const Tensor& error, double delta) {
  static const Pointwise op("huber", Cost::light, Reads::inputs,
                            [](const Partial& at) { return chain(at.g, clip(at.x(0), -at.x(1), at.x(1))); });
  return op(error, delta);
}

/// `negative * sigmoid(x) - positive * sigmoid(-x)`.
Tensor logistic_loss_slope(const Tensor& x, const Tensor& positive, const Tensor& negative) {
  static const Pointwise op("logistic_loss_slope", Cost::heavy, Reads::inputs, [](const Partial& at) {
    if (at.wrt == 0) return chain(at.g, (at.x(1) + at.x(2)) * sigmoid(at.x()) * sigmoid(-at.x()));
    return chain(at.g, at.wrt == 1 ? -sigmoid(-at.x()) : sigmoid(at.x()));
  });
  return op(x, positive, negative);
}

/// `positive * softplus(-x) + negative * softplus(x)`, for the price of one softplus.
Tensor logistic_loss(const Tensor& x, const Tensor& positive, const Tensor& negative) {
  static const Pointwise op("logistic_loss", Cost::heavy, Reads::inputs, [](const Partial& at) {
    if (at.wrt == 0) return chain(at.g, logistic_loss_slope(at.x(0), at.x(1), at.x(2)));
    return chain(at.g, softplus(at.wrt == 1 ? -at.x() : at.x()));
  });
  return op(x, positive, negative);
}

}  // namespace

Tensor ops::reduce_losses(const Tensor& losses, Reduction reduction) {
  switch (reduction) {
    case Reduction::none: return losses;
    case Reduction::sum: return sum(losses);
    case Reduction::batchmean: return sum(losses) / (losses.rank() == 0 ? 1 : losses.size(0));
    default: return mean(losses);
  }
}

Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options) {
  return reduce_losses(square(prediction - matching("mse_loss", prediction, target)), options.reduction);
}

Tensor l1_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options) {
  const Tensor error = prediction - matching("l1_loss", prediction, target);
  return reduce_losses(abs(error), options.reduction);
}

Tensor huber_loss(const Tensor& prediction, const Tensor& target, const HuberOptions& options) {
  constexpr std::string_view op = "huber_loss";
  if (!(options.delta > 0)) fail(op, "delta is ", options.delta, "; it must be positive");
  const Tensor error = prediction - matching(op, prediction, target);
  return reduce_losses(huber(error, options.delta), options.reduction);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options) {
  constexpr std::string_view op = "binary_cross_entropy_with_logits";
  const Tensor positive = matching(op, logits, target);
  const Tensor x = as_dtype(logits, positive.dtype());
  const Tensor losses =
      logistic_loss(x, weighted(op, "pos_weight", positive, options.pos_weight), 1 - positive);
  return reduce_losses(weighted(op, "the weight", losses, options.weight), options.reduction);
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, const KlDivOptions& options) {
  const Tensor given = matching("kl_div", log_probabilities, target);
  const Tensor logarithm = options.log_target ? given : log(where(given == 0, 1, given));
  return reduce_losses(chain(options.log_target ? exp(given) : given, logarithm - log_probabilities),
                       options.reduction);
}

}  // namespace xg
