#include <limits>

#include "io/onnx/import/rule.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/linalg.hpp"

namespace xg::io::onnx {
namespace {

using ops::as_dtype;
using Reduce = Tensor (*)(const Tensor&, const Axes&, const ReduceOptions&);

Tensor reduced(const Call& in, Reduce reduce, const Tensor& x) {
  const Integers axes = in.list("axes", 1);
  const bool takes_all = axes.empty() && !in.flag("noop_with_empty_axes");
  return as_dtype(reduce(x, takes_all ? Axes() : Axes(axes), {in.flag("keepdims", true)}), in[0].dtype());
}

template <Reduce reduce>
Tensor reduced(const Call& in) {
  return reduced(in, reduce, in[0]);
}

/// For a reduction whose integers need all the digits that a float can have.
template <Reduce reduce>
Tensor reduced_as_floats(const Call& in) {
  return reduced(in, reduce, is_differentiable(in[0].dtype()) ? in[0] : cast(in[0], DType::f64));
}

/// The extreme of no elements is the one that any element would beat.
template <bool largest>
Tensor extreme(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  if (x.size() > 0) return (largest ? max : min)(x, axes, options);
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const double beaten = x.dtype() == DType::boolean ? static_cast<double>(!largest)
                        : largest                   ? -infinity
                                                    : infinity;
  return full(sum(x, axes, options).shape(), scalar(beaten), x.dtype());
}

Tensor length(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return norm(x, axes, {.keepdims = options.keepdims});
}

template <auto find>
Values found(const Call& in) {
  const Index axis = in.axis(in[0].rank(), 0);
  const ReduceOptions options{in.flag("keepdims", true)};
  if (!in.flag("select_last_index")) return {{find(in[0], axis, options), DType::i64}};
  return {{in[0].size(axis) - 1 - find(flip(in[0], axis), axis, options), DType::i64}};
}

Values top(const Call& in) {
  const auto [values, indices] = topk(in[0], in.has(1) ? in[1].item<Index>() : in.integer("k"),
                                      in.integer("axis", -1), {.largest = in.flag("largest", true)});
  return {values, {indices, DType::i64}};
}

Tensor running_sum(const Call& in) {
  const Index axis = in.position(in[1].item<Index>(), in[0].rank());
  const auto directed = [&](const Tensor& x) { return in.flag("reverse") ? flip(x, axis) : x; };
  Tensor terms = directed(in[0]);
  if (in.flag("exclusive"))
    terms = concatenate({zeros_like(slice(terms, axis, 0, 1)), slice(terms, axis, 0, -1)}, axis);
  return as_dtype(directed(cumsum(terms, axis)), in[0].dtype());
}

Tensor hardmax(const Tensor& x, Index axis) {
  return cast(argmax(x, axis, {.keepdims = true}) == along(axis, x.rank(), arange(x.size(axis))), x.dtype());
}

Tensor determinant(const Tensor& x) {
  const auto [sign, logarithm] = slogdet(x);
  return sign * exp(logarithm);
}

}  // namespace

Rules reduction_rules() {
  constexpr std::string_view over = "axes keepdims noop_with_empty_axes";
  static const Rule rules[]{
      {"ReduceSum", "x|h", over, reduced<sum>},
      {"ReduceProd", "x|h", over, reduced<prod>},
      {"ReduceMax", "x|h", over, reduced<extreme<true>>},
      {"ReduceMin", "x|h", over, reduced<extreme<false>>},
      {"ReduceMean", "x|h", over, reduced_as_floats<mean>},
      {"ReduceL2", "x|h", over, reduced_as_floats<length>},
      {"ReduceLogSumExp", "x|h", over, reduced_as_floats<logsumexp>},
      {"ReduceL1", "x|h", over, +[](const Call& in) { return reduced(in, sum, abs(in[0])); }},
      {"ReduceSumSquare", "x|h", over, +[](const Call& in) { return reduced(in, sum, square(in[0])); }},
      {"ReduceLogSum", "x|h", over,
       +[](const Call& in) { return as_dtype(log(reduced<sum>(in)), in[0].dtype()); }},
      {"ArgMax", "x", "axis keepdims select_last_index", found<argmax>},
      {"ArgMin", "x", "axis keepdims select_last_index", found<argmin>},
      {"TopK", "x|h", "axis k largest sorted", top},
      {"CumSum", "xh", "exclusive reverse", running_sum},
      {"Softmax", "x", "axis", +[](const Call& in) { return over_classes(in, in[0], softmax); }},
      {"LogSoftmax", "x", "axis", +[](const Call& in) { return over_classes(in, in[0], log_softmax); }},
      {"Hardmax", "x", "axis", +[](const Call& in) { return over_classes(in, in[0], hardmax); }},
      {"Det", "x", "", determinant},
  };
  return rules;
}

}  // namespace xg::io::onnx
