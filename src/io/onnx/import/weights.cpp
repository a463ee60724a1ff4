#include "io/onnx/import/weights.hpp"

#include <algorithm>
#include <ranges>

#include "io/onnx/import/rule.hpp"

namespace xg::io::onnx {
namespace {

enum class Role : std::uint8_t { parameter, buffer, constant };

/// Exporters number the tensors that they make themselves, as in "val_65".
bool is_numbered(const std::string& name) {
  const std::size_t last = name.find_last_not_of("0123456789");
  return last == std::string::npos || (name[last] == '_' && last + 1 < name.size());
}

bool is_uniform(const Tensor& value) {
  const Tensor elements = flatten(ops::as_dtype(value, widened(value.dtype())));
  return all(elements == slice(elements, 0, 0, 1)).item<bool>();
}

/// The values whose elements reach an output as operands, and not only as sizes or settings.
std::set<std::string> computed_with(const Graph& graph) {
  std::set<std::string> names;
  for (const OnnxPort& output : graph.outputs) names.insert(output.name);
  for (const Node& node : graph.nodes | std::views::reverse) {
    if (std::ranges::none_of(node.outputs, [&](const std::string& name) { return names.contains(name); }))
      continue;
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute)) {
        for_each_node(**body,
                      [&](const Node& inner) { names.insert(inner.inputs.begin(), inner.inputs.end()); });
        for (const OnnxPort& output : (*body)->outputs) names.insert(output.name);
      }
    }
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<Rule::Use> use = find_rule(node.op)->use_of(i);
      if (use != Rule::host && use != Rule::shape) names.insert(node.inputs[i]);
    }
  }
  return names;
}

/// What their names and uses say of the values that are not trained.
std::map<std::string, Role> roles_by_use(const Graph& graph) {
  std::map<std::string, Role> roles;
  std::set<std::string> numbers;
  const std::set<std::string> operands = computed_with(graph);
  for (const auto& [name, value] : graph.initializers) {
    if (!operands.contains(name)) roles[name] = Role::constant;
    if (is_numbered(name) && is_uniform(value)) numbers.insert(name);
    // A batch norm may have been spelled out as arithmetic.
    if (name.ends_with("running_mean") || name.ends_with("running_var")) roles[name] = Role::buffer;
  }
  const std::set<std::string_view> arithmetic{"Add", "Div", "Max", "Min", "Mul", "Pow", "Sub", "Where"};
  std::map<std::string, std::string> originals;  // PyTorch stores equal tensors once, and copies them.
  for_each_node(graph, [&](const Node& node) {
    const auto original = [&](const std::string& name) {
      return originals.contains(name) ? originals[name] : name;
    };
    if (node.op == "Identity" && node.outputs.size() == 1)
      originals[node.outputs[0]] = original(node.inputs[0]);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<Rule::Use> use = find_rule(node.op)->use_of(i);
      const bool is_number = (arithmetic.contains(node.op) || node.op.ends_with("Normalization")) &&
                             use == Rule::operand && numbers.contains(original(node.inputs[i]));
      if (use == Rule::host || use == Rule::setting || is_number)
        roles[original(node.inputs[i])] = Role::constant;
      if (use == Rule::statistic) roles.try_emplace(original(node.inputs[i]), Role::buffer);
    }
  });
  return roles;
}

/// Exporters store a function's numbers and its attention masks beside its weights.
bool looks_constant(const Tensor& value) {
  return value.rank() == 0 || value.size() == 0 ||
         min(ops::as_dtype(value, widened(value.dtype()))).item<double>() <= -65504;
}

}  // namespace

Weights take_weights(Graph& graph, const LoadOnnxOptions& options) {
  std::map<std::string, Role> roles = roles_by_use(graph);
  std::set<std::string> floats;
  for (const auto& [name, value] : graph.initializers) {
    if (is_differentiable(widened(value.dtype()))) floats.insert(name);
  }
  for (const auto& [names, role] :
       {std::pair{&options.constants, Role::constant}, {&options.parameters, Role::parameter}}) {
    for (const std::string& name : *names) {
      if (!floats.contains(name))
        Call::fail("the options name \"", name, "\", but no stored tensor of floats has that name");
      roles[name] = role;
    }
  }

  std::vector<std::pair<std::size_t, Role>> chosen;
  DType dtype = DType::f32;
  for (std::size_t i = 0; i < graph.initializers.size(); ++i) {
    const auto& [name, value] = graph.initializers[i];
    if (name.empty() || floats.erase(name) == 0) continue;
    const Role role = roles.contains(name)    ? roles[name]
                      : looks_constant(value) ? Role::constant
                                              : Role::parameter;
    if (role == Role::constant) continue;
    chosen.emplace_back(i, role);
    dtype = std::max(dtype, widened(value.dtype()));
  }

  Weights weights{nn::Scope(dtype)};
  for (const auto& [position, role] : chosen) {
    auto& [name, value] = graph.initializers[position];
    const Tensor initial = ops::as_dtype(value, dtype);
    weights.list.push_back({position, value.dtype(),
                            role == Role::buffer ? weights.scope.buffer(name, initial)
                                                 : weights.scope.parameter(name, initial)});
    weights.names.push_back(name);
    value = {};
  }
  return weights;
}

}  // namespace xg::io::onnx
