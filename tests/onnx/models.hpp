// Small models for the tests. Only models.cpp includes protobuf.
#pragma once
#include "scratch_folder.hpp"
#include "support.hpp"
#include "xgrad/onnx.hpp"

namespace xg {

struct OnnxFiles : ScratchFolder {
  /// Writes a graph in ONNX's text syntax. `more` is merged into it, in protobuf's.
  std::filesystem::path model(int opset, const std::string& graph, const std::string& more = "") const;

  OnnxModel load(int opset, const std::string& graph, const std::string& more = "") const {
    return load_onnx(model(opset, graph, more));
  }

  /// The ops of a saved model's nodes, but for its constants.
  static std::string ops_in(const std::filesystem::path& path);
};

inline double distance(const Tensor& a, const Tensor& b) {
  REQUIRE(a.shape() == b.shape());
  return number(max(abs(a - b)));
}

}  // namespace xg
