#pragma once
#include <concepts>
#include <iosfwd>
#include <variant>
#include <vector>

#include "xgrad/op.hpp"
#include "xgrad/variable.hpp"

namespace xg {

/// An edge from an op to an operand.
class Input {
 public:
  /// Immutable: the op gets a read-only view.
  Input(Tensor tensor) : operand_(std::move(tensor)) {}
  /// Immutable: what the Variable holds now.
  Input(const Variable& variable) : operand_(variable.value()) {}
  /// Mutable: the op gets a writable view.
  static Input mut(const Variable& variable) { return Input(std::make_shared<const Variable>(variable)); }

  bool is_mutable() const { return operand_.index() == 1; }
  /// The tensor, or what a mutable Input's Variable holds now.
  Tensor as_tensor() const { return is_mutable() ? std::get<1>(operand_)->value() : std::get<0>(operand_); }

  /// Prints "Input(mut float32 (2, 3))".
  friend std::ostream& operator<<(std::ostream& out, const Input& input);

 private:
  friend class TensorBuilder;
  explicit Input(std::shared_ptr<const Variable> variable) : operand_(std::move(variable)) {}

  std::variant<Tensor, std::shared_ptr<const Variable>> operand_;
};

/// Calls an op: `TensorBuilder(Cube{}).set_inputs({x}).build()`.
class TensorBuilder {
 public:
  template <std::derived_from<Op> Concrete>
  explicit TensorBuilder(Concrete op) : op_(std::make_shared<Concrete>(std::move(op))) {}
  explicit TensorBuilder(OpHandle op);

  TensorBuilder& set_inputs(std::vector<Input> inputs) {
    inputs_ = std::move(inputs);
    return *this;
  }
  /// With `false` the outputs are constants, and the op needs no `grad`.
  TensorBuilder& set_differentiable(bool differentiable) {
    differentiable_ = differentiable;
    return *this;
  }

  /// Runs an op that has one output.
  Tensor build() const;
  /// Runs an op that has any number of outputs, or none.
  std::vector<Tensor> build_all() const;

 private:
  std::vector<Tensor> run(bool needs_one_output) const;

  OpHandle op_;
  std::vector<Input> inputs_;
  bool differentiable_ = true;
};

}  // namespace xg
