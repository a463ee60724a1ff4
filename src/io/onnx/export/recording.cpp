#include "io/onnx/export/recording.hpp"

#include "compile/tracing.hpp"
#include "xgrad/device.hpp"

namespace xg::io::onnx {

Recording record(const TensorFunction& f, std::span<const Array> arguments) {
  std::vector<Array> row_major;
  for (const Array& argument : arguments) row_major.emplace_back(nullptr, argument.dtype, argument.shape);
  const detail::PausedGraphs paused;
  const OnDevice portable(Device::cpu);  // Some ops take another form on the GPU.
  compiler::Tracing tracing("save_onnx", "which a saved model could not do; choose with where()");
  const compiler::Segment& segment = tracing.segment();
  return {tracing.record(f, row_major),
          {segment.inputs.begin(), segment.inputs.end()},
          {segment.frame.variables.begin(), segment.frame.variables.end()}};
}

}  // namespace xg::io::onnx
