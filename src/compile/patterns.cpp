#include "compile/patterns.hpp"

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/layout.hpp"
#include "ops/matmul.hpp"
#include "ops/nn/conv.hpp"
#include "ops/pointwise_op.hpp"

namespace xg::compiler {
namespace {

class Copy : public Op {
 public:
  Copy() : Op({.pure = true}) {}
  std::string_view name() const override { return "copy"; }
  void compute(ComputeContext& ctx) const override { kernels::copy(ctx.input_array(0), ctx.output_array(0)); }
  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    if (ctx.input_array(0).rank() == 0) return std::nullopt;
    return Cut{{0}, {0}};
  }
};

class StandIn : public Op {
 public:
  explicit StandIn(const Op& op) : Op(op.traits()), name_(op.name()) {}
  std::string_view name() const override { return name_; }
  void compute(ComputeContext& /*ctx*/) const override { fail(name_, "this op was not bound for the run"); }

 private:
  std::string name_;
};

/// A broadcast counts once.
Index stored_bytes(const Program& program, Id value) {
  return std::min(program.layout(value).bytes(), program.root(value).layout.bytes());
}

}  // namespace

bool is_built_in(const Op& op) {
  constexpr std::string_view mangled_namespace = "N2xg";
  return std::string_view(typeid(op).name()).starts_with(mangled_namespace);
}

bool calls(const Instruction& instruction, std::string_view name) {
  return instruction.op->name() == name && instruction.op->traits().pure && is_built_in(*instruction.op);
}

OpHandle stand_in_for(const Op& op) { return std::make_shared<StandIn>(op); }

bool follows_memory(const Program& program, Id value, Index axis) {
  const Array& layout = program.layout(value);
  return axis != Cut::whole && layout.strides[axis] * layout.shape[axis] == program.root(value).layout.size;
}

OperandBytes bytes_of(const Program& program, const Instruction& instruction) {
  OperandBytes bytes;
  for_each_operand(instruction, [&](Id value, Index axis) {
    (axis == Cut::whole ? bytes.whole : bytes.cut) += stored_bytes(program, value);
  });
  return bytes;
}

bool outweighs_rows(const Program& program, const Instruction& instruction) {
  const OperandBytes bytes = instruction.cut ? bytes_of(program, instruction) : OperandBytes();
  return bytes.whole > std::max<Index>(bytes.cut, 128 << 10);
}

OpHandle copy_op() { return ops::the_op<Copy>(); }

Index time_of(const Program& program, const Instruction& instruction) {
  Index bytes = 0;
  for (const Ids* list : {&instruction.inputs, &instruction.outputs}) {
    for (const Id value : *list) bytes += stored_bytes(program, value);
  }
  const Op* op = instruction.op.get();
  const auto multiplying = [&](const Array& out, Index depth) {
    return kernels::streaming_time(bytes) + (out.bytes() / 512 * depth);
  };
  if (const auto* pointwise = dynamic_cast<const ops::Pointwise*>(op)) {
    return kernels::streaming_time(
        bytes + (program.layout(instruction.outputs[0]).bytes() * (pointwise->cost() - 1)));
  }
  if (const auto* matmul = dynamic_cast<const ops::MatMul*>(op)) {
    return multiplying(program.layout(instruction.outputs[0]),
                       matmul->left(program.layout(instruction.inputs[0])).shape.back());
  }
  if (const auto* conv = ops::settings_of<ops::ConvSettings>(*op)) {
    const auto operand = [&](ops::ConvSettings::Role role) -> const Array& {
      return program.layout(role == conv->result ? instruction.outputs[0]
                                                 : instruction.inputs[role < conv->result ? role : role - 1]);
    };
    const Shape& filters = operand(ops::ConvSettings::w).shape;
    return multiplying(operand(ops::ConvSettings::y), filters.sub(1, filters.size()).product());
  }
  return 3 * kernels::streaming_time(bytes);
}

}  // namespace xg::compiler
