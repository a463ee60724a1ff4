// A prediction and its target have one shape. Broadcasting (n, 1) against (n) is a mistake, and so an Error.
#pragma once
#include "xgrad/tensor.hpp"

namespace xg {

enum class Reduction : std::uint8_t {
  mean,
  sum,
  none,
  batchmean,  ///< The sum, divided by the length of the first axis.
};

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

Tensor mse_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options = {});
Tensor l1_loss(const Tensor& prediction, const Tensor& target, const LossOptions& options = {});

struct HuberOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;  ///< The error beyond which the loss grows linearly.
};
Tensor huber_loss(const Tensor& prediction, const Tensor& target, const HuberOptions& options = {});

/// Both weights broadcast to the logits' shape.
struct BinaryCrossEntropyOptions {
  Tensor weight{};
  Reduction reduction = Reduction::mean;
  Tensor pos_weight{};  ///< Multiplies only the loss of positive targets.
};
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options = {});

struct KlDivOptions {
  Reduction reduction = Reduction::mean;  ///< `batchmean` gives the divergence per sample.
  bool log_target = false;
};
/// `target * (log(target) - log_probabilities)`, which is zero where the target is.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, const KlDivOptions& options = {});

struct CrossEntropyOptions {
  Tensor weight{};            ///< One per class. A mean over labels divides by the sum of their weights.
  Index ignore_index = -100;  ///< A label that counts for nothing, in the mean as well.
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;  ///< The share of each target that is spread evenly over the classes.
};

/// `logits` is (classes) or (batch, classes, ...). `target` has integer labels for its other axes, or
/// floating-point probabilities in its own shape.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

}  // namespace xg
