#include <mutex>

#include "graph/cell.hpp"
#include "graph/deferral.hpp"
#include "graph/residence.hpp"
#include "kernels/cpu/copy.hpp"

namespace xg {
namespace detail {
namespace {

class Assign : public Op {
 public:
  Assign() : Op({.differentiable = false, .pure = true, .overwrites = true}) {}
  std::string_view name() const override { return "assign"; }
  void infer(InferContext& ctx) const override {
    const Array& cell = ctx.input(0);
    const Array& value = ctx.input(1);
    if (value.shape != cell.shape || value.dtype != cell.dtype) {
      fail(name(), "the Variable is ", cell.dtype, ' ', cell.shape, " and the value is ", value.dtype, ' ',
           value.shape, "; a Variable keeps its shape and dtype, so cast or broadcast the value");
    }
  }
  void compute(ComputeContext& ctx) const override {
    kernels::copy(ctx.input_array(1), ctx.input_mut_array(0));
  }
};

}  // namespace

OpHandle assign_op() { return the_op<Assign>(); }

}  // namespace detail

Variable::Variable(const Tensor& initial) {
  detail::require_elements("Variable", detail::node_of(initial));
  detail::will_read_on_host(detail::node_of(initial));
  cell_ = std::make_shared<detail::Cell>(detail::node_of(initial));
  id_ = cell_->id;
}

Tensor Variable::value() const {
  for (detail::Deferral* deferral = detail::Deferral::innermost(); deferral != nullptr;
       deferral = deferral->outer()) {
    if (Tensor pending = deferral->read(*this); pending.defined()) return pending;
  }
  const std::scoped_lock lock(*cell_);
  return cell_->value;
}

void Variable::assign(const Tensor& value) const {
  detail::call_writing(detail::assign_op(), {detail::write(*this), detail::read(value)});
}

const Shape& Variable::shape() const { return cell_->layout.shape(); }
DType Variable::dtype() const { return cell_->layout.dtype(); }

}  // namespace xg
