// Shapes are not known yet, so each fused rule still computes the general case if they do not fit its kernel.
#include "io/onnx/import/patterns.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unordered_map>

#include "xgrad/activations.hpp"
#include "xgrad/matmul.hpp"
#include "xgrad/normalization.hpp"
#include "xgrad/sequences.hpp"

namespace xg::io::onnx {
namespace {

bool are_floats(const Call& in) {
  return std::ranges::all_of(in.tensors(), [](const Tensor& x) { return is_differentiable(x.dtype()); });
}

Tensor biased_product(const Call& in) {
  const bool fits = in[1].rank() == 2 && in[2].shape() == Shape{in[1].size(1)} && are_floats(in);
  return fits ? linear(in[0], transpose(in[1]), in[2]) : matmul(in[0], in[1]) + in[2];
}

Tensor standardized(const Call& in) {
  const Shape row{in[0].size(-1)};
  const LayerNormOptions options{.eps = in.real("epsilon", 0)};
  const auto fits = [&](Index i) { return !in.has(i) || in[i].shape() == row; };
  if (fits(1) && fits(2)) return layer_norm(in[0], row, in.optional(1), in.optional(2), options);
  const Tensor scaled = layer_norm(in[0], row, {}, {}, options) * in[1];
  return in.has(2) ? scaled + in[2] : scaled;
}

/// Takes the query, the transposed key, the value and perhaps a mask.
Tensor attended(const Call& in) {
  const Index rank = in[0].rank();
  const double scale = in.real("scale", 1);
  bool fits = rank >= 2 && in[1].rank() == rank && in[2].rank() == rank && are_floats(in) &&
              in.axis(rank, in.opset < 13 ? 1 : -1) == rank - 1;
  if (fits && in.has(3))
    fits = ops::broadcasts_to(in[3].shape(), in[0].shape().sub(0, rank - 1).joined({in[1].size(-1)}));
  if (fits)
    return scaled_dot_product_attention(in[0], swapaxes(in[1], -1, -2), in[2],
                                        {.mask = in.optional(3), .scale = scale});
  const Tensor scores = matmul(in[0], in[1]) * scale;
  return matmul(over_classes(in, in.has(3) ? scores + in[3] : scores, softmax), in[2]);
}

const Rule linear_rule{"Linear", "xxx", "", biased_product};
const Rule norm_rule{"Standardize", "x|xx", "", standardized};
const Rule gelu_rule{"Gelu", "x", "", +[](const Tensor& x) { return gelu(x); }};
const Rule attention_rule{"Attend", "xxx|x", "", attended};

class Matcher {
 public:
  Matcher(const Graph& graph, Index opset) : opset_(opset) {
    for_each_node(graph, [&](const Node& node) {
      for (const std::string& input : node.inputs) ++uses_[input];
    });
    for (const OnnxPort& output : graph.outputs) ++uses_[output.name];
    for (const auto& [name, value] : graph.initializers) stored_[name] = value;
  }

  /// Takes the nodes in order.
  void visit(Node& node) {
    if (node.outputs.size() != 1) return;
    if (node.op == "Constant") stored_[node.outputs[0]] = constant_of(node);
    if (node.attributes.empty() && node.inputs.size() == 2) {
      if (node.op == "Div") find_norm(node);
      if (node.op == "MatMul") find_attention(node);
      for (const int side : {0, 1}) {
        if (node.op == "Mul") find_gelu(node, side);
        if (node.op == "Mul" || node.op == "Add") absorb(node, side);
      }
    }
    makers_[node.outputs[0]] = &node;
  }

  Substitutes substitutes;

 private:
  /// The node that makes a value, if it is of this op and nothing else reads the value.
  const Node* made_by(std::string_view op, const std::string& value, int uses = 1) {
    const Node* maker = makers_[value];
    const bool matches = maker != nullptr && maker->op == op && uses_[value] == uses;
    return matches && !maker->attributes.contains("broadcast") ? maker : nullptr;
  }
  const Node* operand(const Node* node, int i, std::string_view op) {
    return node == nullptr ? nullptr : made_by(op, node->inputs[i]);
  }

  /// The value of a constant with no axes, or NaN.
  double number(const std::string& name) const {
    const auto found = stored_.find(name);
    const bool is_number = found != stored_.end() && found->second.defined() && found->second.rank() == 0;
    return is_number ? found->second.item<double>() : NAN;
  }
  bool is_number(const std::string& name, double expected) const {
    return number(name) == expected ||
           (number(name) == static_cast<float>(expected) && stored_.at(name).dtype() == DType::f32);
  }
  /// Of a node's two inputs, the one that is not this number.
  const std::string* beside(const Node* node, double expected) const {
    for (int side = 0; node != nullptr && side < 2; ++side) {
      if (is_number(node->inputs[side], expected)) return &node->inputs[1 - side];
    }
    return nullptr;
  }

  void replace(Node& node, const Rule& rule, Names inputs, Attributes attributes = {}) {
    node.op = rule.op;
    node.inputs = std::move(inputs);
    node.attributes = std::move(attributes);
    substitutes[&node] = &rule;
  }

  bool averages_rows(const Node* node) const {
    if (node == nullptr) return false;
    const auto has = [&]<class T>(std::string_view name, const T& expected) {
      const auto found = node->attributes.find(name);
      return found != node->attributes.end() && std::holds_alternative<T>(found->second) &&
             std::get<T>(found->second) == expected;
    };
    if (node->attributes.contains("keepdims") && !has("keepdims", Index{1})) return false;
    if (opset_ < 18 || node->inputs.size() < 2) return has("axes", Integers{-1});
    const auto axes = stored_.find(node->inputs[1]);
    return axes != stored_.end() && axes->second.defined() && axes->second.size() == 1 &&
           axes->second.item<Index>() == -1;
  }

  /// d / sqrt(mean(d ^ 2) + epsilon), where d = x - mean(x).
  void find_norm(Node& node) {
    const Node* deviation = made_by("Sub", node.inputs[0], 2);
    const Node* mean = operand(deviation, 1, "ReduceMean");
    const Node* sum = operand(operand(&node, 1, "Sqrt"), 0, "Add");
    const Node* variance = operand(sum, 0, "ReduceMean");
    const Node* squares = operand(variance, 0, "Pow");
    if (!averages_rows(mean) || !averages_rows(variance) || squares == nullptr) return;
    if (mean->inputs[0] == deviation->inputs[0] && squares->inputs[0] == node.inputs[0] &&
        is_number(squares->inputs[1], 2) && number(sum->inputs[1]) > 0)
      replace(node, norm_rule, {mean->inputs[0]}, {{"epsilon", number(sum->inputs[1])}});
  }

  /// Takes a stored weight or bias into the layer before it.
  void absorb(Node& node, int side) {
    const std::string& stored = node.inputs[1 - side];
    if (!stored_.contains(stored)) return;
    const Node* norm = operand(&node, side, norm_rule.op);
    const Node* layer = norm != nullptr ? norm : operand(&node, side, "MatMul");
    if (layer == nullptr || layer->inputs.size() != (node.op == "Mul" ? 1 : 2)) return;
    Names inputs = layer->inputs;
    inputs.push_back(stored);
    replace(node, norm != nullptr ? norm_rule : linear_rule, std::move(inputs), layer->attributes);
  }

  /// x * 0.5 * (1 + erf(x / sqrt(2))), with the factors in any order.
  void find_gelu(Node& node, int side) {
    const Node* inner = operand(&node, side, "Mul");
    if (inner == nullptr) return;
    Names factors{inner->inputs[0], inner->inputs[1], node.inputs[1 - side]};
    std::ranges::sort(factors);
    do {
      const std::string* error = beside(made_by("Add", factors[2]), 1);
      const Node* scaled = operand(error != nullptr ? made_by("Erf", *error) : nullptr, 0, "Div");
      if (scaled != nullptr && scaled->inputs[0] == factors[0] &&
          is_number(scaled->inputs[1], std::numbers::sqrt2) && is_number(factors[1], 0.5))
        return replace(node, gelu_rule, {factors[0]});
    } while (std::ranges::next_permutation(factors).found);
  }

  /// softmax(query @ key * scale + mask) @ value, with or without the scale and the mask.
  void find_attention(Node& node) {
    const Node* weights = operand(&node, 0, "Softmax");
    if (weights == nullptr) return;
    const Node* masked = operand(weights, 0, "Add");
    const Node* reader = masked != nullptr ? masked : weights;
    Attributes attributes = weights->attributes;
    for (const std::string_view op : {"Div", "Mul"}) {
      const Node* scaled = operand(reader, 0, op);
      if (scaled == nullptr || !std::isnormal(number(scaled->inputs[1]))) continue;
      attributes["scale"] = op == "Div" ? 1 / number(scaled->inputs[1]) : number(scaled->inputs[1]);
      reader = scaled;
      break;
    }
    const Node* scores = operand(reader, 0, "MatMul");
    if (scores == nullptr) return;
    Names inputs{scores->inputs[0], scores->inputs[1], node.inputs[1]};
    if (masked != nullptr) inputs.push_back(masked->inputs[1]);
    replace(node, attention_rule, std::move(inputs), std::move(attributes));
  }

  Index opset_;
  std::unordered_map<std::string, int> uses_;
  std::unordered_map<std::string, const Node*> makers_;
  std::unordered_map<std::string, Tensor> stored_;  // Empty for a weight.
};

}  // namespace

Substitutes fuse_layers(Graph& graph, Index opset) {
  Matcher matcher(graph, opset);
  for (Node& node : graph.nodes) matcher.visit(node);
  return std::move(matcher.substitutes);
}

}  // namespace xg::io::onnx
