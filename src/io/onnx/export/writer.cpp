#include "io/onnx/export/writer.hpp"

#include <algorithm>
#include <ranges>

#include "io/onnx/export/recording.hpp"
#include "ops/nn/fused.hpp"

namespace xg::io::onnx {
namespace {

/// Stands for an output that has no translation. That matters only if something reads it.
constexpr std::string_view missing = "?";

Tensor list_of(const Shape& values) { return adopt(Integers(values.begin(), values.end()), {values.size()}); }

/// Names, hooks and custom gradients leave the elements as they are.
bool passes_on(const compiler::Program& program, const compiler::Instruction& call) {
  return call.is_view && program.same(call.inputs[0], call.outputs[0]);
}

Names translate(const Site& call) {
  for (const auto family : {translate_pointwise, translate_arranging, translate_reduction, translate_layer}) {
    if (Names outputs = family(call); !outputs.empty()) return outputs;
  }
  const auto* composite = dynamic_cast<const ops::Composite*>(call.op.get());
  return composite == nullptr ? Names() : call.compose(std::bind_front(&ops::Composite::composed, composite));
}

void refuse_write(const Op& op) {
  if (op.name() == "next_key")
    fail("save_onnx", "the function draws random numbers; call it with Mode::eval, or make them an input");
  fail("save_onnx", "the function writes a Variable, in ", op.name(),
       ", which a saved model could not do; call it with Mode::eval");
}

}  // namespace

Writer::Writer(const State& names) {
  for (const auto& [name, variable] : names) given_names_.try_emplace(variable.id(), name);
}

std::string Writer::weight(const Variable& variable) {
  const auto given =
      given_names_.try_emplace(variable.id(), "weights." + std::to_string(weights_.size())).first;
  weights_.try_emplace(variable.id(), Initializer{given->second, variable});
  return given->second;
}

Names Writer::write(const TensorFunction& f, const Terms& arguments) {
  std::vector<Array> layouts;
  for (const Term& argument : arguments) layouts.push_back(argument.layout);
  const auto [program, captured, variables] = record(f, layouts);

  Terms terms(program.values.size());
  for (std::size_t i = 0; i < program.inputs.size(); ++i) {
    const compiler::Id id = program.inputs[i];
    terms[id] = i < captured.size() ? Term{constant(captured[i]), program.layout(id), captured[i]}
                                    : arguments[i - captured.size()];
  }
  for (const compiler::Instruction& instruction : program.instructions) {
    if (!instruction.written.empty()) refuse_write(*instruction.op);
    Site call{*this, instruction.op, {}, {}};
    for (const compiler::Id input : instruction.inputs) call.in.push_back(terms[input]);
    for (const compiler::Id output : instruction.outputs) call.out.push_back(program.layout(output));
    Names names =
        instruction.op == nullptr ? Names{weight(variables[instruction.variable])} : translate(call);
    if (names.empty() && passes_on(program, instruction)) names = {call.in[0].name};
    const std::string part = names.empty() ? "" : "the gradient of ";  // Only that reads the later outputs.
    while (names.size() < call.out.size())
      names.push_back(add(std::string(missing), call.input_names(),
                          {{"op", part + std::string(instruction.op->name())}}));
    for (std::size_t i = 0; i < call.out.size(); ++i) terms[instruction.outputs[i]] = {names[i], call.out[i]};
    if (instruction.is_view && !call.in.empty() && call.in[0].rank() == 0)
      terms[instruction.outputs[0]].repeated = call.in[0].name;
  }
  Names results;
  for (const compiler::Id result : program.results) results.push_back(terms[result].name);
  return results;
}

Names Writer::add(std::string op, Names inputs, Attributes attributes, Index outputs) {
  const std::string stem = '/' + op + '_' + std::to_string(nodes_.size());
  Names names{stem};
  while (std::ssize(names) < outputs) names.push_back(stem + '_' + std::to_string(names.size()));
  nodes_.push_back({std::move(op), std::move(inputs), names, std::move(attributes)});
  return names;
}

std::string Writer::add(std::string op, Names inputs, Attributes attributes) {
  return add(std::move(op), std::move(inputs), std::move(attributes), 1)[0];
}

std::string Writer::constant(const Tensor& value) { return add("Constant", {}, {{"value", value}}); }

std::string Writer::integers(const Shape& values, const Shape& alternatives) {
  Attributes attributes{{"value", list_of(values)}};
  if (!alternatives.empty()) attributes["alternatives"] = list_of(alternatives);
  return add("Constant", {}, std::move(attributes));
}

std::string Writer::cast(const Term& x, DType dtype) {
  return x.dtype() == dtype ? x.name : add("Cast", {x.name}, {{"to", code_of(dtype)}});
}

std::string Writer::reshape(const Term& x, const Shape& shape) {
  if (shape.product() == 0) return add("Reshape", {x.name, integers(shape)}, {{"allowzero", Index{1}}});
  Shape copied = shape;
  for (Index axis = 0; axis < std::min(shape.size(), x.rank()); ++axis) {
    if (shape[axis] == x.shape()[axis]) copied[axis] = 0;
  }
  return add("Reshape", {x.name, integers(shape, copied)});
}

std::string Writer::expand(const Term& x, const Shape& shape) {
  Shape kept = shape;
  for (Index back = 1; back <= x.rank(); ++back) {
    if (shape[shape.size() - back] == x.shape()[x.rank() - back]) kept[shape.size() - back] = 1;
  }
  return add("Expand", {x.name, integers(shape, kept)});
}

Graph Writer::finish(std::vector<OnnxPort> inputs, std::vector<OnnxPort> outputs, const Names& results) {
  std::set<std::string> needed;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    nodes_.push_back({"Identity", {results[i]}, {outputs[i].name}});
    needed.insert(outputs[i].name);
  }
  Graph graph{std::move(inputs), std::move(outputs), {}, {}};
  std::set<std::string> untranslated;
  for (Node& node : nodes_ | std::views::reverse) {
    if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return needed.contains(name); }))
      continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    if (node.op == missing) untranslated.insert(std::get<std::string>(node.attributes.at("op")));
    graph.nodes.push_back(std::move(node));
  }
  if (!untranslated.empty())
    fail("save_onnx", "there is no translation into ONNX for ", joined(untranslated, ", "),
         "; compose that of other ops");
  std::ranges::reverse(graph.nodes);
  for (const auto& [id, stored] : weights_) {
    if (needed.contains(stored.name)) graph.initializers.push_back(stored);
  }
  return graph;
}

Names Site::input_names() const {
  Names names;
  for (const Term& input : in) names.push_back(input.name);
  return names;
}

Names Site::on_int32(std::size_t first_operand) const {
  return compose([&](std::vector<Tensor> x) {
    for (std::size_t i = first_operand; i < x.size(); ++i) x[i] = xg::cast(x[i], DType::i32);
    return std::vector{ops::as_dtype(detail::call_all(op, x)[0], out[0].dtype)};
  });
}

}  // namespace xg::io::onnx
