#include "xgrad/builder.hpp"

#include <ostream>

#include "graph/call.hpp"

namespace xg {

std::ostream& operator<<(std::ostream& out, const Input& input) {
  const Tensor operand = input.as_tensor();
  return out << "Input(" << (input.is_mutable() ? "mut " : "") << operand.dtype() << ' ' << operand.shape()
             << ')';
}

TensorBuilder::TensorBuilder(OpHandle op) : op_(std::move(op)) {
  if (op_ == nullptr) fail("TensorBuilder", "the op is a null pointer");
}

Tensor TensorBuilder::build() const { return std::move(run(true).front()); }
std::vector<Tensor> TensorBuilder::build_all() const { return run(false); }

std::vector<Tensor> TensorBuilder::run(bool needs_one_output) const {
  kernels::PoolVector<detail::Argument> operands;
  operands.reserve(inputs_.size());
  for (const Input& input : inputs_) {
    operands.push_back(input.is_mutable() ? detail::write(*std::get<1>(input.operand_))
                                          : detail::read(std::get<0>(input.operand_)));
  }
  detail::Outputs outputs;
  detail::call_into(outputs, op_, operands,
                    {.differentiable = differentiable_, .needs_one_output = needs_one_output});
  return outputs.take_all();
}

}  // namespace xg
