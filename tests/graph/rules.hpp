#pragma once
#include <functional>

#include "support.hpp"
#include "xgrad/builder.hpp"

namespace xg {

/// A user's op whose rules a test fills in. By default it copies input 0 and has no derivative.
struct Rules : Op {
  std::function<void(InferContext&)> on_infer;
  std::function<void(ComputeContext&)> on_compute = [](ComputeContext& ctx) {
    tensor(ctx.input_array(0)).copy_to(ctx.output_array(0));
  };
  std::function<void(GradientContext&)> on_grad;

  std::string_view name() const override { return "custom"; }
  void infer(InferContext& ctx) const override { on_infer ? on_infer(ctx) : Op::infer(ctx); }
  void compute(ComputeContext& ctx) const override { on_compute(ctx); }
  void grad(GradientContext& ctx) const override { on_grad ? on_grad(ctx) : Op::grad(ctx); }
};

inline Tensor apply(const Rules& op, const std::vector<Input>& inputs) {
  return TensorBuilder(op).set_inputs(inputs).build();
}

/// Output k of `count` is x^(k + 1), for a float64 x.
inline std::vector<Tensor> powers(const Tensor& x, Index count) {
  Rules op;
  op.on_infer = [=](InferContext& ctx) {
    for (Index k = 0; k < count; ++k) ctx.add_output(ctx.input(0).shape, DType::f64);
  };
  op.on_compute = [=](ComputeContext& ctx) {
    for (Index k = 0; k < count; ++k) pow(borrow(ctx.input_array(0)), k + 1).copy_to(ctx.output_array(k));
  };
  op.on_grad = [=](GradientContext& ctx) {
    ctx.set_input_grad(0, ctx.output_grad(0));
    for (Index k = 1; k < count; ++k) ctx.set_input_grad(0, (k + 1) * ctx.output(k - 1) * ctx.output_grad(k));
  };
  return TensorBuilder(op).set_inputs({x}).build_all();
}

}  // namespace xg
