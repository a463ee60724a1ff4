// Accumulating and clipping Gradients. These are ordinary ops, so they can be compiled and differentiated.
#pragma once
#include "xgrad/graph.hpp"
#include "xgrad/pointwise.hpp"

namespace xg {

// A gradient that one side lacks counts as zero, so a sum can start from `Gradients{}`.
Gradients operator+(Gradients a, const Gradients& b);
Gradients operator-(Gradients a, const Gradients& b);
Gradients operator-(const Gradients& gradients);

// `factor` is a number or a tensor of one element. Each gradient keeps its dtype.
Gradients operator*(Gradients gradients, const Operand& factor);
Gradients operator/(Gradients gradients, const Operand& factor);
inline Gradients operator*(const Operand& factor, Gradients gradients) {
  return std::move(gradients) * factor;
}

inline Gradients& operator+=(Gradients& a, const Gradients& b) { return a = a + b; }
inline Gradients& operator-=(Gradients& a, const Gradients& b) { return a = a - b; }
inline Gradients& operator*=(Gradients& a, const Operand& factor) { return a = a * factor; }
inline Gradients& operator/=(Gradients& a, const Operand& factor) { return a = a / factor; }

/// The norm of all their elements as one vector. An `ord` of infinity gives the largest magnitude.
Tensor global_norm(const Gradients& gradients, double ord = 2);

/// Scales them all by `min(1, limit / (global_norm + 1e-6))`, as PyTorch's `clip_grad_norm_` does.
[[nodiscard]] Gradients clip_by_norm(Gradients gradients, double limit, double ord = 2);
/// Brings each element to within `limit` of zero.
[[nodiscard]] Gradients clip_by_value(Gradients gradients, double limit);

}  // namespace xg
