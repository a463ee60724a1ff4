// What the real cuDNN and NVRTC can show with no GPU: that they accept what we give them.
#include <filesystem>
#include <future>

#include "cards.hpp"
#include "compile/gpu/lowering.hpp"
#include "kernels/cuda/module/compiler.hpp"
#include "ops/networks/conv_cases.hpp"
#include "support.hpp"
#include "xgrad/device.hpp"

namespace xg::kernels::cuda {
namespace {

/// Plans each convolution that runs on the CPU as the GPU would.
struct PlanEach : detail::Watcher {
  void finished(const Op& op, detail::Arrays inputs, detail::Arrays outputs,
                detail::Arrays /*written*/) override {
    const auto* settings = ops::settings_of<ops::ConvSettings>(op);
    if (settings == nullptr) return;
    const Convolution convolution =
        compiler::gpu::convolution_for(*settings, *inputs[0], *inputs[1], *outputs[0]).value();
    for (const Index alignment : {Index{16}, size_of(convolution.dtype)}) {
      const CudnnPlan plan = plan_convolution(h100.make_target(gpu), convolution, alignment);
      if (handle == nullptr) continue;
      if (plan_convolution({.handle = handle, .architecture = 90, .memory_bytes = h100.memory_bytes},
                           convolution, alignment)
              .workspace_bytes != plan.workspace_bytes)
        ++other_workspaces;
    }
    ++by_result[convolution.result];
  }
  Descriptor gpu = h100.make_descriptor();
  cudnnHandle_t handle = nullptr;  ///< If there is one, it plans with that too.
  std::array<int, 3> by_result{};
  int other_workspaces = 0;
};

void differentiate(const Tensor& x, const Tensor& w, const auto& convolve) {
  const xg::Graph graph;
  graph.grad(sum(convolve(x, w)), x, w);
}

void check_conv3d_cases(const PlanEach& planned) {
  for (const table::Case& given : table::conv3d_cases()) {
    CAPTURE(given.line);
    for (const DType dtype : {DType::f32, DType::f64})
      differentiate(ones(given.x, dtype), ones(given.w, dtype),
                    [&](const Tensor& x, const Tensor& w) { return conv3d(x, w, given.options); });
  }
  CHECK(planned.by_result == std::array{400, 400, 400});
}

}  // namespace

TEST_CASE("conv3d cases reach plans for an H100 in all three directions") {
  PlanEach planned;
  check_conv3d_cases(planned);
}

TEST_CASE("this GPU gets plans with a handle, and from its description") {
  const OnDevice watched(Device::cpu);
  const auto handle = created<Owned<cudnnHandle_t, cudnnDestroy>>("start cuDNN", cudnnCreate);
  PlanEach planned;
  planned.handle = handle.get();
  planned.gpu = Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                    .set(CUDNN_ATTR_DEVICEPROP_HANDLE, CUDNN_TYPE_HANDLE, planned.handle)
                    .finalize();
  std::string json(1 << 14, '\0');
  json.resize(planned.gpu.read(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(json),
                               json.data()));
  MESSAGE(json);
  check_conv3d_cases(planned);
  MESSAGE(planned.other_workspaces, " plans ask for another workspace with a handle");
}

TEST_CASE("conv3d's lower and transposed forms reach plans too") {
  PlanEach planned;
  for (const bool tf32 : {true, false}) {
    tf32_is_allowed = tf32;
    differentiate(ones({4, 6, 50}), ones({8, 3, 5}),
                  [](const Tensor& x, const Tensor& w) { return conv1d(x, w, {.stride = 2, .groups = 2}); });
    differentiate(ones({32, 1, 28, 28}), ones({16, 1, 3, 3}),
                  [](const Tensor& x, const Tensor& w) { return conv2d(x, w, {.padding = 1}); });
    differentiate(ones({2, 64, 14, 14}), ones({64, 32, 3, 3}), [](const Tensor& x, const Tensor& w) {
      return conv_transpose2d(x, w, {.stride = 2, .output_padding = 1});
    });
  }
  CHECK(planned.by_result == std::array{6, 6, 6});
}

TEST_CASE("NVRTC compiles every kernel that ran on the mock, for sm_80 and sm_90") {
  // Starting a program costs more than a kernel does, so many share one.
  constexpr std::size_t per_program = 40;
  std::vector<std::string> programs;
  std::size_t kernels = 0;
  for (const auto& file : std::filesystem::directory_iterator(KERNEL_FOLDER)) {
    if (file.path().extension() != ".cu") continue;
    std::string source = printed(std::ifstream(file.path()).rdbuf());
    const std::string name = "k" + std::to_string(kernels);
    source.replace(source.find(" run("), 4, ' ' + name);
    if (kernels++ % per_program == 0) programs.emplace_back();
    programs.back() += "namespace of_" + name + " {\n" + source + "}\n";
  }
  MESSAGE(kernels, " kernels");
  REQUIRE(kernels > 100);
  const auto compile_all = [&](int architecture) {
    for (const std::string& program : programs) compile_kernel(program, architecture);
  };
  auto older = std::async(std::launch::async, compile_all, 80);
  CHECK_NOTHROW(compile_all(90));
  CHECK_NOTHROW(older.get());
  CHECK_FAILS("cannot compile a kernel", compile_kernel("int64_t x;", 90));
}

}  // namespace xg::kernels::cuda
