#include "compile/gpu/decompose.hpp"

#include <algorithm>
#include <map>

#include "compile/patterns.hpp"
#include "compile/tracing.hpp"
#include "kernels/extent.hpp"
#include "ops/nn/fused.hpp"

namespace xg::compiler::gpu {
namespace {

// A backward op computes its forward pass again. Equal literals and offsets get the same numbers, so that
// merging duplicates removes that.
class Decomposer {
 public:
  explicit Decomposer(Program& program) : program_(program) {}

  void run() {
    for (Instruction& instruction : std::exchange(program_.instructions, {})) {
      const auto* op = dynamic_cast<const ops::Composite*>(instruction.op.get());
      const auto is_empty = [&](Id value) { return program_.layout(value).size == 0; };
      if (op != nullptr && std::ranges::none_of(instruction.inputs, is_empty)) {
        splice(instruction, *op);
      } else {
        program_.instructions.push_back(std::move(instruction));
      }
    }
  }

 private:
  Id literal(const Tensor& tensor) {
    const Array& array = tensor.array();
    const kernels::Extent extent = kernels::extent_of(array);
    const Shape layout = array.shape.joined(array.strides).joined({static_cast<Index>(array.dtype)});
    const auto [entry, is_new] =
        literals_.try_emplace({{layout.begin(), layout.end()},
                               {array.as<std::byte>() + extent.begin, array.as<std::byte>() + extent.end}});
    if (is_new) {
      entry->second = program_.add_root(array, Home::constant, std::ssize(program_.literals));
      program_.literals.push_back(tensor);
    }
    return entry->second;
  }

  Id shifted(Id parent, DType dtype, Index offset) {
    if (offset == 0) return parent;
    const auto [entry, is_new] =
        shifts_.try_emplace({parent, offset * size_of(dtype)}, static_cast<Id>(program_.shifts.size()));
    if (is_new) program_.shifts.push_back({parent, dtype, offset});
    return entry->second;
  }

  void splice(const Instruction& instruction, const ops::Composite& op) {
    std::vector<Array> layouts;
    for (const Id input : instruction.inputs) layouts.push_back(program_.layout(input));
    Tracing composition(instruction.op->name(), "which a composition must not do");
    const Program inner = composition.record(std::bind_front(&ops::Composite::composed, &op), layouts);
    const detail::Tensors& captured = composition.segment().inputs;
    Ids ids(inner.values.size());
    for (std::size_t i = 0; i < inner.inputs.size(); ++i)
      ids[inner.inputs[i]] =
          i < captured.size() ? literal(captured[i]) : instruction.inputs[i - captured.size()];
    for (const Instruction& call : inner.instructions) {
      Instruction copy{.op = call.op, .is_view = call.is_view, .cut = call.cut};
      for (const Id input : call.inputs) copy.inputs.push_back(ids[input]);
      for (const Id output : call.outputs) {
        const Array& layout = inner.layout(output);
        ids[output] = copy.outputs.emplace_back(call.is_view ? program_.add_view(copy.inputs[0], layout)
                                                             : program_.add_root(layout));
        const Id shift = inner.values[output].shift;
        if (!call.is_view || shift == inner.values[call.inputs[0]].shift) continue;
        Id& outer = program_.values[ids[output]].shift;
        outer = shifted(outer, layout.dtype, composition.segment().frame.offsets[shift]);
      }
      program_.instructions.push_back(std::move(copy));
    }
    for (std::size_t i = 0; i < instruction.outputs.size(); ++i) {
      const Id result = ids[inner.results[i]];
      if (!program_.reuse(instruction.outputs[i], result))
        program_.instructions.push_back(
            {.op = copy_op(), .inputs = {result}, .outputs = {instruction.outputs[i]}});
    }
  }

  Program& program_;
  std::map<std::pair<std::vector<Index>, std::vector<std::byte>>, Id> literals_;
  std::map<std::pair<Id, Index>, Id> shifts_;
};

}  // namespace

void decompose(Program& program) {
  const detail::PausedGraphs paused;
  Decomposer(program).run();
}

}  // namespace xg::compiler::gpu
