// Faults of the GPU and its libraries, injected into the mock. Each runs in a child of its own.
#include "common.hpp"
#include "kernels/cuda/modes.hpp"
#include "subprocess.hpp"
#include "xgrad/optimizers.hpp"

namespace xg {
namespace {

/// Returns the losses and weights. The convolution and the product are large enough for automatic placement.
Tensors train(std::string_view mode) {
  seed(1);
  const Tensor images = randn({16, 16, 16, 16});
  const Tensor labels = randint(0, 128, {16});
  const Variable filters(randn({32, 16, 3, 3}) / 12);
  const Variable weight(randn({128, 8192}) / 90);
  const Adam adam({filters, weight}, {.epsilon = 1e-3});
  std::function<Tensor()> step = [&] {
    const Graph graph;
    const Tensor features = instance_norm(relu(conv2d(images, filters, {.padding = 1})));
    Tensor loss = cross_entropy(linear(flatten(features, 1), weight), labels);
    adam.step(graph.grad(loss, adam.parameters()));
    return loss;
  };
  if (mode == "compile") step = compile(step);
  if (mode == "trace") step = trace(step);
  return {step(), step(), step(), filters, weight};
}

void check_training(double tolerance) {
  for (const std::string_view mode : {"eager", "compile", "trace"}) {
    CAPTURE(mode);
    check_close(train(mode), on(Device::cpu, [&] { return train(mode); }), tolerance);
  }
}

}  // namespace

TEST_CASE("a GPU that fails its self-check is not used, and the reason names the library") {
  for (const auto& [fault, reason] : std::initializer_list<std::pair<const char*, const char*>>{
           {"driver", "[cuda] cannot count"},
           {"allocation", "bytes of GPU memory"},
           {"nvrtc", "[nvrtc] cannot compile"},
           {"kernel_load", "[cuda] cannot load"},
           {"launch", "[cuda] cannot launch"},
           {"illegal_address", "illegal memory access"},
           {"kernel_result", "[nvrtc] the self-check"},
           {"cublas_handle", "[cublas] cannot start"},
           {"cublas_plan", "[cublas] no algorithm"},
           {"cublas_launch", "[cublas] cannot multiply"},
           {"cublas_result", "[cublas] the self-check"},
           {"cudnn_for_cuda_12", "for CUDA 12"},
           {"cudnn_handle", "[cudnn] cannot start"},
           {"cudnn_plan", "[cudnn] no engine"},
           {"cudnn_launch", "[cudnn] cannot execute"},
           {"cudnn_result", "[cudnn] the self-check"}}) {
    CAPTURE(std::string(fault));
    check_in_subprocess([&] {
      const MockFault injected(fault);
      check_training(0);
      CHECK_FALSE(has_gpu());
      CHECK_MESSAGE(describe_gpu().contains(reason), describe_gpu());
      CHECK_FAILS(reason, OnDevice(Device::cuda));
    });
  }
}

TEST_CASE("work that fails on an open GPU runs on the CPU, unless the GPU was forced") {
  for (const char* fault : {"allocation", "nvrtc", "launch", "cublas_plan", "cudnn_plan", "cudnn_launch"}) {
    CAPTURE(std::string(fault));
    check_in_subprocess([&] {
      REQUIRE(has_gpu());
      const MockFault injected(fault);
      check_training(1e-4);
      const OnDevice forced(Device::cuda);
      CHECK_THROWS_AS(train("eager"), Error);
      CHECK_THROWS_AS(train("compile"), Error);
    });
  }
}

TEST_CASE("a program that is too large for the GPU runs on the CPU, and its report says why") {
  check_in_subprocess([] {
    const auto step = compile([](const Tensor& x) { return max(matmul(x, transpose(x))); });
    for (int call = 0; call < 2; ++call) CHECK(number(step(ones({17000, 65}))) == 65);
    CHECK(step.report().text.contains("on the CPU, after [cuda] cannot get"));
  });
}

TEST_CASE("a value that is lost with the GPU is an Error to read") {
  check_in_subprocess([] {
    const Tensor lost = on_gpu(ones({40})) + 1;
    const MockFault injected("illegal_address");
    CHECK_FAILS("illegal memory access", exp(lost));
    CHECK_FAILS("illegal memory access", numbers(lost));
    check_training(1e-4);
  });
}

TEST_CASE("a failure between two launches never applies an update twice") {
  for (const bool is_compiled : {false, true}) {
    for (const bool is_on_host : {false, true}) {
      for (int launch_count = 0; launch_count < 6; ++launch_count) {
        check_in_subprocess([&] {
          const Variable weight(zeros({300, 300}));
          const Variable counter(zeros({3}));
          const Tensor multiplier = on_gpu(ones({3}));
          numbers(multiplier);
          const Sgd sgd({weight, counter}, {.learning_rate = 1});
          std::function<void()> step = [&] {
            const Graph graph;
            const Tensor loss = sum(matmul(weight, ones({300, 300})) / 300) + sum(multiplier * counter);
            sgd.step(graph.grad(loss, sgd.parameters()));
          };
          if (is_compiled) step = compile(step);
          step();
          if (is_on_host) numbers(weight), numbers(counter);
          const MockFault injected(("launch " + std::to_string(launch_count)).c_str());
          try {
            step();
          } catch (const Error& error) {
            CHECK_FALSE(is_on_host);
            CHECK(std::string_view(error.what()).contains("may be partly updated"));
            return;
          }
          check_close({weight, counter}, {full({300, 300}, -2), full({3}, -2)}, 1e-5);
        });
      }
    }
  }
}

TEST_CASE("values that are on the host survive a GPU that stops working") {
  for (const bool is_compiled : {false, true}) {
    check_in_subprocess([&] {
      const Variable weight(ones({256, 256}));
      std::function<Tensor()> step = [&] {
        weight.assign(matmul(weight, ones({256, 256})) / 128);
        return weight + 1;
      };
      if (is_compiled) step = compile(step);
      step();
      CHECK(numbers(weight)[0] == 2);
      const MockFault injected("illegal_address");
      CHECK(numbers(step())[0] == 5);
      CHECK(numbers(step())[0] == 9);
    });
  }
}

TEST_CASE("large dropout falls back to the CPU's mask") {
  for (const std::string_view mode : {"eager", "compile", "trace"}) {
    check_in_subprocess([&] {
      const Tensor x = contiguous(ones({1 << 20}));
      std::function<Tensors()> step = [&] {
        return with_gradients({x}, [](const Tensors& in) { return dropout(dropout(in[0], 0.5), 0.5); });
      };
      const Tensors expected = on(Device::cpu, [&] { return seed(1), step(); });
      if (mode == "compile") step = compile(step);
      if (mode == "trace") step = trace(step);
      default_generator().cudnn_states();
      seed(1);
      const MockFault injected("allocation");
      check_close(step(), expected, 1e-6);
    });
  }
}

TEST_CASE("algorithms with published faults on Blackwell are avoided") {
  for (const char* architecture : {"sm_100", "sm_120"}) {
    check_in_subprocess([&] {
      const MockFault injected(architecture);
      allow_tf32(true);
      const Tensor x = reshape(arange(0, 24, 1, DType::f32), {2, 3, 4});
      check_same_on_both([&] { return Tensors{matmul(contiguous(ones({5, 3})), x), conv1d(x, x)}; }, 0);
      CHECK(describe_gpu().contains(architecture));
    });
  }
}

TEST_CASE("a lack of memory in cuDNN releases the cache, and changes no engine or mode") {
  check_in_subprocess([] {
    const OnDevice device(Device::cuda);
    const auto convolve = compile([](const Tensor& x) { return conv1d(x, x); });
    on_gpu(ones({1 << 20}));
    CHECK(gpu_memory_use().cached >= 4 << 20);
    {
      const MockFault injected("cudnn_allocation");
      CHECK_FAILS("DEVICE_ALLOCATION_FAILED", relu(ones({64})));
    }
    CHECK(gpu_memory_use().cached < 1 << 20);
    CHECK(kernels::cuda::agrees_with_cpu(kernels::cuda::mode_named("relu").value()));

    on_gpu(ones({1 << 20}));
    const MockFault injected("cudnn_allocation_once");
    CHECK(number(convolve(ones({1, 1, 7}))) == 7);
    CHECK(gpu_memory_use().cached < 1 << 20);
    CHECK(convolve.report().text.contains("(algorithm 1)"));
  });
}

}  // namespace xg
