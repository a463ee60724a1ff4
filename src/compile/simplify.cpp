#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compile/passes.hpp"
#include "compile/patterns.hpp"
#include "kernels/layout.hpp"
#include "ops/pointwise_op.hpp"
#include "ops/settings.hpp"

namespace xg::compiler {
namespace {

/// Looks at each instruction in turn, with those before it already rewritten.
class Simplifier {
 public:
  explicit Simplifier(Program& program) : program_(program), readers_(reader_counts(program)) {
    const Ids producer = producers(program);
    const auto maker = [&](Id value, std::string_view name) {
      const Id at = producer[program.root_of(value)];
      return at != none && program.is_whole(value) && calls(program.instructions[at], name)
                 ? &program.instructions[at]
                 : nullptr;
    };
    for (const Instruction& mask : program.instructions) {
      const Instruction* unpool =
          calls(mask, "relu_backward") ? maker(mask.inputs[0], "max_pool_backward") : nullptr;
      const Instruction* pool = unpool != nullptr ? maker(unpool->inputs[1], "max_pool") : nullptr;
      if (pool != nullptr && readers_[unpool->outputs[0]] == 1 &&
          program.same(pool->inputs[0], mask.inputs[1]) &&
          kernels::same_strides(program.layout(mask.outputs[0]), program.layout(mask.inputs[0]))) {
        ++masked_unpools_[pool->outputs[1]];
        masks_.insert(mask.outputs[0]);
      }
    }
  }

  void run() {
    const std::vector<Instruction> instructions = std::exchange(program_.instructions, {});
    for (const Instruction& instruction : instructions) {
      if (!skip_copy(instruction) && !cancel_negations(instruction) && !pool_before_relu(instruction) &&
          !mask_before_unpooling(instruction)) {
        emit(with_simpler_operands(instruction));
      }
    }
  }

 private:
  void emit(Instruction instruction) {
    producer_.resize(program_.values.size(), none);
    for_each_made(program_, instruction,
                  [&](Id root) { producer_[root] = static_cast<Id>(program_.instructions.size()); });
    program_.instructions.push_back(std::move(instruction));
  }

  /// The instruction of this name whose first output is just this value, if there is one.
  std::optional<Instruction> made_by(Id value, std::string_view name) const {
    const Id root = program_.root_of(value);
    if (root >= std::ssize(producer_) || producer_[root] == none) return std::nullopt;
    const Instruction& producer = program_.instructions[producer_[root]];
    if (!calls(producer, name) || !program_.same(producer.outputs[0], value)) return std::nullopt;
    return producer;
  }

  Id like(Id value) { return program_.add_root(Array(program_.layout(value))); }

  bool skip_copy(const Instruction& copy) {
    return calls(copy, "contiguous") && program_.reuse(copy.outputs[0], copy.inputs[0]);
  }

  bool cancel_negations(const Instruction& outer) {
    const auto inner = calls(outer, "negative") ? made_by(outer.inputs[0], "negative") : std::nullopt;
    return inner && program_.reuse(outer.outputs[0], inner->inputs[0]);
  }

  /// max_pool(relu(x)) is relu(max_pool(x)), on far fewer elements. The winning tap differs only where
  /// all are at most 0, and then the relu's backward pass, if it follows each unpooling, gives 0 anyway.
  bool pool_before_relu(const Instruction& pool) {
    const auto relu = calls(pool, "max_pool") ? made_by(pool.inputs[0], "relu") : std::nullopt;
    if (!relu || masked_unpools_[pool.outputs[1]] != readers_[pool.outputs[1]]) return false;
    Instruction first = pool;
    first.inputs = relu->inputs;
    first.outputs[0] = like(pool.outputs[0]);
    Instruction second = *relu;
    second.inputs = {first.outputs[0]};
    second.outputs = {pool.outputs[0]};
    pooled_by_taps_[pool.outputs[1]] = pool.outputs[0];
    emit(std::move(first));
    emit(std::move(second));
    return true;
  }

  /// The other half of that: the relu's mask applies to the pooled gradient.
  bool mask_before_unpooling(const Instruction& mask) {
    const auto unpool = !mask.outputs.empty() && masks_.contains(mask.outputs[0])
                            ? made_by(mask.inputs[0], "max_pool_backward")
                            : std::nullopt;
    const auto pooled =
        unpool ? pooled_by_taps_.find(program_.root_of(unpool->inputs[1])) : pooled_by_taps_.end();
    if (pooled == pooled_by_taps_.end()) return false;
    Instruction first = mask;
    first.inputs = {unpool->inputs[0], pooled->second};
    first.outputs = {like(pooled->second)};
    Instruction second = *unpool;
    second.inputs[0] = first.outputs[0];
    second.outputs = mask.outputs;
    emit(std::move(first));
    emit(std::move(second));
    return true;
  }

  Instruction with_simpler_operands(Instruction instruction) const {
    if (dynamic_cast<const ops::Pointwise*>(instruction.op.get()) != nullptr) {
      // A pointwise loop reads a broadcast as it is, so zeros, ones and the like need not be written out.
      for (Id& input : instruction.inputs) {
        const auto copy = made_by(input, "contiguous");
        if (copy && program_.root(copy->inputs[0]).layout.size == 1) input = copy->inputs[0];
      }
    } else if (calls(instruction, "sum")) {
      // Unpooling moves gradients about within their channel, and leaves its sum alone.
      const auto unpool = made_by(instruction.inputs[0], "max_pool_backward");
      if (unpool && keeps_only_channels(instruction)) instruction.inputs[0] = unpool->inputs[0];
    }
    return instruction;
  }

  bool keeps_only_channels(const Instruction& sum) const {
    const kernels::AxisSet all = (kernels::AxisSet{1} << program_.layout(sum.inputs[0]).rank()) - 1;
    return ops::settings_of<ops::SumSettings>(*sum.op)->over.axes == (all ^ 0b10);
  }

  Program& program_;
  Ids readers_, producer_;
  std::unordered_map<Id, Id> masked_unpools_, pooled_by_taps_;  // By the root of a pool's taps.
  // The outputs of the masks counted there. Once one has moved, an earlier relu's may follow the unpooling.
  std::unordered_set<Id> masks_;
};

}  // namespace

void simplify(Program& program) { Simplifier(program).run(); }

}  // namespace xg::compiler
