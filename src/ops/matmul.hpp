#pragma once
#include "ops/common.hpp"

namespace xg::ops {

/// Of a stack of matrices.
inline Shape leading_axes(const Shape& shape) { return shape.sub(0, shape.size() - 2); }

/// `a @ b`, plus a bias if there is a third input. Either matrix may be read transposed, so that the
/// derivatives are this op again and nothing else.
class MatMul : public Op {
 public:
  MatMul(bool transpose_a, bool transpose_b)
      : Op(bilinear_traits), transpose_a_(transpose_a), transpose_b_(transpose_b) {}

  /// The operands as the product reads them.
  Array left(const Array& a) const;
  Array right(const Array& b) const;

  std::string_view name() const override { return "matmul"; }
  void infer(InferContext& ctx) const override;
  void compute(ComputeContext& ctx) const override;
  void grad(GradientContext& ctx) const override;
  std::vector<Tensor> batch(const BatchContext& ctx) const override;
  std::optional<Cut> cut(const ComputeContext& ctx) const override;

 private:
  bool transpose_a_, transpose_b_;
};

}  // namespace xg::ops
