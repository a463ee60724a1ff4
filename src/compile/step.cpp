#include "compile/step.hpp"

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/matrix/matmul_plan.hpp"
#include "kernels/cpu/parallel.hpp"
#include "ops/matmul.hpp"
#include "ops/pointwise_op.hpp"

namespace xg::compiler {
namespace {

/// Calls the op's own `compute`.
class ComputeStep : public Step {
 public:
  ComputeStep(const Instruction& instruction, Operands operands)
      : instruction_(instruction), operands_(std::move(operands)) {
    Array* next = operands_.layouts.data();
    for (std::size_t i = 0; i < instruction.inputs.size(); ++i) inputs_.push_back(next++);
    for (std::size_t i = 0; i < instruction.outputs.size(); ++i) outputs_.push_back(next++);
    for (const Id version : instruction.written) written_.push_back(version == none ? nullptr : next++);
  }

  void run(const Frame& frame, Index unit) override {
    const Op& op = instruction_.bound == none ? *instruction_.op : *frame.ops[instruction_.bound];
    for (std::size_t i = 0; i < operands_.layouts.size(); ++i)
      operands_.layouts[i].data = operands_.addresses[i].at(unit);
    for (std::size_t i = 0; i < written_.size() && !op.traits().overwrites; ++i) {
      if (written_[i] != nullptr) kernels::copy(*inputs_[i], *written_[i]);
    }
    ComputeContext ctx(op, inputs_, outputs_, written_, unit * operands_.rows_per_unit);
    op.compute(ctx);
  }

 private:
  const Instruction& instruction_;
  Operands operands_;
  std::vector<Array*> inputs_, outputs_, written_;
};

/// One call of a formula's loop.
class PointwiseStep : public Step {
 public:
  PointwiseStep(const kernels::Formula::Loops& loops, const kernels::PointwiseRows& rows,
                std::span<const Address> addresses)
      : loops_(loops), rows_(rows), arity_(addresses.size() - 1), out_(addresses.back()) {
    std::ranges::copy(addresses.first(arity_), in_.begin());
  }

  void run(const Frame& /*frame*/, Index unit) override {
    for (std::size_t i = 0; i < arity_; ++i) rows_.in[i].data = in_[i].at(unit);
    rows_.out = out_.at(unit);
    if (rows_.rows * rows_.length == 1) {
      loops_.one(rows_.out, rows_.in[0].data, rows_.in[1].data, rows_.in[2].data);
    } else {
      loops_.rows(rows_);
    }
  }

 private:
  kernels::Formula::Loops loops_;
  kernels::PointwiseRows rows_;
  std::size_t arity_;
  std::array<Address, kernels::max_arity> in_{};
  Address out_;
};

template <class T>
class MatMulStep : public Step {
 public:
  MatMulStep(const ops::MatMul& op, Operands operands)
      : plan_(op.left(operands.layouts[0]), op.right(operands.layouts[1]), operands.layouts.back().shape),
        addresses_(std::move(operands.addresses)) {}

  void run(const Frame& /*frame*/, Index unit) override {
    const auto at = [&](std::size_t i) { return reinterpret_cast<T*>(addresses_[i].at(unit)); };
    plan_.run(at(0), at(1), addresses_.size() == 4 ? at(2) : nullptr, at(addresses_.size() - 1));
  }

 private:
  kernels::MatmulPlan<T> plan_;
  std::vector<Address> addresses_;
};

std::unique_ptr<Step> resolve_pointwise(const ops::Pointwise& op, const Operands& operands) {
  std::vector<const Array*> inputs;
  for (const Array& layout : operands.layouts) inputs.push_back(&layout);
  inputs.pop_back();
  const auto rows = kernels::single_call(op.cost(), inputs, operands.layouts.back());
  return rows ? std::make_unique<PointwiseStep>(op.formula().loops(inputs.back()->dtype), *rows,
                                                operands.addresses)
              : nullptr;
}

}  // namespace

std::unique_ptr<Step> Step::resolve(const Instruction& instruction, Operands operands) {
  const Op* op = instruction.op.get();
  if (const auto* pointwise = dynamic_cast<const ops::Pointwise*>(op)) {
    if (auto step = resolve_pointwise(*pointwise, operands)) return step;
  } else if (const auto* matmul = dynamic_cast<const ops::MatMul*>(op);
             matmul != nullptr && operands.layouts[2].row_major && operands.layouts.back().row_major) {
    if (operands.layouts[0].dtype == DType::f32)
      return std::make_unique<MatMulStep<float>>(*matmul, std::move(operands));
    if (operands.layouts[0].dtype == DType::f64)
      return std::make_unique<MatMulStep<double>>(*matmul, std::move(operands));
  }
  return std::make_unique<ComputeStep>(instruction, std::move(operands));
}

}  // namespace xg::compiler
