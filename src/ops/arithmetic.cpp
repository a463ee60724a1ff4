#include "ops/arithmetic.hpp"

#include <limits>

#include "ops/require.hpp"

namespace xg {

using namespace ops;

namespace {

Tensor quotient_rule(const Partial& at) {
  const Tensor scaled = chain_divide(at.g, at.x(1));
  return at.wrt == 0 ? scaled : -chain(scaled, at.y());
}

Tensor product_rule(const Partial& at) { return chain(at.g, at.other()); }

/// For a function that is constant between its jumps.
Tensor flat_rule(const Partial& /*at*/) { return {}; }

Tensor to_whole(const Pointwise& op, const Tensor& x) {
  return is_differentiable(common_dtype(op.name(), x)) ? op(x) : identity(x);
}

Tensor divide_whole(const Pointwise& op, const Operand& a, const Operand& b) {
  if (is_differentiable(common_dtype(op.name(), a, b))) return op(a, b);
  constexpr std::string_view demand = "integer divisors must not be zero";
  if (b.tensor() != nullptr) return op(a, require(op.name(), *b.tensor(), b != 0, demand));
  if (b.integer() == 0) fail(op.name(), demand);
  return op(a, b);
}

std::array<Tensor, 2> truths(std::string_view op, const Tensor& a, const Tensor& b) {
  broadcast_shapes(op, a.shape(), b.shape());
  return {as_dtype(a, DType::boolean), as_dtype(b, DType::boolean)};
}

Tensor abs_backward(const Tensor& g, const Tensor& x) {
  static const Pointwise op("abs_backward", Cost::light, Reads::inputs, [](const Partial& at) {
    return at.wrt == 0 ? abs_backward(at.g, at.x(1)) : Tensor();
  });
  return op(g, x);
}

/// `g` where `a` is the larger, and half of it where they are equal.
Tensor maximum_backward(const Tensor& g, const Tensor& a, const Tensor& b) {
  static const Pointwise op("maximum_backward", Cost::light, Reads::inputs, [](const Partial& at) {
    return at.wrt == 0 ? maximum_backward(at.g, at.x(1), at.x(2)) : Tensor();
  });
  return op(g, a, b);
}

}  // namespace

Tensor ops::chain(const Operand& gradient, const Operand& partial) {
  static const Pointwise op("chain", Cost::light, Reads::inputs, product_rule);
  return op(gradient, partial);
}

Tensor ops::chain_divide(const Operand& gradient, const Operand& divisor) {
  static const Pointwise op("chain_divide", Cost::medium, Reads::everything, quotient_rule);
  return op(gradient, divisor);
}

Tensor operator+(const Operand& a, const Operand& b) {
  static const Pointwise op("add", Cost::light, Reads::nothing, [](const Partial& at) { return at.g; });
  return op(a, b);
}

Tensor operator-(const Operand& a, const Operand& b) {
  static const Pointwise op("subtract", Cost::light, Reads::nothing,
                            [](const Partial& at) { return at.wrt == 0 ? at.g : -at.g; });
  return op(a, b);
}

Tensor operator*(const Operand& a, const Operand& b) {
  static const Pointwise op("multiply", Cost::light, Reads::inputs, product_rule);
  return op(a, b);
}

Tensor operator/(const Operand& a, const Operand& b) {
  static const Pointwise op("divide", Cost::medium, Reads::everything, quotient_rule);
  return op(a, b);
}

Tensor operator-(const Tensor& x) {
  static const Pointwise op("negative", Cost::light, Reads::nothing, [](const Partial& at) { return -at.g; });
  return op(x);
}

Tensor operator==(const Operand& a, const Operand& b) {
  static const Pointwise op("equal");
  return op(a, b);
}

Tensor operator!=(const Operand& a, const Operand& b) {
  static const Pointwise op("not_equal");
  return op(a, b);
}

Tensor operator<(const Operand& a, const Operand& b) {
  static const Pointwise op("less");
  return op(a, b);
}

Tensor operator<=(const Operand& a, const Operand& b) {
  static const Pointwise op("less_equal");
  return op(a, b);
}

Tensor operator>(const Operand& a, const Operand& b) { return b < a; }
Tensor operator>=(const Operand& a, const Operand& b) { return b <= a; }

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  static const Pointwise op("where", Cost::light, Reads::nothing, [](const Partial& at) {
    return at.wrt == 1 ? where(at.x(0), at.g, 0) : where(at.x(0), 0, at.g);
  });
  if (condition.dtype() != DType::boolean)
    fail("where", "the condition is ", condition.dtype(), ", not bool; compare it with something");
  return op(condition, if_true, if_false);
}

Tensor maximum(const Operand& a, const Operand& b) {
  static const Pointwise op("maximum", Cost::light, Reads::inputs, [](const Partial& at) {
    return maximum_backward(at.g, at.x(at.wrt), at.other());
  });
  return op(a, b);
}

Tensor minimum(const Operand& a, const Operand& b) {
  static const Pointwise op("minimum", Cost::light, Reads::inputs, [](const Partial& at) {
    return maximum_backward(at.g, at.other(), at.x(at.wrt));
  });
  return op(a, b);
}

Tensor square(const Tensor& x) {
  static const Pointwise op("square", Cost::light, Reads::inputs,
                            [](const Partial& at) { return chain(at.g, at.x() + at.x()); });
  return op(x);
}

Tensor clip(const Tensor& x, const Operand& low, const Operand& high) {
  static const Pointwise op("clip", Cost::light, Reads::inputs, [](const Partial& at) {
    const Tensor above = maximum(at.x(0), at.x(1)) > at.x(2);
    const Tensor below = at.x(0) < at.x(1);
    if (at.wrt == 0) return where(below + above, 0, at.g);
    return where(at.wrt == 1 ? below > above : above, at.g, 0);
  });
  return op(x, low, high);
}

Tensor abs(const Tensor& x) {
  static const Pointwise op("abs", Cost::light, Reads::inputs,
                            [](const Partial& at) { return abs_backward(at.g, at.x()); });
  return op(x);
}

Tensor sign(const Tensor& x) {
  static const Pointwise op("sign", Cost::light, Reads::nothing, flat_rule);
  return op(x);
}

Tensor floor(const Tensor& x) {
  static const Pointwise op("floor", Cost::light, Reads::nothing, flat_rule);
  return to_whole(op, x);
}

Tensor ceil(const Tensor& x) {
  static const Pointwise op("ceil", Cost::light, Reads::nothing, flat_rule);
  return to_whole(op, x);
}

Tensor round(const Tensor& x) {
  static const Pointwise op("round", Cost::light, Reads::nothing, flat_rule);
  return to_whole(op, x);
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  static const Pointwise op("floor_divide", Cost::heavy, Reads::nothing, flat_rule);
  return divide_whole(op, a, b);
}

Tensor remainder(const Operand& a, const Operand& b) {
  static const Pointwise op("remainder", Cost::heavy, Reads::inputs, [](const Partial& at) {
    return at.wrt == 0 ? at.g : chain(at.g, -floor_divide(at.x(0), at.x(1)));
  });
  return divide_whole(op, a, b);
}

Tensor logical_and(const Tensor& a, const Tensor& b) {
  const auto [p, q] = truths("logical_and", a, b);
  return p * q;
}

Tensor logical_or(const Tensor& a, const Tensor& b) {
  const auto [p, q] = truths("logical_or", a, b);
  return p + q;
}

Tensor logical_xor(const Tensor& a, const Tensor& b) {
  const auto [p, q] = truths("logical_xor", a, b);
  return p != q;
}

Tensor logical_not(const Tensor& x) { return x == false; }

Tensor isnan(const Tensor& x) { return x != x; }
Tensor isinf(const Tensor& x) { return abs(as_float("isinf", x)) == std::numeric_limits<double>::infinity(); }
Tensor isfinite(const Tensor& x) {
  return abs(as_float("isfinite", x)) < std::numeric_limits<double>::infinity();
}

}  // namespace xg
