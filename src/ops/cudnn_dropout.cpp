#include "ops/cudnn_dropout.hpp"

#include "graph/deferral.hpp"
#include "graph/placement.hpp"

#include "ops/random.hpp"
#include "ops/settings.hpp"

namespace xg::ops {
namespace {

using kernels::cuda::stream;

template <const OpTraits& op_traits>
class MaskOp : public OpWith<CudnnDropout, op_traits> {
 public:
  using MaskOp::OpWith::OpWith;
  std::string_view name() const override { return "dropout"; }
  void compute(ComputeContext& /*ctx*/) const override {
    fail(name(), "only the GPU can use a mask of cuDNN's");
  }
};

Tensor apply_mask(const Tensor& x, double rate, const Tensor& reserve);

/// For one mask this is linear, and its own transpose.
class ApplyMask : public MaskOp<linear_traits> {
 public:
  using MaskOp::MaskOp;
  void grad(GradientContext& ctx) const override {
    ctx.set_input_grad(0, apply_mask(ctx.output_grad(0), settings.rate, ctx.input(1)));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    const Tensor ones = broadcast_to(as_dtype(name(), 1, ctx.input(0).dtype()), ctx.row_shape(0));
    return {chain(apply_mask(ones, settings.rate, ctx.input(1)), ctx.input(0))};
  }
};

Tensor apply_mask(const Tensor& x, double rate, const Tensor& reserve) {
  return call(make_op<ApplyMask>(CudnnDropout{rate, false}), x, reserve);
}

constexpr OpTraits draw_traits{.reads = Reads::outputs, .pure = true};

class DrawMask : public MaskOp<draw_traits> {
 public:
  using MaskOp::MaskOp;
  void infer(InferContext& ctx) const override {
    const Array& x = ctx.input(0);
    ctx.add_output(x.shape, x.dtype);
    ctx.add_output({stream().dropout_reserve_bytes({x.dtype, x.size, settings.rate})}, DType::u8);
  }
  void grad(GradientContext& ctx) const override {
    ctx.set_input_grad(0, apply_mask(ctx.output_grad(0), settings.rate, ctx.output(1)));
  }
};

}  // namespace

bool suits_cudnn(const Tensor& x, double rate) {
  if (!detail::calls_are_placed.load(std::memory_order_relaxed)) return false;
  // The choice cannot follow the operand, or `compile` would change the masks. This many elements take any
  // program to the GPU.
  constexpr Index fewest_unasked = 1 << 20;
  const Device device = detail::chosen_device();
  const bool is_wanted =
      device == Device::cuda || (device == Device::automatic && x.size() >= fewest_unasked);
  // cuDNN takes the rate as a float32, and counts in int32.
  return is_wanted && rate <= 0.999 && x.size() > 0 && x.size() <= INT32_MAX && !draws_by_row();
}

Tensor cudnn_dropout(const Tensor& x, double rate, const Variable& states) {
  // A checkpoint cannot make a call again that wrote, so there the mask is drawn apart from its use.
  const bool will_replay = detail::is_recording() && detail::Recording::current()->replays_since;
  detail::Outputs outputs;
  detail::call_into(outputs, make_op<DrawMask>(CudnnDropout{rate, true}),
                    std::array{detail::read(x), detail::write(states)}, {.differentiable = !will_replay});
  return will_replay ? apply_mask(x, rate, outputs.take(1)) : outputs.take(0);
}

Tensor seeded_cudnn_states(std::uint64_t seed) {
  Tensor states = detail::uninitialized({stream().dropout_state_bytes()}, DType::u8);
  stream().seed_dropout(will_write_on_gpu(detail::node_of(states), false).start, seed);
  did_write_on_gpu(detail::node_of(states));
  return states;
}

}  // namespace xg::ops
