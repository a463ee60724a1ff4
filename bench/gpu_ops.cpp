// Times single eager ops with their gradients on the GPU, as lines of JSON. peers/gpu_ops.py has the same
// cases for PyTorch. The optional argument is a regular expression that selects cases by name.
#include <functional>
#include <print>
#include <regex>

#include "timing.hpp"
#include "xgrad/device.hpp"
#include "xgrad/graph.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/ops.hpp"

namespace {

using namespace xg;
using Tensors = std::vector<Tensor>;

struct Case {
  std::string name;
  std::vector<Shape> shapes;
  std::function<Tensor(const Tensors&)> function;
};

#define OP(...) [=](const Tensors& x) { return __VA_ARGS__; }

std::vector<Case> make_cases() {
  std::vector<Case> cases;
  for (const Index exponent : {12, 18, 22, 26}) {
    const std::vector<Shape> shapes{{Index{1} << exponent}};
    cases.push_back({std::format("relu 2^{}", exponent), shapes, OP(relu(x[0]))});
    cases.push_back({std::format("dropout 2^{}", exponent), shapes, OP(dropout(x[0], 0.3))});
    cases.push_back({std::format("sin 2^{}", exponent), shapes, OP(sin(x[0]))});
  }
  for (const auto [batch, channels, side] : {std::array<Index, 3>{8, 16, 16}, {2, 32, 64}, {2, 32, 128}}) {
    cases.push_back({std::format("conv3d {}x{}x{}^3", batch, channels, side),
                     {{batch, channels, side, side, side}, {channels, channels, 3, 3, 3}},
                     OP(conv3d(x[0], x[1], {.padding = 1}))});
  }
  const Tensor indices = randint(0, 50000, {131072});
  const Shape volumes{2, 32, 64, 64, 64};
  const Shape heads{8, 8, 1024, 64};
  cases.append_range(std::vector<Case>{
      {"matmul 2048", {{2048, 2048}, {2048, 2048}}, OP(matmul(x[0], x[1]))},
      {"softmax 8192x1024", {{8192, 1024}}, OP(softmax(x[0], -1))},
      {"layer_norm 8192x1024", {{8192, 1024}, {1024}, {1024}}, OP(layer_norm(x[0], {1024}, x[1], x[2]))},
      {"batch_norm 64x64x56^2", {{64, 64, 56, 56}, {64}, {64}}, OP(batch_norm(x[0], x[1], x[2]))},
      {"instance_norm 2x32x64^3", {volumes}, OP(instance_norm(x[0]))},
      {"max_pool3d 2x32x64^3", {volumes}, OP(max_pool3d(x[0], 2))},
      {"trilinear 2x32x32^3",
       {{2, 32, 32, 32, 32}},
       OP(interpolate(x[0], {.scale_factor = 2, .mode = Interpolation::linear}))},
      {"column sum 65536x256", {{65536, 256}}, OP(sum(x[0], 0))},
      {"transpose 4096^2", {{4096, 4096}}, OP(contiguous(transpose(x[0])))},
      {"cumsum 4096^2", {{4096, 4096}}, OP(cumsum(x[0], 1))},
      {"embedding 131072x64", {{50000, 64}}, OP(embedding(indices, x[0]))},
      {"attention 8x8x1024x64",
       {heads, heads, heads},
       OP(scaled_dot_product_attention(x[0], x[1], x[2], {.causal = true}))}});
  return cases;
}

double measure_seconds(const Case& op) {
  Tensors inputs;
  for (const Shape& shape : op.shapes) inputs.push_back(randn(shape));
  const Tensor cotangent = randn(op.function(inputs).shape());
  const auto step = [&] {
    const Graph graph;
    graph.grad(sum(op.function(inputs) * cotangent), inputs);
  };
  return bench::median_seconds(step, 3);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::regex pattern(argc > 1 ? argv[1] : "");
  const OnDevice device(Device::cuda);
  bench::finish_queued_work = synchronize;
  for (const Case& op : make_cases()) {
    if (!std::regex_search(op.name, pattern)) continue;
    std::println(R"({{"case": "{}", "us": {:.2f}}})", op.name, 1e6 * measure_seconds(op));
    std::fflush(stdout);
  }
} catch (const std::exception& error) {
  std::println(stderr, "{}", error.what());
  return 1;
}
