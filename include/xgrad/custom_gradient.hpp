// Functions whose backward pass differs from the recorded one.
#pragma once
#include "xgrad/detail/tree.hpp"

namespace xg {
namespace detail {

using GradientRule =
    std::function<Leaves(const Leaves& cotangents, const Leaves& outputs, const Leaves& inputs)>;

Leaves checkpoint(const TensorFunction& f, const Leaves& inputs);
/// `f`'s outputs, computed from the inputs as constants, to which `attach_rule` then gives a gradient.
Leaves call_on_constants(const TensorFunction& f, const Leaves& inputs);
Leaves attach_rule(const Leaves& outputs, const Leaves& inputs, GradientRule rule);

}  // namespace detail

/// `f`, keeping none of its activations: the backward pass computes them again, from the same reads
/// of Variables and the same random draws. `f` itself is not called again, and nor are its writes.
template <class F>
auto checkpoint(F f) {
  return [f = std::move(f)](const auto&... args) {
    auto call = detail::flat_call(f, args...);
    return call.like_result(detail::checkpoint(call.function(), call.inputs()));
  };
}

/// `f`, with `rule(output_gradient, output, args...)` as the gradient of its arguments. The rule gives
/// one Tensor for each Tensor in them. What `f` reads in other ways keeps its usual gradient.
template <class F, class Rule>
auto custom_gradient(F f, Rule rule) {
  return [f = std::move(f), rule = std::move(rule)](const auto&... args) {
    auto call = detail::flat_call(f, args...);
    const detail::Leaves outputs = detail::call_on_constants(call.function(), call.inputs());
    // Only the structures are kept, so that the rule holds no Tensor alive.
    const auto flat_rule = [rule, result = call.result_structure(),
                            arguments = call.like_arguments(detail::Leaves(call.inputs().size()))](
                               const detail::Leaves& cotangents, const detail::Leaves& ys,
                               const detail::Leaves& xs) {
      const auto first =
          std::make_tuple(detail::with_leaves(result, cotangents), detail::with_leaves(result, ys));
      return detail::leaves_of(std::apply(rule, std::tuple_cat(first, detail::with_leaves(arguments, xs))));
    };
    return call.like_result(detail::attach_rule(outputs, call.inputs(), flat_rule));
  };
}

}  // namespace xg
