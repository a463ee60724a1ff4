#pragma once
#include "io/onnx/import/plan.hpp"

namespace xg::io::onnx {

/// Finds the layers that exporters spell out op by op, and that xgrad has one kernel for. The last node of
/// each takes the layer's inputs and gets another rule. The plan then drops the others, since nothing reads
/// them.
Substitutes fuse_layers(Graph& graph, Index opset);

}  // namespace xg::io::onnx
