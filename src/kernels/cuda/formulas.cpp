// The formulas of formulas.hpp, over Symbols. Argument-dependent lookup prefers the functions here to
// the templates that functions.hpp declares.
#include "kernels/formulas.hpp"

#include <functional>
#include <map>

#include "kernels/cuda/symbol.hpp"

namespace xg::kernels::cuda {

using S = const Symbol&;

// clang-format off
inline Symbol multiply_add(S a, S b, S c) { return fma(a, b, c); }
inline Symbol negated_multiply_add(S a, S b, S c) { return fnma(a, b, c); }
inline Symbol at_most(S x, S limit) { return select(x > limit, limit, x); }
inline Symbol at_least(S x, S limit) { return select(x < limit, limit, x); }
inline Symbol times_sign_of(S x, S y) { return x * call("copysign", {1.0, y}); }
inline Symbol negated(S x) { return -x; }
inline Symbol magnitude(S x) { return is_differentiable(x.dtype()) ? abs(x) : select(x > 0, x, -x); }
inline Symbol floor(S x) { return call("floor", {x}); }
inline Symbol ceil(S x) { return call("ceil", {x}); }
inline Symbol nearbyint(S x) { return call("nearbyint", {x}); }
inline Symbol atan(S x) { return call("atan", {x}); }
inline Symbol power(S x, S y) { return call("pow", {x, y}); }
inline Symbol exponential(S x) { return call("exp", {x}); }
inline Symbol two_to_the(S x) { return call("exp2", {x}); }
inline Symbol ten_to_the(S x) { return call("exp10", {x}); }
inline Symbol exponential_less_one(S x) { return call("expm1", {x}); }
inline Symbol logarithm(S x) { return call("log", {x}); }
inline Symbol binary_logarithm(S x) { return call("log2", {x}); }
inline Symbol decimal_logarithm(S x) { return call("log10", {x}); }
inline Symbol logarithm_of_one_plus(S x) { return call("log1p", {x}); }
inline Symbol sine(S x) { return call("sin", {x}); }
inline Symbol cosine(S x) { return call("cos", {x}); }
inline Symbol tangent(S x) { return call("tan", {x}); }
inline Symbol hyperbolic_tangent(S x) { return call("tanh", {x}); }
inline Symbol tail_over_bell(S a) { return 0.5 * call("erfcx", {a * (std::numbers::sqrt2 / 2)}); }
inline Symbol small_erf(S x) { return call("erf", {x}); }
inline Symbol log_gamma(S x) { return call("lgamma", {x}); }
// These loop, so their ops run on the host.
inline Symbol polygamma(S /*order*/, S /*x*/) { return {}; }
inline Symbol floored_quotient(S /*a*/, S /*b*/) { return {}; }
inline Symbol floored_remainder(S /*a*/, S /*b*/) { return {}; }
// clang-format on

inline Symbol bell(S a, double scale) {
  // The second factor makes up for the rounding of the square.
  const Symbol square = a * a;
  return exponential(-scale * square) * fma(-scale, fma(a, a, -square), 1);
}

namespace {

using Formula = std::function<Symbol(std::span<const Symbol>)>;

const std::map<std::string_view, Formula>& all_formulas() {
  static const auto& table = *[] {
    auto* made = new std::map<std::string_view, Formula>;
    const auto define = [&]<class F>(std::string_view name, auto /*domain*/, F f) {
      (*made)[name] = [f](std::span<const Symbol> x) -> Symbol {
        if constexpr (std::is_invocable_v<F, Symbol>) {
          return f(x[0]);
        } else if constexpr (std::is_invocable_v<F, Symbol, Symbol>) {
          return f(x[0], x[1]);
        } else {
          return f(x[0], x[1], x[2]);
        }
      };
    };
    formulas::define_arithmetic(define);
    formulas::define_maths(define);
    formulas::define_activations(define);
    return made;
  }();
  return table;
}

}  // namespace

bool has_formula(std::string_view name, DType dtype) {
  const Symbol x = lowest(dtype);
  return (name != "pow" || is_differentiable(dtype)) && formula(name, std::array{x, x, x}).defined();
}

Symbol formula(std::string_view name, std::span<const Symbol> operands) {
  return all_formulas().at(name)(operands);
}

}  // namespace xg::kernels::cuda
