// What the op families share: bases for built-in ops, checks of arguments, and a few helpers for rules.
#pragma once
#include <typeinfo>

#include "graph/call.hpp"
#include "kernels/cpu/reduce.hpp"
#include "xgrad/pointwise.hpp"
#include "xgrad/reductions.hpp"
#include "xgrad/shaping.hpp"

namespace xg::ops {

using detail::call;
using detail::call_all;
using detail::call_for;
using detail::identity;
using detail::make_op;
using detail::spare;
using detail::the_op;
using kernels::AxisSet;
using kernels::has_axis;
using Form = OpTraits::Form;
using Reads = OpTraits::Reads;

inline constexpr OpTraits general_traits{.pure = true};
inline constexpr OpTraits linear_traits{.form = Form::linear, .reads = Reads::nothing, .pure = true};
inline constexpr OpTraits bilinear_traits{.form = Form::bilinear, .reads = Reads::inputs, .pure = true};
inline constexpr OpTraits constant_traits{.differentiable = false, .pure = true};

/// An op whose settings are all in one comparable value, so that none can be left out of `same_as`.
template <class Settings>
class Configured : public Op {
 public:
  Configured(const OpTraits& op_traits, Settings given) : Op(op_traits), settings(std::move(given)) {}
  bool same_as(const Op& other) const override {
    return typeid(*this) == typeid(other) && settings == static_cast<const Configured&>(other).settings;
  }

  const Settings settings;
};

template <class Settings, const OpTraits& op_traits>
class OpWith : public Configured<Settings> {
 public:
  explicit OpWith(Settings given) : Configured<Settings>(op_traits, std::move(given)) {}
};

/// The op's settings if they are of this type, and otherwise null. See settings.hpp.
template <class Settings>
const Settings* settings_of(const Op& op) {
  const auto* configured = dynamic_cast<const Configured<Settings>*>(&op);
  return configured != nullptr ? &configured->settings : nullptr;
}

/// `axis` as a position among `rank` axes. `shape` is for the message.
Index axis_among(std::string_view op, Index axis, Index rank, const Shape& shape);
inline Index axis_of(std::string_view op, Index axis, const Tensor& x) {
  return axis_among(op, axis, x.rank(), x.shape());
}
/// As in PyTorch, a tensor with no axes accepts 0 and -1, which select nothing.
AxisSet axes_of(std::string_view op, const Axes& axes, const Tensor& x);

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

/// The dtype that operands compute in together. An empty Tensor among them is left out.
DType common_dtype(std::string_view op, std::span<const Operand* const> operands);
template <class... Operands>
DType common_dtype(std::string_view op, const Operands&... operands) {
  return [&](const std::conditional_t<true, Operand, Operands>&... each) {
    return common_dtype(op, std::span<const Operand* const>(std::array{&each...}));
  }(operands...);
}
inline DType floating(DType dtype) { return std::max(dtype, DType::f32); }

/// A tensor of `dtype`: the same one if it is that already. A number must fit.
Tensor as_dtype(std::string_view op, const Operand& operand, DType dtype);
inline Tensor as_dtype(const Tensor& x, DType dtype) {
  return !x.defined() || x.dtype() == dtype ? x : cast(x, dtype);
}
inline Tensor as_float(std::string_view op, const Tensor& x) {
  return as_dtype(x, floating(common_dtype(op, x)));
}
/// Integers, as int64. `what` names them for the message.
Tensor as_indices(std::string_view op, std::string_view what, const Tensor& x);

/// `reshape`, or `x` itself if it has that shape.
Tensor as_shape(const Tensor& x, const Shape& shape);
/// Undoes broadcasting from `shape`.
Tensor sum_to(const Tensor& x, const Shape& shape);

/// A gradient times a partial derivative. It is zero wherever the gradient is, whatever the partial.
Tensor chain(const Operand& gradient, const Operand& partial);

struct Stretch {
  Index start, step, count;
  /// If a bound lay beyond the items: how many times as many it would take to reach it. An export with
  /// varying axes must look there.
  Index overshoot = 0;
};
/// What Python's `start:stop:step` selects from `length` items.
Stretch resolve_slice(std::string_view op, Index length, std::optional<Index> start,
                      std::optional<Index> stop, Index step);

/// The part of `x` that has `shape` and lies at `region`.
Tensor extract(const Tensor& x, const Shape& shape, const Region& region, Index overshoot = 0);

/// An input of a batching rule that broadcasts against others: its batch axis, if it has one, is
/// followed by axes of length one up to a row of `rank` axes.
Tensor aligned_input(const BatchContext& ctx, Index i, Index rank);

/// Ops whose kernels treat leading axes alike have this as their batching rule.
std::vector<Tensor> call_on_whole_batch(const BatchContext& ctx);

}  // namespace xg::ops
