#include "xgrad/creation.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/cast.hpp"
#include "ops/common.hpp"

namespace xg {

using namespace ops;

namespace {

/// `count` numbers, made in the type `T` and then converted.
template <class T, class Element>
Tensor sequence(Index count, DType dtype, const Element& element) {
  Tensor result = detail::uninitialized({count}, dtype);
  const kernels::Scratch<T> scratch(dtype == dtype_of<T> ? 0 : count);
  T* const exact = dtype == dtype_of<T> ? result.array().as<T>() : scratch.data();
  for (Index i = 0; i < count; ++i) exact[i] = element(i);
  if (dtype != dtype_of<T>) kernels::cast(Array(exact, dtype_of<T>, {count}), result.array());
  return result;
}

}  // namespace

Tensor full(const Shape& shape, const Operand& value, DType dtype) {
  detail::check_shape("full", shape, dtype);
  const Tensor elements = as_dtype("full", value, dtype);
  if (!broadcasts_to(elements.shape(), shape))
    fail("full", "the value's shape ", elements.shape(), " does not broadcast to ", shape);
  return contiguous(broadcast_to(elements, shape));
}

Tensor zeros(const Shape& shape, DType dtype) {
  detail::check_shape("zeros", shape, dtype);
  return full(shape, 0, dtype);
}

Tensor ones(const Shape& shape, DType dtype) {
  detail::check_shape("ones", shape, dtype);
  return full(shape, 1, dtype);
}

Tensor arange(const Operand& start, const Operand& stop, const Operand& step) {
  return arange(start, stop, step, std::max(common_dtype("arange", start, stop, step), DType::i64));
}

Tensor arange(const Operand& start, const Operand& stop, const Operand& step, DType dtype) {
  if (start.tensor() != nullptr || stop.tensor() != nullptr || step.tensor() != nullptr) {
    fail("arange", "it takes numbers, not tensors; use item()");
  }
  const double steps = std::ceil((stop.real() - start.real()) / step.real());
  if (step.real() == 0 || !(steps < 0x1p60)) {
    fail("arange", "there is no end to the numbers from ", start.real(), " to ", stop.real(), " in steps of ",
         step.real());
  }
  if (common_dtype("arange", start, stop, step) == DType::f32) {
    return sequence<double>(static_cast<Index>(std::max(steps, 0.0)), dtype,
                            [&](Index i) { return start.real() + (static_cast<double>(i) * step.real()); });
  }
  // Counted in integers, since a double cannot tell large ones apart.
  const __int128 span = static_cast<__int128>(stop.integer()) - start.integer() + step.integer() -
                        (step.integer() > 0 ? 1 : -1);
  const auto count = static_cast<Index>(std::max<__int128>(span / step.integer(), 0));
  const auto element = [&](Index i) { return start.integer() + (i * step.integer()); };
  if (count > 0 && dtype != DType::i64) {
    for (const Index end : {element(0), element(count - 1)}) as_dtype("arange", end, dtype);
  }
  return sequence<Index>(count, dtype, element);
}

Tensor linspace(double start, double stop, Index count, DType dtype) {
  detail::check_shape("linspace", {count}, DType::f64);
  const double step = count > 1 ? (stop - start) / static_cast<double>(count - 1) : 0;
  // The second half counts back from the end, so that both ends are exact.
  return sequence<double>(count, dtype, [&](Index i) {
    return 2 * i < count ? start + (static_cast<double>(i) * step)
                         : stop - (static_cast<double>(count - 1 - i) * step);
  });
}

Tensor eye(Index rows, Index columns, Index offset, DType dtype) {
  detail::check_shape("eye", {rows, columns}, dtype);
  return as_dtype(arange(columns) == expand_dims(arange(rows) + std::clamp(offset, -rows, columns), 1),
                  dtype);
}

}  // namespace xg
