#include <algorithm>

#include "io/onnx/import/patterns.hpp"
#include "io/onnx/import/weights.hpp"

namespace xg {

using namespace io::onnx;

namespace {

constexpr Index newest_opset = 25;

/// Refuses a model with everything that it lacks, so that nobody finds them out one at a time.
void check_support(Model& model) {
  if (model.opset > newest_opset)
    model.unsupported.insert("opset " + std::to_string(model.opset) + " (the newest is " +
                             std::to_string(newest_opset) + ')');
  for_each_node(model.graph, [&](const Node& node) {
    const Rule* rule = find_rule(node.op);
    if (rule == nullptr) model.unsupported.insert(node.op);
    for (const auto& [name, value] : node.attributes) {
      if (rule != nullptr && !rule->knows(name)) model.unsupported.insert(node.op + "'s attribute " + name);
      const Index* code = name == "to" ? std::get_if<Index>(&value) : nullptr;
      if (code != nullptr && !dtype_with_code(*code)) model.unsupported.insert(describe_type(*code));
    }
  });
  if (!model.unsupported.empty()) Call::fail("xgrad does not support ", joined(model.unsupported, ", "));
  if (model.opset < 1) Call::fail("it names no version of the standard ops");
}

void check_inputs(const Node& node) {
  const Rule& rule = *find_rule(node.op);
  for (std::size_t i = 0; i < std::max(rule.required_inputs(), node.inputs.size()); ++i) {
    const bool is_given = i < node.inputs.size() && !node.inputs[i].empty();
    if (is_given && !rule.use_of(i))
      Call::fail(node.op, " \"", node.label, "\": xgrad does not support its input ", i);
    if (!is_given && i < rule.required_inputs())
      Call::fail(node.op, " \"", node.label, "\" lacks its input ", i);
  }
}

Value argument_for(const OnnxPort& port, const Tensor& x) {
  bool fits = x.dtype() == port.dtype || (x.dtype() == DType::f32 && widened(port.dtype) == DType::f32);
  if (port.shape) {
    fits &= std::ranges::equal(*port.shape, x.shape(), [](const OnnxPort::Axis& axis, Index size) {
      return axis.size.value_or(size) == size;
    });
  }
  if (!fits) Call::fail("the model takes ", port, ", but got ", x.dtype(), ' ', x.shape());
  Value argument(x, x.dtype());
  argument.type = port.dtype;
  return argument;
}

}  // namespace

struct OnnxModel::Loaded {
  Loaded(Model read, const LoadOnnxOptions& options) : model(std::move(read)) {
    check_support(model);
    for_each_node(model.graph, check_inputs);
    weights = take_weights(model.graph, options);
    planned = make_plan(model.graph, weights.names, fuse_layers(model.graph, model.opset));
  }

  std::vector<Tensor> run(std::span<const Tensor> inputs) const {
    const std::vector<OnnxPort>& ports = model.graph.inputs;
    if (inputs.size() != ports.size())
      Call::fail("the model takes ", ports.size(), " inputs (", joined(ports, "; "), "), but got ",
                 inputs.size());
    Values arguments;
    arguments.reserve(planned.plan.inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) arguments.push_back(argument_for(ports[i], inputs[i]));
    for (const Weight& weight : weights.list)
      arguments.emplace_back(ops::as_dtype(weight.variable, widened(weight.type))).type = weight.type;

    Values frame = planned.frame;
    std::vector<Tensor> outputs;
    for (const Value& result : planned.plan.run(frame, model.opset, std::move(arguments))) {
      if (!result.tensor.defined()) Call::fail("output ", outputs.size(), " is a sequence, not a tensor");
      // Floats stay wide, so that gradients reach them.
      outputs.push_back(is_differentiable(result.tensor.dtype())
                            ? result.tensor
                            : ops::as_dtype(result.tensor, *result.type));
    }
    return outputs;
  }

  Model model;
  Weights weights;
  PlannedModel planned;
};

OnnxModel load_onnx(const std::filesystem::path& path, const LoadOnnxOptions& options) {
  const Unseen unseen;
  Model model = read_model(path);
  try {
    return OnnxModel(std::make_shared<OnnxModel::Loaded>(std::move(model), options));
  } catch (const Error& error) {
    fail("load_onnx", path.string(), ": ", error.what());
  }
}

std::vector<Tensor> OnnxModel::run(std::span<const Tensor> inputs) const {
  try {
    return loaded_->run(inputs);
  } catch (const Error& error) {
    fail("onnx", error.what());
  }
}

NamedTensors OnnxModel::run_by_name(const NamedTensors& given) const {
  std::vector<Tensor> in_order;
  for (const OnnxPort& port : inputs()) {
    if (!given.contains(port.name)) fail("onnx", "the model's input ", port, " is missing");
    in_order.push_back(given.at(port.name));
  }
  for (const auto& [name, value] : given) {
    if (!std::ranges::contains(inputs(), name, &OnnxPort::name))
      fail("onnx", "the model has no input named \"", name, "\"; it takes ", joined(inputs(), "; "));
  }
  const std::vector<Tensor> results = run(in_order);
  NamedTensors named;
  for (std::size_t i = 0; i < results.size(); ++i) named[outputs()[i].name] = results[i];
  return named;
}

const std::vector<OnnxPort>& OnnxModel::inputs() const { return loaded_->model.graph.inputs; }
const std::vector<OnnxPort>& OnnxModel::outputs() const { return loaded_->model.graph.outputs; }
const nn::Scope& OnnxModel::scope() const { return loaded_->weights.scope; }

void OnnxModel::save(const std::filesystem::path& path) const {
  std::vector<Tensor> elements;
  for (const Initializer& stored : loaded_->model.graph.initializers) elements.push_back(stored.value);
  for (const Weight& weight : loaded_->weights.list)
    elements[weight.position] = ops::as_dtype(weight.variable, weight.type);
  write_model(path, loaded_->model.outline, elements);
}

std::ostream& operator<<(std::ostream& out, const OnnxPort& port) {
  out << port.name << ": " << port.dtype;
  if (!port.shape) return out;
  Names axes;
  for (const auto& [size, name] : *port.shape)
    axes.push_back(size ? std::to_string(*size) : name.empty() ? "?" : name);
  return out << " (" << joined(axes, ", ") << ')';
}

}  // namespace xg
