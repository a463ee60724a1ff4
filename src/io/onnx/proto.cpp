// Between protobuf's classes and model.hpp.
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "graph/node.hpp"
#include "io/onnx/external_data.hpp"
#include "io/onnx/model.hpp"
#include "io/stored.hpp"

namespace xg::io::onnx {
namespace {

using ::onnx::AttributeProto;
using ::onnx::GraphProto;
using ::onnx::ModelProto;
using ::onnx::NodeProto;
using ::onnx::TensorProto;
using ::onnx::ValueInfoProto;

static_assert(std::endian::native == std::endian::little);

constexpr Index largest_message = std::numeric_limits<int>::max();

/// In the order of DType.
constexpr std::array type_codes{
    TensorProto::BOOL,   TensorProto::UINT8,   TensorProto::INT32,   TensorProto::INT64,  TensorProto::FLOAT,
    TensorProto::DOUBLE, TensorProto::INT8,    TensorProto::INT16,   TensorProto::UINT16, TensorProto::UINT32,
    TensorProto::UINT64, TensorProto::FLOAT16, TensorProto::BFLOAT16};

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

/// Calls `visit` with the list that holds a tensor's elements when they are not raw bytes.
template <class Visit>
void with_listed(const TensorProto& proto, DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::f32: return visit(proto.float_data());
    case DType::f64: return visit(proto.double_data());
    case DType::i64: return visit(proto.int64_data());
    case DType::u32:
    case DType::u64: return visit(proto.uint64_data());
    default: return visit(proto.int32_data());
  }
}

void drop_elements(TensorProto& proto) {
  TensorProto outline;
  outline.set_name(proto.name());
  outline.set_data_type(proto.data_type());
  *outline.mutable_dims() = proto.dims();
  proto.Swap(&outline);
}

class Reader {
 public:
  Reader(std::string_view op, const std::filesystem::path& path) : file_(op, path), external_(file_, path) {}

  template <class Proto>
  Proto parse(std::string_view what) const {
    if (file_.size() > largest_message)
      file_.fail("it has ", file_.size(), " bytes, and protobuf allows 2 GB; save it with external data");
    Proto proto;
    if (!proto.ParseFromString(file_.read(0, file_.size())))
      file_.fail("it is not an ONNX ", what, ", or is cut short, or nests graphs too deeply");
    return proto;
  }

  Model model() {
    auto proto = parse<ModelProto>("model");
    Model model;
    for (const auto& opset : proto.opset_import()) {
      if (is_standard(opset.domain())) model.opset = opset.version();
    }
    if (!proto.has_graph() || proto.opset_import().empty() || proto.graph().output().empty())
      file_.fail("it lacks a graph, an output or an opset; it is not an ONNX model, or is cut short");
    model.graph = graph(*proto.mutable_graph(), true);
    model.unsupported = std::move(unsupported_);
    model.outline = proto.SerializeAsString();
    return model;
  }

  Tensor lone_tensor() {
    auto proto = parse<TensorProto>("tensor");
    Tensor result = tensor(proto);
    if (!result.defined()) file_.fail("xgrad does not support ", describe_type(proto.data_type()));
    return result;
  }

 private:
  std::optional<DType> dtype(Index code) {
    const std::optional<DType> known = dtype_with_code(code);
    if (!known) unsupported_.insert(describe_type(code));
    return known;
  }

  /// External data moves into `proto`, so that the model can be saved anywhere.
  Tensor tensor(TensorProto& proto) {
    const std::optional<DType> type = dtype(proto.data_type());
    if (!type) return {};
    const auto refuse = [&](const auto&... reason) {
      file_.fail("tensor \"", proto.name(), "\" ", reason...);
    };
    if (proto.dims_size() > max_rank) refuse("has ", proto.dims_size(), " axes, and the limit is ", max_rank);
    const Shape shape = proto.dims();
    const bool is_negative = std::ranges::any_of(shape, [](Index extent) { return extent < 0; });
    const Index bytes = bytes_of(shape, *type).value_or(-1);
    if (is_negative || bytes < 0) refuse("has the impossible shape ", shape);

    if (proto.data_location() == TensorProto::EXTERNAL) {
      ExternalData::Entries entries;
      for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
      drop_elements(proto);
      proto.set_raw_data(external_.read(proto.name(), entries, bytes));
    }
    const Index width = size_of(*type);
    Index present = std::ssize(proto.raw_data());
    if (present == 0) with_listed(proto, *type, [&](const auto& list) { present = list.size() * width; });
    if (present != bytes)
      refuse("is ", *type, ' ', shape, ", which takes ", bytes, " bytes, but it has ", present);

    Tensor result = detail::uninitialized(shape, *type);
    auto* next = result.array().as<std::uint8_t>();
    if (proto.raw_data().empty()) {
      // A narrow element is the low bytes of a wide one.
      with_listed(proto, *type, [&](const auto& list) {
        for (const auto& element : list) std::memcpy(std::exchange(next, next + width), &element, width);
      });
    } else {
      std::memcpy(next, proto.raw_data().data(), bytes);
    }
    if (*type == DType::boolean) normalize_bools(std::span(result.array().as<std::uint8_t>(), bytes));
    return result;
  }

  OnnxPort port(const ValueInfoProto& proto, bool is_outermost) {
    OnnxPort result{proto.name()};
    if (!is_outermost) return result;  // Within a model, values bring their own types.
    if (!proto.type().has_tensor_type()) {
      unsupported_.insert("inputs or outputs that are not tensors (sequences, maps or optionals)");
      return result;
    }
    const auto& type = proto.type().tensor_type();
    result.dtype = dtype(type.elem_type()).value_or(DType::f32);
    if (type.has_shape()) result.shape.emplace();
    for (const auto& axis : type.shape().dim()) {
      const bool is_fixed = axis.has_dim_value() && axis.dim_value() >= 0;
      result.shape->push_back({is_fixed ? std::optional(axis.dim_value()) : std::nullopt, axis.dim_param()});
    }
    return result;
  }

  Attribute attribute(AttributeProto& proto, const std::string& op) {
    switch (proto.type()) {
      case AttributeProto::INT: return proto.i();
      case AttributeProto::FLOAT: return proto.f();
      case AttributeProto::STRING: return proto.s();
      case AttributeProto::TENSOR: return tensor(*proto.mutable_t());
      case AttributeProto::INTS: return Integers(proto.ints().begin(), proto.ints().end());
      case AttributeProto::FLOATS: return std::vector<double>(proto.floats().begin(), proto.floats().end());
      case AttributeProto::STRINGS: return Names(proto.strings().begin(), proto.strings().end());
      case AttributeProto::GRAPH: return std::make_shared<Graph>(graph(*proto.mutable_g(), false));
      default: unsupported_.insert(op + "'s attribute " + proto.name()); return {};
    }
  }

  Node node(NodeProto& proto) {
    Node result{(is_standard(proto.domain()) ? "" : proto.domain() + '.') + proto.op_type(),
                {proto.input().begin(), proto.input().end()},
                {proto.output().begin(), proto.output().end()}};
    result.label = proto.name().empty() && !result.outputs.empty() ? result.outputs[0] : proto.name();
    for (AttributeProto& each : *proto.mutable_attribute()) {
      if (!result.attributes.emplace(each.name(), attribute(each, result.op)).second)
        file_.fail(result.op, " \"", result.label, "\" has two attributes named ", each.name());
    }
    return result;
  }

  Graph graph(GraphProto& proto, bool is_outermost) {
    Graph result;
    std::set<std::string> stored;
    if (!proto.sparse_initializer().empty()) unsupported_.insert("sparse initializers");
    for (TensorProto& each : *proto.mutable_initializer()) {
      result.initializers.push_back({each.name(), tensor(each)});
      stored.insert(each.name());
      if (is_outermost) drop_elements(each);
    }
    // Older exporters list the weights among the inputs too.
    for (const ValueInfoProto& input : proto.input()) {
      if (!stored.contains(input.name())) result.inputs.push_back(port(input, is_outermost));
    }
    for (const ValueInfoProto& output : proto.output()) result.outputs.push_back(port(output, is_outermost));
    for (NodeProto& each : *proto.mutable_node()) result.nodes.push_back(node(each));
    return result;
  }

  InputFile file_;
  ExternalData external_;
  std::set<std::string> unsupported_;
};

void write_port(const OnnxPort& port, ValueInfoProto& proto) {
  proto.set_name(port.name);
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(code_of(port.dtype)));
  auto& shape = *type.mutable_shape();
  for (const OnnxPort::Axis& axis : port.shape.value()) {
    auto& written = *shape.add_dim();
    if (axis.size) written.set_dim_value(*axis.size);
    if (!axis.name.empty()) written.set_dim_param(axis.name);
  }
}

void write_layout(const Tensor& value, TensorProto& proto) {
  proto.set_data_type(static_cast<int>(code_of(value.dtype())));
  for (const Index extent : value.shape()) proto.add_dims(extent);
}

std::string raw_bytes(const Tensor& value) {
  std::string bytes(value.size() * size_of(value.dtype()), '\0');
  value.copy_to(Array(bytes.data(), value.dtype(), value.shape()));
  return bytes;
}

/// The kinds that exported nodes have.
void write_attribute(const Attribute& attribute, AttributeProto& proto) {
  if (const auto* integer = std::get_if<Index>(&attribute)) {
    proto.set_type(AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<double>(&attribute)) {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(static_cast<float>(*real));
  } else if (const auto* text = std::get_if<std::string>(&attribute)) {
    proto.set_type(AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* value = std::get_if<Tensor>(&attribute)) {
    proto.set_type(AttributeProto::TENSOR);
    write_layout(*value, *proto.mutable_t());
    proto.mutable_t()->set_raw_data(raw_bytes(*value));
  } else {
    proto.set_type(AttributeProto::INTS);
    for (const Index each : std::get<Integers>(attribute)) proto.add_ints(each);
  }
}

/// Writes the initializers' elements to "NAME.data". Small ones stay, since shape inference reads them.
void write_external(const std::filesystem::path& path, GraphProto& graph, std::span<const Tensor> elements) {
  const std::filesystem::path data_path = std::filesystem::path(path) += ".data";
  AtomicFile file("save_onnx", data_path);
  Index offset = 0;
  for (int i = 0; i < graph.initializer_size(); ++i) {
    TensorProto& proto = *graph.mutable_initializer(i);
    const std::string bytes = raw_bytes(elements[i]);
    if (bytes.size() < 1024) {
      proto.set_raw_data(bytes);
      continue;
    }
    proto.set_data_location(TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair{"location", data_path.filename().string()},
                                     {"offset", std::to_string(offset)},
                                     {"length", std::to_string(bytes.size())}}) {
      auto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    file.write(bytes);
    offset += std::ssize(bytes);
  }
  file.commit();
}

}  // namespace

Index code_of(DType dtype) { return type_codes[static_cast<std::size_t>(dtype)]; }

std::optional<DType> dtype_with_code(Index code) {
  const auto* found = std::ranges::find(type_codes, code);
  return found == type_codes.end() ? std::nullopt : std::optional(DType(found - type_codes.begin()));
}

std::string describe_type(Index code) {
  const bool has_name = std::in_range<int>(code) && TensorProto::DataType_IsValid(static_cast<int>(code));
  return "element type " +
         (has_name ? TensorProto::DataType_Name(static_cast<int>(code)) : std::to_string(code));
}

Model read_model(const std::filesystem::path& path) { return Reader("load_onnx", path).model(); }

std::string outline_of(const Graph& graph, Index opset) {
  ModelProto model;
  model.set_ir_version(8);
  model.set_producer_name("xgrad");
  model.add_opset_import()->set_version(opset);
  GraphProto& proto = *model.mutable_graph();
  proto.set_name("xgrad");
  for (const OnnxPort& input : graph.inputs) write_port(input, *proto.add_input());
  for (const OnnxPort& output : graph.outputs) write_port(output, *proto.add_output());
  for (const auto& [name, value] : graph.initializers) {
    TensorProto& written = *proto.add_initializer();
    written.set_name(name);
    write_layout(value, written);
  }
  for (const Node& node : graph.nodes) {
    NodeProto& written = *proto.add_node();
    written.set_op_type(node.op);
    for (const std::string& input : node.inputs) written.add_input(input);
    for (const std::string& output : node.outputs) written.add_output(output);
    for (const auto& [name, value] : node.attributes) {
      AttributeProto& attribute = *written.add_attribute();
      attribute.set_name(name);
      write_attribute(value, attribute);
    }
  }
  if (model.ByteSizeLong() > largest_message)
    fail("save_onnx", "the function's constants take more than protobuf's 2 GB; hold them in Variables");
  return model.SerializeAsString();
}

void write_model(const std::filesystem::path& path, const std::string& outline,
                 std::span<const Tensor> elements) {
  AtomicFile file("save_onnx", path);
  ModelProto model;
  if (!model.ParseFromString(outline)) file.fail("its graph takes more than protobuf's 2 GB");
  GraphProto& graph = *model.mutable_graph();
  Index bytes = std::ssize(outline);
  for (const Tensor& value : elements)
    bytes += (value.size() * size_of(value.dtype())) + 16;  // With its tags.
  if (bytes > largest_message) {
    write_external(path, graph, elements);
  } else {
    for (int i = 0; i < graph.initializer_size(); ++i)
      graph.mutable_initializer(i)->set_raw_data(raw_bytes(elements[i]));
  }
  std::string serialized;
  if (!model.SerializeToString(&serialized)) file.fail("its graph takes more than protobuf's 2 GB");
  file.write(serialized);
  file.commit();
}

}  // namespace xg::io::onnx

xg::Tensor xg::load_onnx_tensor(const std::filesystem::path& path) {
  return io::onnx::Reader("load_onnx_tensor", path).lone_tensor();
}
