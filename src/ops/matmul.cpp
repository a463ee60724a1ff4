#include "xgrad/matmul.hpp"

#include "kernels/cpu/integer_matmul.hpp"
#include "kernels/cpu/matrix/matmul.hpp"
#include "ops/cuts.hpp"
#include "ops/matmul.hpp"

namespace xg {
namespace ops {
namespace {

Array transposed_if(bool transposed, const Array& matrix) {
  Array result = matrix;
  if (!transposed) return result;
  const Index last = matrix.rank() - 1;
  std::swap(result.shape[last - 1], result.shape[last]);
  std::swap(result.strides[last - 1], result.strides[last]);
  return {result.data, result.dtype, result.shape, result.strides};
}

OpHandle matmul_op(bool transpose_a, bool transpose_b) {
  static const std::array ops{MatMul(false, false), MatMul(false, true), MatMul(true, false),
                              MatMul(true, true)};
  return detail::static_handle(ops[(transpose_a ? 2 : 0) + (transpose_b ? 1 : 0)]);
}

/// `a @ b`, or `a @ transpose(b)`, for a `b` that is one matrix. All of a's rows then form one
/// matrix too, so that b's gradient is one product rather than a sum of many.
Tensor times_matrix(const Tensor& a, const Tensor& b, bool transpose_b, const Tensor& bias) {
  if (a.rank() != 2) {
    const Shape leading = a.shape().sub(0, a.rank() - 1);
    const Tensor rows = times_matrix(reshape(a, {leading.product(), a.shape().back()}), b, transpose_b, bias);
    return reshape(rows, leading.joined({rows.shape()[1]}));
  }
  const OpHandle op = matmul_op(false, transpose_b);
  return bias.defined() ? call(op, a, b, bias) : call(op, a, b);
}

}  // namespace

Array MatMul::left(const Array& a) const { return transposed_if(transpose_a_, a); }
Array MatMul::right(const Array& b) const { return transposed_if(transpose_b_, b); }

void MatMul::infer(InferContext& ctx) const {
  const Shape& a = ctx.input(0).shape;
  const Shape& b = ctx.input(1).shape;
  Shape shape =
      a.size() + b.size() == 4 ? Shape{} : broadcast_shapes(name(), leading_axes(a), leading_axes(b));
  shape.push_back(a[a.size() - (transpose_a_ ? 1 : 2)]);
  shape.push_back(b[b.size() - (transpose_b_ ? 2 : 1)]);
  ctx.add_output(shape, ctx.input(0).dtype);
}

void MatMul::compute(ComputeContext& ctx) const {
  const Array a = left(ctx.input_array(0));
  const Array b = right(ctx.input_array(1));
  if (is_differentiable(a.dtype)) {
    kernels::matmul(a, b, ctx.input_count() > 2 ? &ctx.input_array(2) : nullptr, ctx.output_array(0));
  } else {
    kernels::integer_matmul(a, b, ctx.output_array(0));
  }
}

void MatMul::grad(GradientContext& ctx) const {
  const Tensor& a = ctx.input(0);
  const Tensor& b = ctx.input(1);
  const Tensor& g = ctx.output_grad(0);
  if (ctx.needs_grad(0)) {
    ctx.set_input_grad(0, transpose_a_ ? call(matmul_op(transpose_b_, true), b, g)
                                       : call(matmul_op(false, !transpose_b_), g, b));
  }
  if (ctx.needs_grad(1)) {
    ctx.set_input_grad(1, transpose_b_ ? call(matmul_op(true, transpose_a_), g, a)
                                       : call(matmul_op(!transpose_a_, false), a, g));
  }
  if (ctx.input_count() > 2) ctx.set_input_grad(2, g);
}

std::vector<Tensor> MatMul::batch(const BatchContext& ctx) const {
  const Index rank = ctx.output_row_shape(0).size();
  const Tensor a = transpose_a_ ? swapaxes(aligned_input(ctx, 0, rank), -1, -2) : aligned_input(ctx, 0, rank);
  const Tensor b = transpose_b_ ? swapaxes(aligned_input(ctx, 1, rank), -1, -2) : aligned_input(ctx, 1, rank);
  if (ctx.input_count() == 2) return {matmul(a, b)};
  if (b.rank() == 2 && !ctx.is_batched(2)) return {times_matrix(a, b, false, ctx.input(2))};
  return {matmul(a, b) + aligned_input(ctx, 2, rank)};
}

std::optional<Cut> MatMul::cut(const ComputeContext& ctx) const {
  const Array& out = ctx.output_array(0);
  if (out.rank() > 2) return cut_as_broadcast(ctx, out.rank() - 2);
  // A weight's gradient: both operands lie in memory by the axis that is summed over.
  if (transpose_a_ && !transpose_b_ && ctx.input_count() == 2 && is_differentiable(out.dtype))
    return Cut{{0, 0}, {Cut::whole}};
  Cut by_rows{Shape::filled(ctx.input_count(), Cut::whole), {0}};
  by_rows.inputs[0] = transpose_a_ ? 1 : 0;
  return by_rows;
}

}  // namespace ops

using namespace ops;

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0)
    fail("matmul", "shapes ", a.shape(), " and ", b.shape(), " include a scalar; use * instead");
  const Index inner = b.shape()[std::max<Index>(b.rank() - 2, 0)];
  if (a.shape().back() != inner) {
    fail("matmul", "shapes ", a.shape(), " and ", b.shape(), " do not fit: the left has ", a.shape().back(),
         " columns and the right has ", inner, " rows; one may need a transpose");
  }
  const DType dtype = common_dtype("matmul", a, b);
  if (dtype == DType::boolean) fail("matmul", "it does not take bool; cast to a number type first");
  const Tensor left = as_dtype(a, dtype);
  const Tensor right = as_dtype(b, dtype);
  if (b.rank() == 1)
    return reshape(times_matrix(left, expand_dims(right, 1), false, {}), a.shape().sub(0, a.rank() - 1));
  if (b.rank() == 2) return times_matrix(left, right, false, {});
  if (a.rank() == 1)
    return reshape(matmul(expand_dims(left, 0), right), leading_axes(b.shape()).joined({b.shape().back()}));
  return call(matmul_op(false, false), left, right);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (weight.rank() != 2 || x.rank() == 0 || x.shape().back() != weight.shape()[1]) {
    fail("linear", "input ", x.shape(), " and weight ", weight.shape(),
         " do not fit; they must be (..., in) and (out, in)");
  }
  if (bias.defined() && (bias.rank() != 1 || bias.size() != weight.shape()[0])) {
    fail("linear", "bias ", bias.shape(), " does not fit weight ", weight.shape(), "; it must be (",
         weight.shape()[0], ')');
  }
  const DType dtype = floating(common_dtype("linear", x, weight, bias));
  return times_matrix(as_dtype(x, dtype), as_dtype(weight, dtype), true, as_dtype(bias, dtype));
}

}  // namespace xg
