#include "ops/require.hpp"

#include "kernels/cpu/copy.hpp"
#include "kernels/dispatch.hpp"
#include "ops/cuts.hpp"
#include "ops/settings.hpp"

namespace xg::ops {
namespace {

class Require : public OpWith<Demand, linear_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return settings.op; }
  void compute(ComputeContext& ctx) const override {
    const Array& out = ctx.output_array(0);
    kernels::copy(ctx.input_array(0), out);
    const kernels::Packed packed(ctx.input_array(1));
    const std::string_view holds(packed.as<char>(), out.size);
    if (const std::size_t at = holds.find('\0'); at != std::string_view::npos) {
      kernels::with_number(out.dtype, [&]<class T> { settings.refuse(+out.as<T>()[at]); });
    }
  }
  void grad(GradientContext& ctx) const override { ctx.set_input_grad(0, ctx.output_grad(0)); }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
  std::optional<Cut> cut(const ComputeContext& ctx) const override { return cut_as_broadcast(ctx); }
};

}  // namespace

Tensor require(std::string_view op, const Tensor& x, const Tensor& holds, std::string_view demand) {
  return call(make_op<Require>(Demand{op, demand}), x, holds);
}

}  // namespace xg::ops
