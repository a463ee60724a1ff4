// Derivatives as functions. Each calls `f` once, gives zeros for what `f` does not depend on, and
// nests with the others in any order. Arguments and results are Tensors or trees of them (tree.hpp).
#pragma once
#include "xgrad/detail/tree.hpp"

namespace xg {
namespace detail {

/// A derivative is taken by the `inputs` of `f`, and then by the `variables` that it reads.
struct Subject {
  const TensorFunction& f;
  const Leaves& inputs;
  const Gradients& variables;
};
struct Derived {
  Leaves outputs, derivatives;
};

Derived gradient_of(const Subject& subject);
Derived vjp_of(const Subject& subject, const Leaves& cotangents);
Derived jvp_of(const Subject& subject, const Leaves& tangents);
/// For each output in turn, a block for each input and Variable.
Derived jacobian_of(const Subject& subject);

/// Derivatives by some arguments, which come back shaped like them.
template <std::size_t... Chosen>
struct ByArguments {
  template <class F, class... Args>
  static auto flatten(F& f, const Args&... args) {
    static_assert(((Chosen < sizeof...(Args)) && ...), "there is no such argument to differentiate by");
    using All = std::tuple<Held<Args>...>;
    using Some = std::tuple<std::tuple_element_t<Chosen, All>...>;
    All all(args...);
    return FlatCall(Some(std::get<Chosen>(all)...), [&f, all](Some some) {
      All arguments = all;
      std::tie(std::get<Chosen>(arguments)...) = std::move(some);
      return std::apply(f, arguments);
    });
  }
  static auto shape(const auto& call, std::span<const Tensor> leaves) {
    if constexpr (sizeof...(Chosen) == 1) {
      return std::get<0>(call.like_arguments(leaves));
    } else {
      return call.like_arguments(leaves);
    }
  }
  Gradients variables;
};
template <>
struct ByArguments<> : ByArguments<0> {};

/// Derivatives by Variables, which come back as Gradients.
struct ByVariables {
  template <class F, class... Args>
  static auto flatten(F& f, const Args&... args) {
    return FlatCall(std::tuple(), [&](std::tuple<> /*none*/) { return f(args...); });
  }
  Gradients shape(const auto& /*call*/, std::span<const Tensor> leaves) const {
    return with_leaves(variables, leaves);
  }
  Gradients variables;
};

template <class F, class By>
auto value_and_grad(F f, By by) {
  return [f = std::move(f), by = std::move(by)](const auto&... args) {
    auto call = By::flatten(f, args...);
    const Derived derived = gradient_of({call.function(), call.inputs(), by.variables});
    return std::pair(call.like_result(derived.outputs), by.shape(call, derived.derivatives));
  };
}

template <class F, class By>
auto jacobian(F f, By by) {
  return [f = std::move(f), by = std::move(by)](const auto&... args) {
    auto call = By::flatten(f, args...);
    const Derived derived = jacobian_of({call.function(), call.inputs(), by.variables});
    if constexpr (std::is_same_v<typename decltype(call)::Result, Tensor>) {
      return by.shape(call, derived.derivatives);
    } else {
      std::vector<decltype(by.shape(call, {}))> by_output;
      const std::size_t blocks = call.inputs().size() + by.variables.size();
      for (std::size_t i = 0; i < derived.outputs.size(); ++i) {
        by_output.push_back(by.shape(call, std::span(derived.derivatives).subspan(i * blocks, blocks)));
      }
      return by_output;
    }
  };
}

template <class F>
auto second_of(F f) {
  return [f = std::move(f)](const auto&... args) { return f(args...).second; };
}

/// `f` at `x`, which is its one argument or a tuple of all of them.
template <class F, class X>
auto flat_at(F& f, const X& x) {
  return FlatCall(Held<X>(x), [&f](Held<X> at) {
    if constexpr (TupleLike<X>) {
      return std::apply(f, at);
    } else {
      return f(at);
    }
  });
}

template <class X>
concept Point = !std::is_convertible_v<const X&, std::span<const Variable>>;

}  // namespace detail

/// A function that gives `f`'s result and the gradient of its first Tensor, which has one element.
/// It is by the first argument, or as in `value_and_grad<0, 2>(f)` by several, which gives a tuple.
/// Activations are freed as the sweep passes them.
template <std::size_t... Arguments, class F>
auto value_and_grad(F f) {
  return detail::value_and_grad(std::move(f), detail::ByArguments<Arguments...>{});
}
/// By Variables that `f` reads, as Gradients.
template <class F>
auto value_and_grad(F f, const std::vector<Variable>& variables) {
  return detail::value_and_grad(std::move(f), detail::ByVariables{Gradients::keyed_by(variables)});
}

/// The gradient alone.
template <std::size_t... Arguments, class F>
auto grad(F f) {
  return detail::second_of(value_and_grad<Arguments...>(std::move(f)));
}
template <class F>
auto grad(F f, const std::vector<Variable>& variables) {
  return detail::second_of(value_and_grad(std::move(f), variables));
}

/// A function that gives the Jacobian: the result's axes and then the argument's. Several results
/// give a vector of Jacobians. It uses the cheaper of the two modes, and `f` may branch on values.
template <std::size_t... Arguments, class F>
auto jacobian(F f) {
  return detail::jacobian(std::move(f), detail::ByArguments<Arguments...>{});
}
template <class F>
auto jacobian(F f, const std::vector<Variable>& variables) {
  return detail::jacobian(std::move(f), detail::ByVariables{Gradients::keyed_by(variables)});
}

template <std::size_t... Arguments, class F>
auto hessian(F f) {
  return jacobian<Arguments...>(grad<Arguments...>(std::move(f)));
}
template <class F>
auto hessian(F f, const std::vector<Variable>& variables) {
  return jacobian(grad(std::move(f), variables), variables);
}

/// `f(x)`, and `cotangent` times the Jacobian. A tuple `x` is spread over `f`'s parameters.
template <class F, detail::Point X, class Cotangent>
auto vjp(F&& f, const X& x, const Cotangent& cotangent) {
  auto call = detail::flat_at(f, x);
  const detail::Derived derived = detail::vjp_of({call.function(), call.inputs(), {}},
                                                 detail::leaves_of<detail::Held<Cotangent>>(cotangent));
  return std::pair(call.like_result(derived.outputs), call.like_arguments(derived.derivatives));
}
/// By Variables that `f()` reads.
template <class F, class Cotangent>
auto vjp(F&& f, const std::vector<Variable>& variables, const Cotangent& cotangent) {
  auto call = detail::flat_call(f);
  const Gradients keys = Gradients::keyed_by(variables);
  const detail::Derived derived =
      detail::vjp_of({call.function(), {}, keys}, detail::leaves_of<detail::Held<Cotangent>>(cotangent));
  return std::pair(call.like_result(derived.outputs), detail::with_leaves(keys, derived.derivatives));
}

/// `f(x)`, and the Jacobian times `tangent`.
template <class F, detail::Point X, class Tangent>
auto jvp(F&& f, const X& x, const Tangent& tangent) {
  auto call = detail::flat_at(f, x);
  const detail::Derived derived =
      detail::jvp_of({call.function(), call.inputs(), {}}, detail::leaves_of<detail::Held<Tangent>>(tangent));
  return std::pair(call.like_result(derived.outputs), call.like_result(derived.derivatives));
}
/// Along a direction for each of some Variables that `f()` reads.
template <class F>
auto jvp(F&& f, const Gradients& tangents) {
  auto call = detail::flat_call(f);
  const detail::Derived derived =
      detail::jvp_of({call.function(), {}, tangents}, detail::leaves_of(tangents));
  return std::pair(call.like_result(derived.outputs), call.like_result(derived.derivatives));
}

/// The Hessian of `f` at `x`, times `direction`, without forming the Hessian.
template <class F, detail::Point X, class Direction>
auto hvp(F&& f, const X& x, const Direction& direction) {
  const auto whole = [&f](const detail::Held<X>& at) {
    auto call = detail::flat_at(f, at);
    return call.like_arguments(detail::gradient_of({call.function(), call.inputs(), {}}).derivatives);
  };
  return std::get<0>(vjp(whole, std::tuple<detail::Held<X>>(x), direction).second);
}
/// By the Variables that `directions` names.
template <class F>
Gradients hvp(F&& f, const Gradients& directions) {
  std::vector<Variable> variables;
  for (const Gradients::Entry& entry : directions) variables.push_back(entry.variable);
  return vjp(grad(std::ref(f), variables), variables, directions).second;
}

}  // namespace xg
