#pragma once
#include "compile/program.hpp"
#include "xgrad/detail/tree.hpp"

namespace xg::io::onnx {

/// The calls that a function makes, none of which has run.
struct Recording {
  compiler::Program program;  ///< Its inputs are the captured tensors, and then the arguments.
  std::vector<Tensor> captured;
  std::vector<Variable> variables;
};

/// Only the arguments' shapes and dtypes count.
Recording record(const TensorFunction& f, std::span<const Array> arguments);

}  // namespace xg::io::onnx
