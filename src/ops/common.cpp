#include "ops/common.hpp"

#include <algorithm>

#include "kernels/cpu/cast.hpp"

namespace xg::ops {

Index axis_among(std::string_view op, Index axis, Index rank, const Shape& shape) {
  if (axis < -rank || axis >= rank) {
    if (rank == 0) fail(op, "axis ", axis, " is out of range: shape ", shape, " has no axes");
    fail(op, "axis ", axis, " is out of range for shape ", shape, "; give ", -rank, " to ", rank - 1);
  }
  return axis < 0 ? axis + rank : axis;
}

AxisSet axes_of(std::string_view op, const Axes& axes, const Tensor& x) {
  const auto all = static_cast<AxisSet>((std::uint64_t{1} << x.rank()) - 1);
  if (!axes.list()) return all;
  AxisSet set = 0;
  for (const Index given : *axes.list()) {
    const Index axis = axis_among(op, given, std::max<Index>(x.rank(), 1), x.shape());
    if (has_axis(set, axis))
      fail(op, "axes ", *axes.list(), " name axis ", axis, " of shape ", x.shape(), " twice");
    set |= AxisSet{1} << axis;
  }
  return set & all;
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  Index* extent = result.end() - shorter.size();
  for (const Index other : shorter) {
    if (*extent == 1) *extent = other;
    if (other != 1 && other != *extent) {
      fail(op, "shapes ", a, " and ", b,
           " do not broadcast; counting from the last axis, sizes must be equal or 1");
    }
    ++extent;
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() && std::equal(from.begin(), from.end(), to.end() - from.size(),
                                                [](Index a, Index b) { return a == 1 || a == b; });
}

DType common_dtype(std::string_view op, std::span<const Operand* const> operands) {
  DType tensors = DType::boolean;
  DType numbers = DType::boolean;
  for (const Operand* operand : operands) {
    if (operand->tensor() == nullptr) {
      numbers = std::max(numbers, operand->category());
    } else if (operand->tensor()->defined()) {
      tensors = std::max(tensors, operand->tensor()->dtype());
    }
  }
  if (!computes(tensors))
    fail(op, tensors, " is for storage only; cast it to float32, int64 or another type that computes");
  const bool raises = numbers == DType::f32 ? tensors < DType::f32 : tensors == DType::boolean;
  return raises ? numbers : tensors;
}

Tensor as_dtype(std::string_view op, const Operand& operand, DType dtype) {
  if (operand.tensor() != nullptr) return as_dtype(*operand.tensor(), dtype);
  if (is_differentiable(dtype)) return detail::new_number(dtype, operand.real());
  Tensor number = detail::uninitialized({}, dtype);
  const detail::Node& node = detail::node_of(number);
  double real = operand.real();
  Index integer = operand.integer();
  const bool is_real = operand.category() == DType::f32;
  kernels::cast(is_real ? Array(&real, DType::f64, {}) : Array(&integer, DType::i64, {}), node);
  const bool holds_integers = dtype != DType::boolean && dtype != DType::f16 && dtype != DType::bf16;
  if (holds_integers && !(std::abs(number.item<double>() - real) < 1))
    fail(op, "the number ", real, " does not fit in ", dtype);
  return number;
}

Tensor as_indices(std::string_view op, std::string_view what, const Tensor& x) {
  const DType dtype = x.dtype();
  if (dtype == DType::boolean || is_differentiable(dtype) || dtype >= DType::f16) {
    fail(op, what, " must be integers, not ", dtype, "; cast them to int64");
  }
  return as_dtype(x, DType::i64);
}

Tensor as_shape(const Tensor& x, const Shape& shape) { return x.shape() == shape ? x : reshape(x, shape); }

Tensor sum_to(const Tensor& x, const Shape& shape) {
  const Index added = x.rank() - shape.size();
  Shape axes;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    if (axis < added ? x.shape()[axis] != 1 : x.shape()[axis] != shape[axis - added]) axes.push_back(axis);
  }
  return as_shape(axes.empty() ? x : sum(x, axes, {.keepdims = added == 0}), shape);
}

}  // namespace xg::ops
