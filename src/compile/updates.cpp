// Optimizer steps: each is fused with the product that gives its gradient, or runs together with the others.
#include <algorithm>
#include <variant>

#include "compile/passes.hpp"
#include "compile/patterns.hpp"
#include "kernels/cpu/isa.hpp"
#include "kernels/cpu/matrix/matmul_plan.hpp"
#include "kernels/dispatch.hpp"
#include "ops/matmul.hpp"
#include "ops/update.hpp"

namespace xg::compiler {
namespace {

/// An update whose gradient is a product, which is never stored. Its inputs are the update's, with the
/// product's left operand in place of the gradient and its right operand at the end.
class UpdateByProduct : public Op {
 public:
  UpdateByProduct(OpHandle update, OpHandle product)
      : Op(ops::update_traits),
        update_(std::move(update)),
        product_(std::move(product)),
        name_("matmul+" + std::string(update_->name())) {}

  std::string_view name() const override { return name_; }

  void compute(ComputeContext& ctx) const override {
    const auto& product = static_cast<const ops::MatMul&>(*product_);
    const Array a = product.left(ctx.input_array(1));
    const Array b = product.right(ctx.input_array(ctx.input_count() - 1));
    const ops::Update::Step step = static_cast<const ops::Update&>(*update_).begin(ctx, 1);
    kernels::with_float(a.dtype, [&]<class T> {
      const auto update = kernels::loops<kernels::UpdateLoops<T>>().update;
      const auto apply = [&](const kernels::OutputBlock<T>& block) {
        for (Index row = 0; row < block.rows; ++row) {
          update(step.rule, step.state, block.data + (row * block.row_stride),
                 ((block.first_row + row) * b.shape[1]) + block.first_column, block.columns);
        }
      };
      std::get<kernels::MatmulPlan<T>>(plan_).run(a.as<T>(), b.as<T>(), nullptr, nullptr, apply);
    });
  }

  void plan(const Array& a, const Array& b) {
    const auto& product = static_cast<const ops::MatMul&>(*product_);
    const Array left = product.left(a);
    const Array right = product.right(b);
    kernels::with_float(a.dtype, [&]<class T> {
      plan_.emplace<kernels::MatmulPlan<T>>(left, right, Shape{left.shape[0], right.shape[1]});
    });
  }

 private:
  OpHandle update_, product_;
  std::string name_;
  std::variant<std::monostate, kernels::MatmulPlan<float>, kernels::MatmulPlan<double>> plan_;
};

/// Gives each small parameter to one thread. Where two share an array, each one's prefetcher takes the
/// other's lines.
void share_out(Program& program, Stage& updates) {
  const auto gradient = [&](const Instruction& update) -> const Array& {
    return program.layout(update.inputs[1]);
  };
  Index time = 0;
  Index total = 0;
  for (const Instruction& update : updates.instructions) {
    time += kernels::update_time(static_cast<const ops::Update&>(*update.op).settings, gradient(update));
    total += gradient(update).bytes();
  }
  updates.lanes = kernels::parts_for(time, time);
  std::ranges::stable_sort(updates.instructions, std::greater(),
                           [&](const Instruction& update) { return gradient(update).bytes(); });
  std::vector<Index> loads(updates.lanes);
  for (const Instruction& update : updates.instructions) {
    if (2 * gradient(update).bytes() * updates.lanes > total) continue;
    const auto lightest = std::ranges::min_element(loads);
    *lightest += gradient(update).bytes();
    program.values[program.root_of(update.inputs[1])].owner = static_cast<Id>(lightest - loads.begin());
  }
}

/// Whether the instruction is a product, large beside its rows, that can wait for the final writes.
bool is_worth_fusing(const Program& program, Instruction& product) {
  const auto is_usable = [&](Id operand) {
    return program.layout(operand).rank() == 2 && !is_overwritten(program, operand);
  };
  if (!calls(product, "matmul")) return false;
  product.cut = program.cut_of(product);
  return product.inputs.size() == 2 && std::ranges::all_of(product.inputs, is_usable) &&
         outweighs_rows(program, product);
}

/// Leaves the product with no op.
void fuse(const Program& program, Instruction& product, Instruction& update) {
  const auto fused = std::make_shared<UpdateByProduct>(update.op, std::exchange(product.op, nullptr));
  fused->plan(program.layout(product.inputs[0]), program.layout(product.inputs[1]));
  update.op = fused;
  update.inputs[1] = product.inputs[0];
  update.inputs.push_back(product.inputs[1]);
  update.written.push_back(none);
}

}  // namespace

void split_updates(Program& program) {
  std::vector<Instruction> split;
  for (Instruction& instruction : program.instructions) {
    const auto* update = dynamic_cast<const ops::Update*>(instruction.op.get());
    if (update == nullptr) {
      split.push_back(std::move(instruction));
      continue;
    }
    const Index each = 1 + update->written_per_parameter();
    for (Index first = 1; first < std::ssize(instruction.inputs); first += each) {
      const auto part_of = [&](const Ids& all) {
        Ids part{all[0]};
        std::copy_n(&all[first], each, std::back_inserter(part));
        return part;
      };
      split.push_back({.op = instruction.op,
                       .inputs = part_of(instruction.inputs),
                       .written = part_of(instruction.written)});
    }
  }
  program.instructions = std::move(split);
}

void fuse_updates(Program& program) {
  if (program.final_writes.empty()) return;
  const Ids readers = reader_counts(program);
  const Ids producer = producers(program);
  Stage others;
  Stage together{.kind = Stage::Kind::updates};
  for (Instruction& write : program.final_writes[0].instructions) {
    const bool is_update = dynamic_cast<const ops::Update*>(write.op.get()) != nullptr;
    if (!is_update || !program.layout(write.inputs[1]).row_major) {
      others.instructions.push_back(std::move(write));
      continue;
    }
    const Id gradient = program.root_of(write.inputs[1]);
    const bool fuses = producer[gradient] != none && readers[gradient] == 1 &&
                       program.is_whole(write.inputs[1]) &&
                       is_worth_fusing(program, program.instructions[producer[gradient]]);
    if (fuses) fuse(program, program.instructions[producer[gradient]], write);
    (fuses ? others : together).instructions.push_back(std::move(write));
  }
  std::erase_if(program.instructions,
                [](const Instruction& instruction) { return instruction.op == nullptr; });
  share_out(program, together);
  program.final_writes = {std::move(together), std::move(others)};
  std::erase_if(program.final_writes, [](const Stage& stage) { return stage.instructions.empty(); });
}

}  // namespace xg::compiler
