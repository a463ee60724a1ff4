#pragma once
#include "xgrad/pointwise.hpp"

namespace xg {

/// Integers keep their type.
Tensor relu(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor selu(const Tensor& x);
Tensor hardsigmoid(const Tensor& x);
Tensor hardswish(const Tensor& x);
/// The first half of an axis times the sigmoid of the second.
Tensor glu(const Tensor& x, Index axis = -1);

struct LeakyReluOptions {
  double negative_slope = 0.01;
};
Tensor leaky_relu(const Tensor& x, const LeakyReluOptions& options = {});
/// `weight` holds one slope, or one for each position along axis 1.
Tensor prelu(const Tensor& x, const Tensor& weight);

struct EluOptions {
  double alpha = 1;
};
Tensor elu(const Tensor& x, const EluOptions& options = {});

struct SoftplusOptions {
  double beta = 1;
};
Tensor softplus(const Tensor& x, const SoftplusOptions& options = {});

enum class GeluForm : std::uint8_t { erf, tanh };
struct GeluOptions {
  GeluForm form = GeluForm::erf;
};
Tensor gelu(const Tensor& x, const GeluOptions& options = {});

Tensor softmax(const Tensor& x, Index axis = -1);
Tensor log_softmax(const Tensor& x, Index axis = -1);

}  // namespace xg
