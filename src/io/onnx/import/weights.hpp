#pragma once
#include "io/onnx/model.hpp"

namespace xg::io::onnx {

/// An initializer that became a Variable.
struct Weight {
  std::size_t position;  ///< Among the graph's initializers.
  DType type;            ///< In the file.
  Variable variable;
};

struct Weights {
  nn::Scope scope;
  std::vector<Weight> list{};
  Names names{};
};

/// Chooses the initializers that are weights, and moves their elements into Variables.
Weights take_weights(Graph& graph, const LoadOnnxOptions& options);

}  // namespace xg::io::onnx
