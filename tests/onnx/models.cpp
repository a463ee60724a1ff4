#include "models.hpp"

#include <google/protobuf/text_format.h>
#include <onnx/defs/parser.h>

namespace xg {

std::filesystem::path OnnxFiles::model(int opset, const std::string& graph, const std::string& more) const {
  const std::string text = "<ir_version: 8, opset_import: [\"\": " + std::to_string(opset) + "]> g " + graph;
  onnx::ModelProto proto;
  const auto status = onnx::OnnxParser::Parse(proto, text.c_str());
  REQUIRE_MESSAGE(status.IsOK(), status.ErrorMessage());
  REQUIRE(google::protobuf::TextFormat::MergeFromString(more, proto.mutable_graph()));
  return written(*this / "model.onnx", proto.SerializeAsString());
}

std::string OnnxFiles::ops_in(const std::filesystem::path& path) {
  onnx::ModelProto proto;
  REQUIRE(proto.ParseFromString(contents_of(path)));
  std::string ops;
  for (const auto& node : proto.graph().node()) {
    if (node.op_type() != "Constant") ops += (ops.empty() ? "" : " ") + node.op_type();
  }
  return ops;
}

}  // namespace xg
