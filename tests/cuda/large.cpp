// Sizes beyond the limits of a grid or of int32. These need a GPU with 40 GiB.
#include "common.hpp"

namespace xg {
namespace {

/// Compares the result and gradients of `function` in float32 on the GPU with float64 on the CPU.
void check_against_cpu(const std::vector<Shape>& shapes,
                       const std::function<Tensor(const Tensors&)>& function) {
  const OnDevice default_device(Device::cpu);
  Tensors inputs;
  for (const Shape& shape : shapes) inputs.push_back(randn(shape));
  const auto evaluate = [&](Device device, DType dtype) {
    const OnDevice selected(device);
    Tensors operands;
    for (const Tensor& input : inputs) operands.push_back(cast(input, dtype));
    const Graph graph;
    const Tensor output = function(operands);
    Tensors results = graph.grad(sum(sin(output)), operands);
    results.push_back(output);
    return results;
  };
  check_close(evaluate(Device::cuda, DType::f32), evaluate(Device::cpu, DType::f64), 1e-4);
}

/// A tensor that has its own memory for each element, unlike `full`.
Tensor make_dense(const Shape& shape, double value) { return (rand(shape) * 0) + value; }

void check_constant(const Tensor& x, double expected) {
  CHECK(number(min(x)) == expected);
  CHECK(number(max(x)) == expected);
}

}  // namespace

TEST_CASE("conv3d with an output of more than 2^30 elements") {
  const OnDevice device(Device::cuda);
  check_constant(conv3d(make_dense({25, 1, 100, 375, 128}, 1), ones({10, 1, 3, 3, 10})), 90);
}

TEST_CASE("conv3d with an input of more than 2^31 elements") {
  const OnDevice device(Device::cuda);
  check_constant(conv3d(make_dense({1, 32, 520, 520, 256}, 1), ones({12, 32, 1, 1, 1})), 32);
}

TEST_CASE("softmax and relu of more than 2^31 elements") {
  const OnDevice device(Device::cuda);
  const Tensor x = make_dense({1'100'000'000, 2}, 3);
  check_constant(softmax(x, -1), 0.5);
  check_constant(relu(x), 3);
}

TEST_CASE("relu of every size up to 2^30, placed automatically") {
  for (Index rows = 1 << 10; rows <= 1 << 21; rows *= 2) {
    for (const Index extra_rows : {0, 3})
      check_constant(relu(matmul(ones({rows + extra_rows, 33}), ones({33, 511}))), 33);
  }
}

TEST_CASE("convolutions with a flat volume, an odd batch and a long filter") {
  check_against_cpu({{1, 1, 256, 256, 4}, {64, 1, 5, 5, 5}, {1, 64, 1, 1, 1}}, [](const Tensors& x) {
    return conv3d(conv3d(x[0], x[1] / 11, {.padding = 2}), x[2] / 8);
  });
  check_against_cpu({{33, 4, 8, 9, 10}, {8, 4, 3, 3, 3}},
                    [](const Tensors& x) { return conv3d(x[0], x[1] / 10); });
  check_against_cpu({{72, 1, 400, 60}, {1, 1, 401, 1}}, [](const Tensors& x) {
    return conv2d(x[0], x[1] / 20, {.padding_style = PaddingStyle::same});
  });
}

TEST_CASE("more than 65,535 rows, batches or channels") {
  check_against_cpu({{70000, 48}, {48}, {48}},
                    [](const Tensors& x) { return layer_norm(x[0], {48}, x[1], x[2]); });
  check_against_cpu({{70000, 3, 5}, {70000, 5, 2}}, [](const Tensors& x) { return matmul(x[0], x[1]); });
  check_against_cpu({{100, 65536}, {65536}, {65536}},
                    [](const Tensors& x) { return batch_norm(x[0], x[1], x[2]); });
  check_against_cpu({{70000, 2, 5, 5}, {3, 2, 3, 3}},
                    [](const Tensors& x) { return conv2d(x[0], x[1] / 4); });
}

TEST_CASE("eager and captured dropout sample independent masks") {
  const OnDevice device(Device::cuda);
  const Tensor x = ones({1 << 21});
  const auto eager = [](const Tensor& input) { return dropout(input, 0.5); };
  const auto compiled = compile(eager);
  Tensor previous = eager(x);
  for (int call = 0; call < 16; ++call) {
    const Tensor current = call % 5 == 4 ? eager(x) : compiled(x);
    // Half of the elements differ, by 2.
    CHECK(std::abs(number(mean(square(current - previous))) - 2) < 0.02);
    previous = current;
  }
}

}  // namespace xg
