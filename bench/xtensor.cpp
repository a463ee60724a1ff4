// Times the way in from xtensor against a copy, and an op over xtensor views against the same op over
// pointers.
#include "xgrad/xtensor.hpp"

#include <print>

#include "timing.hpp"
#include "xgrad/builder.hpp"
#include "xgrad/mdspan.hpp"
#include "xgrad/random.hpp"

namespace {

using namespace xg;

template <auto kernel>
struct Cube : Op {
  std::string_view name() const override { return "cube"; }
  void compute(ComputeContext& ctx) const override { kernel(ctx); }
};

void cube_pointers(ComputeContext& ctx) {
  const float* x = ctx.input_array(0).as<float>();
  float* y = ctx.output_array(0).as<float>();
  for (Index i = 0, count = ctx.input_array(0).size; i < count; ++i) y[i] = x[i] * x[i] * x[i];
}

void cube_views(ComputeContext& ctx) {
  const auto x = ctx.input<float>(0);
  ctx.output<float>(0) = x * x * x;
}

void cube_mdspans(ComputeContext& ctx) {
  const auto x = ctx.input_span<float, 2>(0);
  const auto y = ctx.output_span<float, 2>(0);
  for (Index i = 0; i < x.extent(0); ++i) {
    for (Index j = 0; j < x.extent(1); ++j) y[i, j] = x[i, j] * x[i, j] * x[i, j];
  }
}

template <auto kernel>
double time_op(const Tensor& x) {
  return bench::median_seconds([&] { TensorBuilder(Cube<kernel>()).set_inputs({x}).build(); }, 15);
}

double time_input(const auto& source) {
  return bench::median_seconds([&] { tensor(source); }, 15);
}

}  // namespace

int main() {
  for (const Shape& shape : {Shape{10, 100}, Shape{1000, 1000}}) {
    const auto print_row = [&](std::string_view name, double seconds, double baseline_seconds) {
      std::println("{:8} elements  {:22} {:9.3f} us  {:.2f}x", shape.product(), name, 1e6 * seconds,
                   seconds / baseline_seconds);
    };
    const Tensor x = rand(shape);
    const xt::xarray<float> dynamic_rank = x.to_xarray<float>();
    const xt::xtensor<float, 2> fixed_rank = dynamic_rank;
    const double copy_seconds = time_input(x.array());
    print_row("tensor(Array)", copy_seconds, copy_seconds);
    print_row("tensor(xarray)", time_input(dynamic_rank), copy_seconds);
    print_row("tensor(xtensor)", time_input(fixed_rank), copy_seconds);
    const double pointer_seconds = time_op<cube_pointers>(x);
    print_row("op over pointers", pointer_seconds, pointer_seconds);
    print_row("op over views", time_op<cube_views>(x), pointer_seconds);
    print_row("op over mdspans", time_op<cube_mdspans>(x), pointer_seconds);
  }
}
