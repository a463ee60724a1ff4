#include "kernels/cpu/copy.hpp"
#include "ops/common.hpp"
#include "ops/cuts.hpp"
#include "ops/gather.hpp"
#include "xgrad/index.hpp"
#include "xgrad/sequences.hpp"

namespace xg {

using namespace ops;

namespace {

constexpr std::string_view op = "embedding";

/// Passes on indices that are below the setting. `take` alone would count a negative one from the end.
class CheckSymbols : public OpWith<Index, constant_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return op; }
  void compute(ComputeContext& ctx) const override {
    const Array& out = ctx.output_array(0);
    kernels::copy(ctx.input_array(0), out);
    for (const Index symbol : std::span(out.as<Index>(), out.size)) {
      if (symbol < 0 || symbol >= settings) fail_symbol(symbol, settings);
    }
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
  std::optional<Cut> cut(const ComputeContext& ctx) const override { return cut_first_axes(ctx); }
};

}  // namespace

Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options) {
  if (weight.rank() != 2) fail(op, "the weight has shape ", weight.shape(), "; it must be (symbols, width)");
  const Index count = weight.size(0);
  const Index padding = options.padding_idx.value_or(0);
  if (options.padding_idx && (padding < -count || padding >= count))
    fail(op, "padding_idx is ", padding, ", which is out of range for ", count, " symbols");
  const Tensor symbols = call(make_op<CheckSymbols>(count), as_indices(op, "the indices", indices));
  Tensor rows = take(weight, symbols, 0);
  if (!options.padding_idx) return rows;
  const Tensor is_padding = symbols == (padding + count) % count;
  return where(expand_dims(is_padding, -1), stop_gradient(rows), rows);
}

}  // namespace xg
