// What cuDNN and cuBLASLt compute.
#include <cmath>
#include <list>

#include "common.hpp"
#include "kernels/cuda/modes.hpp"
#include "ops/pointwise_op.hpp"

namespace xg {
namespace {

/// Slopes pass through zero, where no relative bound holds.
bool are_close(double actual, double expected) {
  return actual == expected || (std::isnan(actual) && std::isnan(expected)) ||
         (std::isfinite(expected) && std::abs(actual - expected) <= 2e-6 * (1 + std::abs(expected)));
}

double relative_error(const Tensor& actual, const Tensor& exact) {
  const OnDevice device(Device::cpu);
  return number(max(abs(actual - exact)) / max(abs(exact)));
}

}  // namespace

TEST_CASE("convolutions and products keep float32's digits unless TF32 is allowed") {
  const Tensor x = randn({2, 32, 6, 6, 6});
  const Tensor w = randn({32, 32, 3, 3, 3});
  const std::array<std::function<Tensor(const Tensors&)>, 2> functions{
      [](const Tensors& in) { return conv3d(in[0], in[1], {.padding = 1}); },
      [](const Tensors& in) { return matmul(reshape(in[0], {-1, 216}), reshape(in[1], {216, -1})); }};
  for (const auto& f : functions) {
    const Tensors exact =
        on(Device::cpu, [&] { return with_gradients({cast(x, DType::f64), cast(w, DType::f64)}, f); });
    const auto errors = [&](bool tf32) {
      allow_tf32(tf32);
      const Tensors results = on(Device::cuda, [&] { return with_gradients({x, w}, f); });
      allow_tf32(false);
      double worst = 0;
      for (std::size_t i = 0; i < exact.size(); ++i)
        worst = std::max(worst, relative_error(results[i], exact[i]));
      return worst;
    };
    CHECK(errors(false) < 1e-5);
    const double rounded = errors(true);
    CHECK((rounded > 2e-5 && rounded < 5e-3));
  }
}

TEST_CASE("a convolution gives the same bits each time, at any alignment") {
  const Tensor all_x = on_gpu(randn({1 + (3 * 5 * 6 * 7 * 4)}));
  const Tensor x = moveaxis(reshape(slice(all_x, 0, 1, {}), {3, 5, 6, 7, 4}), -1, 1);
  const Tensor w = on_gpu(randn({6, 2, 2, 3, 3}));
  const auto run = [&] {
    return with_gradients({x, w}, [](const Tensors& in) {
      return conv3d(in[0], in[1], {.stride = 2, .groups = 2, .padding = Sides{0, 1, 2, 0, 1, 1}});
    });
  };
  const DeviceReport report;
  check_close(run(), run(), 0);
  for (const char* op : {"conv", "conv_backward_data", "conv_backward_filter"})
    CHECK(calls(report, op, "cuDNN") == 2);
  check_same_on_both(run, 1e-5);
}

TEST_CASE("products of every layout run on cuBLASLt") {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const auto layouts = [&](Index rows, Index columns) {
      return Tensors{randn({rows, columns}, dtype),
                     transpose(randn({columns, rows}, dtype)),
                     slice(randn({rows, columns + 3}, dtype), 1, 1, columns + 1),
                     flip(randn({rows, columns}, dtype), 0),
                     randn({3, 2, rows, columns}, dtype),
                     swapaxes(randn({3, rows, 2, columns}, dtype), 1, 2),
                     randn({3, 1, rows, columns}, dtype)};
    };
    for (const Tensor& a : layouts(5, 7)) {
      for (const Tensor& b : layouts(7, 3)) {
        const DeviceReport report;
        check_same_on_both([&] { return Tensors{matmul(a, b)}; }, dtype == DType::f32 ? 2e-6 : 1e-14);
        CHECK(calls(report, "matmul", "cuBLASLt") == 1);
      }
    }
  }
  const Tensor many = randn({70000, 2, 2});
  check_same_on_both([&] { return Tensors{matmul(many, many)}; }, 2e-6);
}

TEST_CASE("the 19 modes agree with the CPU, NaN included") {
  const bool drops_nan = std::getenv("XGRAD_MOCK_FAULT") != nullptr;
  const Tensor special = tensor({0.0F, -0.0F, 100.0F, -100.0F, table::inf, -table::inf, table::nan});
  for (const std::string_view name : kernels::cuda::pointwise_modes) {
    CAPTURE(name);
    static std::list<ops::Pointwise> ops;
    const ops::Pointwise& op = ops.emplace_back(name);
    const bool has_parameter = name.starts_with("elu") || name.starts_with("softplus");
    for (const auto& [count, parameter] : {std::pair{1024, 1.0}, {1001, 1.0}, {1001, 0.6}}) {
      const Tensor a = concatenate({repeat(special, 7), 3 * randn({count - 49})});
      const Tensor b = concatenate({tile(special, {7}), 3 * randn({count - 49})});
      const auto run = [&, last = parameter] {
        const std::size_t arity = op.formula().arity;
        return arity == 1 ? op(a) : arity == 3 ? op(a, b, last) : has_parameter ? op(a, last) : op(a, b);
      };
      const DeviceReport report;
      const Tensor actual = on(Device::cuda, run);
      CHECK(std::ranges::equal(numbers(actual), numbers(on(Device::cpu, run)), are_close));
      const bool by_cudnn = calls(report, name, "cuDNN") == 1;
      CHECK(by_cudnn != (calls(report, name, "generated kernel") == 1));
      if (is_mock())
        CHECK(by_cudnn == (name != "tanh" && (parameter == 1 || !has_parameter) &&
                           !(drops_nan && name.ends_with("imum"))));
      if (!is_mock() && count == 1024)
        MESSAGE(name, by_cudnn ? " runs on cuDNN" : " differs on cuDNN, and is generated");
    }
  }
}

TEST_CASE("activations and their gradients reach their modes") {
  using Activation = Tensor (*)(const Tensor&);
  const Tensor x = on_gpu(randn({6, 50}));
  const std::array<Activation, 7> activations{relu,
                                              tanh,
                                              sigmoid,
                                              silu,
                                              [](const Tensor& y) { return elu(y); },
                                              [](const Tensor& y) { return gelu(y); },
                                              [](const Tensor& y) { return softplus(y); }};
  const DeviceReport report;
  for (const Activation f : activations)
    check_same_on_both([&] { return with_gradients({x}, [&](const Tensors& in) { return f(in[0]); }); },
                       2e-6);
  for (kernels::cuda::PointwiseMode mode = 5; mode < kernels::cuda::pointwise_modes.size(); ++mode) {
    const std::string_view name = kernels::cuda::pointwise_modes[mode];
    CHECK_MESSAGE(
        calls(report, name, kernels::cuda::agrees_with_cpu(mode) ? "cuDNN" : "generated kernel") == 1, name);
  }
}

TEST_CASE("relu, add and multiply run on cuDNN beyond 2^19 elements") {
  const OnDevice device(Device::cuda);
  for (const Index count : {Index{1} << 19, (Index{3} << 19) + 77}) {
    const Tensor x = on_gpu(arange(-5, count - 5, 1, DType::f32));
    const DeviceReport report;
    const Tensors results{relu(x), x + x, x * x};
    CHECK(calls(report, "", "cuDNN") == 3);
    const OnDevice reference_device(Device::cpu);
    check_close(results, {relu(x), x + x, x * x}, 0);
  }
}

TEST_CASE("tanh is as accurate as on the CPU") {
  const Tensor x = linspace(-5, 5, 10000);
  const Tensor expected = on(Device::cpu, [&] { return tanh(cast(x, DType::f64)); });
  CHECK(relative_error(on(Device::cuda, [&] { return tanh(x); }), expected) < 3e-7);
}

TEST_CASE("long reductions are split, along either axis") {
  const Tensor x = randn({3, 9001});
  const auto reductions = [](const Tensor& y, Index axis) {
    return Tensors{sum(y),
                   mean(y, axis),
                   max(y, axis),
                   argmin(y, axis),
                   norm(cast(y, DType::f64)),
                   softmax(y, axis),
                   y - mean(y, axis, {.keepdims = true})};
  };
  for (const Index axis : {0, 1}) {
    const Tensor y = axis == 1 ? x : contiguous(transpose(x));
    check_same_on_both([&] { return reductions(y, axis); }, 2e-6);
    check_same_on_both([&] { return compile(reductions)(y, axis); }, 2e-6);
  }
}

}  // namespace xg
