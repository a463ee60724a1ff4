#include "io/onnx/import/rule.hpp"

#include <algorithm>
#include <unordered_map>

#include "io/onnx/import/plan.hpp"
#include "ops/require.hpp"

namespace xg::io::onnx {

DType widened(DType dtype) {
  if (computes(dtype)) return dtype;
  return dtype >= DType::f16 ? DType::f32 : size_of(dtype) < 4 ? DType::i32 : DType::i64;
}

Value::Value(const Tensor& elements, DType element_type)
    : tensor(ops::as_dtype(ops::as_dtype(elements, element_type), widened(element_type))),
      type(element_type) {
  if (element_type == DType::u64)
    tensor = ops::require("onnx", tensor, tensor >= 0, "a uint64 must fit in an int64");
  if (element_type >= DType::f16 && is_differentiable(elements.dtype())) {
    // The rounded values, with the gradient of the exact ones.
    const Tensor exact = ops::as_dtype(elements, DType::f32);
    tensor = where(isfinite(tensor), tensor + (exact - stop_gradient(exact)), tensor);
  }
}

Index Call::size() const { return std::ssize(step_.inputs); }
bool Call::has(Index i) const { return i < size() && step_.inputs[i] != no_slot; }

const Value& Call::value(Index i) const {
  if (!has(i)) fail("its input ", i, " is missing");
  return frame_[step_.inputs[i]];
}

const Tensor& Call::operator[](Index i) const {
  if (value(i).sequence != nullptr) fail("its input ", i, " is a sequence, not a tensor");
  return value(i).tensor;
}

std::vector<Tensor> Call::tensors() const {
  std::vector<Tensor> all(size());
  for (Index i = 0; i < size(); ++i) all[i] = (*this)[i];
  return all;
}

Integers Call::read(Index i) const {
  const Tensor& x = (*this)[i];
  if (x.size() > 2 * max_rank)
    fail("its input ", i, " has shape ", x.shape(), ", which is too long for a list of axes");
  return x.to_vector<Index>();
}

Index Call::output_count() const { return std::ssize(step_.outputs); }
bool Call::wants(Index output) const { return output < output_count() && step_.outputs[output] != no_slot; }

const Attribute* Call::find(std::string_view name) const {
  const auto found = step_.node->attributes.find(name);
  return found == step_.node->attributes.end() ? nullptr : &found->second;
}

DType Call::dtype(std::string_view name, DType usual) const {
  const Index code = integer(name, 0);
  if (code != 0 && !dtype_with_code(code)) fail("xgrad does not support ", describe_type(code));
  return dtype_with_code(code).value_or(usual);
}

std::string_view Call::word(std::string_view name, std::initializer_list<std::string_view> supported) const {
  if (!has(name)) return *supported.begin();
  const std::string& given = attribute<std::string>(name);
  if (!std::ranges::contains(supported, given)) fail("xgrad does not support its ", name, " \"", given, '"');
  return given;
}

Integers Call::list(std::string_view name, std::optional<Index> input) const {
  if (input && has(*input)) return read(*input);
  return has(name) ? attribute<Integers>(name) : Integers();
}

Index Call::position(Index axis, Index rank) const {
  if (axis < -rank || axis >= rank) fail("axis ", axis, " is out of range for ", rank, " axes");
  return axis < 0 ? axis + rank : axis;
}

Values Call::run(std::string_view name, Values inputs) const {
  const Plan& body = step_.bodies.at(attribute<std::shared_ptr<Graph>>(name).get());
  if (body.inputs.size() != inputs.size())
    fail("its ", name, " takes ", body.inputs.size(), " inputs, but must take ", inputs.size());
  return body.run(frame_, opset, std::move(inputs));
}

Values Rule::Function::operator()(const Call& in) const {
  if (general != nullptr) return general(in);
  Values results;
  results.emplace_back(unary != nullptr ? unary(in[0]) : single(in));
  return results;
}

std::size_t Rule::required_inputs() const { return std::min(inputs.find_first_of("|*"), inputs.size()); }

std::optional<Rule::Use> Rule::use_of(std::size_t input) const {
  for (const char use : inputs) {
    if (use == '*') return operand;
    if (use != '|' && input-- == 0) return Use(use);
  }
  return std::nullopt;
}

bool Rule::knows(std::string_view attribute) const {
  // The first opsets had a hint about memory on many ops.
  return attribute == "consumed_inputs" ||
         (' ' + std::string(attributes) + ' ').contains(' ' + std::string(attribute) + ' ');
}

const Rule* find_rule(std::string_view op) {
  static const auto& by_name = *[] {  // Never destroyed: static destructors may load a model.
    auto* all = new std::unordered_map<std::string_view, const Rule*>;
    for (const Rules family :
         {control_rules(), indexing_rules(), layer_rules(), pointwise_rules(), recurrent_rules(),
          reduction_rules(), resampling_rules(), shape_rules(), window_rules()}) {
      for (const Rule& rule : family) (*all)[rule.op] = &rule;
    }
    return all;
  }();
  const auto found = by_name.find(op);
  return found == by_name.end() ? nullptr : found->second;
}

Tensor along(Index axis, Index rank, const Tensor& x) {
  if (axis >= rank) Call::fail("it needs more than ", axis, " axes, and has ", rank);
  return ops::as_shape(x, Shape{x.size()}.joined(Shape::filled(rank - axis - 1, 1)));
}

Shape axes_from(Index first, const Tensor& x) {
  Shape axes;
  for (Index axis = first; axis < x.rank(); ++axis) axes.push_back(axis);
  return axes;
}

std::vector<Tensor> parts_of(const Tensor& x, Index axis, const Integers& sizes) {
  std::vector<Tensor> parts;
  Index start = 0;
  for (const Index size : sizes) {
    if (size < 0 || size > x.size(axis) - start) break;
    parts.push_back(slice(x, axis, start, start + size));
    start += size;
  }
  if (parts.size() != sizes.size() || start != x.size(axis))
    Call::fail("its parts do not add up to axis ", axis, " of shape ", x.shape());
  return parts;
}

Tensor as_matrix(const Tensor& x, Index axis) {
  return reshape(x, {x.shape().sub(0, axis).product(), x.shape().sub(axis, x.rank()).product()});
}

Tensor over_classes(const Call& in, const Tensor& x, Tensor (*f)(const Tensor&, Index)) {
  const Index axis = in.axis(x.rank(), in.opset < 13 ? 1 : -1);
  if (in.opset >= 13 || axis == x.rank() - 1) return f(x, axis);
  return reshape(f(as_matrix(x, axis), 1), x.shape());
}

}  // namespace xg::io::onnx
