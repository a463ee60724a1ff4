// The real cuDNN, on the stub driver, for each described card.
#include "cards.hpp"
#include "stub_driver.hpp"
#include "support.hpp"

namespace xg::kernels::cuda {
namespace {

/// Returns the launches that reached the driver. The call then fails, since CUDA's runtime cannot start.
LaunchCounts execute_plan(const CudnnPlan& plan, const Card& card, std::size_t array_count) {
  // No handle can be created without a GPU. Execution reads only the architecture from its first fields.
  std::vector<int> handle(1 << 14);
  std::fill_n(handle.begin(), 64, 10 * card.architecture);
  std::vector<void*> addresses;
  for (std::size_t i = 1; i <= array_count + 1; ++i) addresses.push_back(reinterpret_cast<void*>(i << 40));
  *get_launch_counts() = {};
  CHECK_FAILS("cannot execute a plan",
              plan.execute(reinterpret_cast<cudnnHandle_t>(handle.data()),
                           std::span(addresses).first(array_count), addresses.back()));
  return *get_launch_counts();
}

Convolution describe_convolution(Convolution::Role result, Index batch, Index channels, Index side,
                                 int rank) {
  const WindowAxis axis{side, side, 3, 1, 1, 1, 1};
  return {result, DType::f32, batch, channels, channels, 1, {rank == 3 ? axis : WindowAxis(), axis, axis}};
}

}  // namespace

TEST_CASE("every pointwise mode launches a legal grid") {
  for (const Card& card : cards) {
    CAPTURE(card.name);
    const Descriptor properties = card.make_descriptor();
    const auto check_launch = [&](PointwiseMode mode, Index count, Index alignment) {
      INFO(pointwise_modes[mode], " of ", count, " elements, aligned to ", alignment);
      const CudnnPlan plan = plan_pointwise(card.make_target(properties), mode, count, alignment);
      const LaunchCounts launches = execute_plan(plan, card, arity_of(mode) + 1);
      // Later versions, such as 9.30, query CUDA's runtime first, and so fail before the launch.
      if (cudnnGetVersion() / 100 == 919) CHECK(launches.legal == 1);
      CHECK(launches.illegal == 0);
    };
    for (PointwiseMode mode = 0; mode < pointwise_modes.size(); ++mode)
      check_launch(mode, Index{1} << 30, mode % 2 == 0 ? 16 : 4);
    check_launch(0, pointwise_row_length, 4);
    check_launch(1, Index{1} << 19, 16);
  }
}

// cuDNN launches its precompiled kernels through CUDA's runtime, so their grids do not reach the driver. It
// checks them as it finalizes the plan, and large.cpp runs such sizes on a GPU.
TEST_CASE("convolutions of up to 2^30 elements get plans, and launch no illegal grid") {
  for (const Card& card : cards) {
    CAPTURE(card.name);
    const Descriptor properties = card.make_descriptor();
    for (const auto result : {Convolution::x, Convolution::y, Convolution::w}) {
      for (const auto& convolution :
           {describe_convolution(result, 2, 32, 256, 3), describe_convolution(result, 1, 1, 1024, 3),
            describe_convolution(result, 1, 4, 16384, 2), describe_convolution(result, 1 << 22, 16, 4, 2)}) {
        const CudnnPlan plan = plan_convolution(card.make_target(properties), convolution, 16);
        CHECK(plan.workspace_bytes <= card.memory_bytes / 4);
        CHECK(execute_plan(plan, card, 3).illegal == 0);
      }
    }
  }
}

TEST_CASE("the convolutions of U-Nets and VGG do not get cuDNN's last-resort engine on an H100") {
  const Descriptor properties = h100.make_descriptor();
  for (const auto result : {Convolution::x, Convolution::y, Convolution::w}) {
    for (const auto& convolution :
         {describe_convolution(result, 2, 32, 128, 3), describe_convolution(result, 4, 64, 96, 3),
          describe_convolution(result, 16, 64, 512, 2), describe_convolution(result, 64, 64, 224, 2)})
      CHECK(plan_convolution(h100.make_target(properties), convolution, 16).engine != 0);
  }
}

}  // namespace xg::kernels::cuda
