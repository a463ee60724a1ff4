#pragma once
#include "xgrad/tensor.hpp"

namespace xg {

/// NumPy's matmul: leading axes broadcast, and a vector is a row on the left or a column on the right.
Tensor matmul(const Tensor& a, const Tensor& b);

/// `x @ transpose(weight) + bias`, for `x` (..., in), `weight` (out, in) and `bias` (out).
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// Every element of `a` times every element of `b`, as a matrix.
Tensor outer(const Tensor& a, const Tensor& b);

/// Sums products over the last `count` axes of `a` and the first of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, Index count = 2);
/// Over these axes, paired in order.
Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& a_axes, const Shape& b_axes);

/// NumPy's einsum: `einsum("bij,bjk->bik", {a, b})`. It chooses the order in which to contract.
Tensor einsum(std::string_view equation, std::span<const Tensor> operands);
inline Tensor einsum(std::string_view equation, std::initializer_list<Tensor> operands) {
  return einsum(equation, std::span(operands.begin(), operands.size()));
}

}  // namespace xg
