#include "ops/random.hpp"

#include <mutex>

#include "graph/cell.hpp"
#include "graph/deferral.hpp"
#include "graph/placement.hpp"
#include "kernels/cpu/copy.hpp"
#include "kernels/philox.hpp"
#include "ops/cudnn_dropout.hpp"
#include "ops/settings.hpp"

namespace xg {
namespace ops {
namespace {

using kernels::Distribution;

class NextKey : public Op {
 public:
  NextKey() : Op({.differentiable = false, .pure = true, .overwrites = true}) {}
  std::string_view name() const override { return "next_key"; }
  void infer(InferContext& ctx) const override { ctx.add_output({}, DType::i64); }
  void compute(ComputeContext& ctx) const override {
    const std::uint64_t seed = ctx.input_array(0).as<std::uint64_t>()[0];
    const std::uint64_t draws = ctx.input_array(0).as<std::uint64_t>()[1];
    *ctx.output_array(0).as<std::uint64_t>() = kernels::derive_key(seed, draws);
    ctx.input_mut_array(0).as<std::uint64_t>()[0] = seed;
    ctx.input_mut_array(0).as<std::uint64_t>()[1] = draws + 1;
  }
};

/// Takes keys and row numbers of one shape.
class KeyOfRow : public Op {
 public:
  KeyOfRow() : Op(constant_traits) {}
  std::string_view name() const override { return "key_of_row"; }
  void compute(ComputeContext& ctx) const override {
    const kernels::Packed keys(ctx.input_array(0));
    const kernels::Packed rows(ctx.input_array(1));
    const Array& out = ctx.output_array(0);
    for (Index i = 0; i < out.size; ++i)
      out.as<std::uint64_t>()[i] =
          kernels::derive_key(keys.as<std::uint64_t>()[i], rows.as<std::uint64_t>()[i]);
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
};

class Draw : public OpWith<DrawSettings, constant_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override {
    return std::array{"rand", "randn", "random_bits"}[static_cast<std::size_t>(settings.distribution)];
  }
  void infer(InferContext& ctx) const override {
    ctx.add_output(ctx.input(0).shape.joined(settings.shape), settings.dtype);
  }
  void compute(ComputeContext& ctx) const override {
    kernels::fill_random(settings.distribution, ctx.input_array(0), ctx.output_array(0));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
};

Tensor initial_state(std::uint64_t seed) { return tensor({static_cast<Index>(seed), Index{0}}); }

}  // namespace

Tensor next_key(const Generator& generator) {
  detail::Outputs outputs;
  detail::call_into(outputs, the_op<NextKey>(), std::array{detail::write(generator.state())});
  return key_for_row(outputs.take(0));
}

Tensor key_for_row(Tensor key) {
  for (detail::Deferral* deferral = detail::Deferral::innermost();
       deferral != nullptr && !deferral->hides_outer_rows(); deferral = deferral->outer()) {
    if (const Tensor row = deferral->row_number(); row.defined()) key = call(the_op<KeyOfRow>(), key, row);
  }
  return key;
}

bool draws_by_row() {
  for (detail::Deferral* deferral = detail::Deferral::innermost(); deferral != nullptr;
       deferral = deferral->outer()) {
    if (deferral->row_number().defined()) return true;
  }
  return false;
}

Tensor draw(std::string_view op, Distribution distribution, const Shape& shape, DType dtype,
            const Generator& generator) {
  if (distribution != Distribution::bits && !is_differentiable(dtype))
    fail(op, "it makes float32 or float64, not ", dtype);
  detail::check_shape(op, shape, dtype);
  return call(make_op<Draw>(DrawSettings{distribution, shape, dtype}), next_key(generator));
}

}  // namespace ops

using namespace ops;

struct Generator::CudnnStates {
  std::mutex mutex;
  std::optional<Variable> variable;
};

Generator::Generator(std::uint64_t seed)
    : state_(initial_state(seed)), cudnn_states_(std::make_shared<CudnnStates>()) {}

void Generator::seed(std::uint64_t seed) const {
  std::unique_lock lock(cudnn_states_->mutex);
  // Under compile the write of `state_` is deferred, so states that were made later would not see it.
  const bool may_be_used = cudnn_states_->variable || (detail::Deferral::innermost() != nullptr &&
                                                       detail::chosen_device() != Device::cpu);
  lock.unlock();
  // This can fail, so it comes before the other write.
  if (const auto states = may_be_used && has_gpu() ? cudnn_states() : std::nullopt)
    states->assign(seeded_cudnn_states(seed));
  state_.assign(initial_state(seed));
}

std::optional<Variable> Generator::cudnn_states() const {
  const std::scoped_lock lock(cudnn_states_->mutex);
  if (!cudnn_states_->variable && detail::chosen_device() != Device::cpu && has_gpu()) {
    detail::Cell& cell = detail::Access::cell(state_);
    std::unique_lock reading(cell);
    const Tensor now = cell.value;
    reading.unlock();
    cudnn_states_->variable.emplace(seeded_cudnn_states(*now.array().as<std::uint64_t>()));
  }
  return cudnn_states_->variable;
}

const Generator& default_generator() {
  static const Generator& generator = *new Generator;  // Never destroyed: other static destructors may draw.
  return generator;
}

Tensor rand(const Shape& shape, DType dtype, const Generator& generator) {
  return draw("rand", Distribution::uniform, shape, dtype, generator);
}

Tensor randn(const Shape& shape, DType dtype, const Generator& generator) {
  return draw("randn", Distribution::normal, shape, dtype, generator);
}

}  // namespace xg
