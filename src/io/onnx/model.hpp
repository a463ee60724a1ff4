// An ONNX model as plain values. Only proto.cpp sees protobuf's classes, whose header is slow to compile.
//
// Import: proto.cpp reads a Model, import/weights.cpp chooses its Variables, import/patterns.cpp finds fused
// layers, and import/plan.cpp orders the calls of the rules in import/rules/.
// Export: export/save.cpp traces a function at several sizes, export/writer.cpp turns each recording
// into a Graph, export/varying.cpp merges those into one, and proto.cpp writes it.
#pragma once
#include <map>
#include <set>
#include <variant>

#include "xgrad/onnx.hpp"

namespace xg::io::onnx {

struct Graph;

using Integers = std::vector<Index>;
using Names = std::vector<std::string>;
using Attribute = std::variant<Index, double, std::string, Tensor, Integers, std::vector<double>, Names,
                               std::shared_ptr<Graph>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string op;         ///< With its domain in front, unless that is the standard one.
  Names inputs, outputs;  ///< An empty name stands for one that is left out.
  Attributes attributes{};
  std::string label{};  ///< For messages.
};

struct Initializer {
  std::string name;
  Tensor value;
};

/// Each value is made once, before it is used. A graph in an attribute also sees the values around it.
struct Graph {
  std::vector<OnnxPort> inputs, outputs;
  std::vector<Initializer> initializers;
  std::vector<Node> nodes;
};

/// Calls `visit` with each node of a graph and of the graphs within it, which protobuf nests at most 33 deep.
template <class Visit>
void for_each_node(const Graph& graph, const Visit& visit) {
  for (const Node& node : graph.nodes) {
    visit(node);
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute)) for_each_node(**body, visit);
    }
  }
}

struct Model {
  Graph graph;
  Index opset = 0;
  std::set<std::string> unsupported{};  ///< What the file has that could not be read.
  std::string outline{};                ///< The file, less the elements of `graph.initializers`.
};

/// For messages.
template <class Items>
std::string joined(const Items& items, std::string_view separator) {
  std::ostringstream text;
  std::string_view before;
  for (const auto& item : items) text << std::exchange(before, separator) << item;
  return text.str();
}

/// ONNX's number for a dtype, and the reverse.
Index code_of(DType dtype);
std::optional<DType> dtype_with_code(Index code);
/// ONNX's name for any element type, as in "element type STRING".
std::string describe_type(Index code);

Model read_model(const std::filesystem::path& path);
/// The outline of a new model.
std::string outline_of(const Graph& graph, Index opset);
/// Fills an outline with the elements of its initializers, in order.
void write_model(const std::filesystem::path& path, const std::string& outline,
                 std::span<const Tensor> elements);

}  // namespace xg::io::onnx
