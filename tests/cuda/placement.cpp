// Where calls run, when elements move, and how long device memory lives.
#include <latch>
#include <thread>

#include "common.hpp"
#include "xgrad/builder.hpp"
#include "xgrad/optimizers.hpp"

namespace xg {
namespace {

/// A user's op, whose name starts as a built-in one's does.
struct Doubled : Op {
  std::string_view name() const override { return "lstm_doubled"; }
  void compute(ComputeContext& ctx) const override {
    const Array& x = ctx.input_array(0);
    for (Index i = 0; i < x.size; ++i)
      ctx.output_array(0).as<float>()[i] = 2 * x.as<float>()[i * x.strides[0]];
  }
};

Tensor counting(Index count) { return arange(0, count, 1, DType::f32); }

}  // namespace

TEST_CASE("large products go to the GPU, and other ops follow their operands") {
  const Tensor a = ones({256, 256});
  const DeviceReport report;
  const Tensor small = matmul(slice(a, 0, 0, 255), a);
  CHECK(calls(report, "matmul", "CPU") == 1);
  CHECK(report.bytes_to_gpu() == 0);

  const Tensor large = matmul(a, a);
  CHECK(calls(report, "matmul", "cuBLASLt") == 1);
  CHECK(report.bytes_to_gpu() == 256 * 256 * 4);
  const Tensor total = sum(exp(large - 256));
  CHECK(calls(report, "exp", "generated kernel") == 1);
  CHECK(report.bytes_to_host() == 0);
  CHECK(number(total) == 256 * 256);
  CHECK(report.bytes_to_host() == 4);

  // Having a copy on the other side moves nothing, and is not made twice.
  CHECK(number(total) == 256 * 256);
  CHECK(report.bytes_to_host() == 4);
  exp(a), exp(total), on(Device::cpu, [&] { return exp(total); });
  CHECK(calls(report, "exp", "CPU") == 2);
  CHECK(calls(report, "exp", "generated kernel") == 2);
}

TEST_CASE("a compiled program goes to the GPU by its work, or as it is told") {
  const auto f = compile([](const Tensor& x) { return sum(tanh(matmul(x, x))); });
  const auto runner = [&](Index side) {
    const DeviceReport report;
    CHECK(number(f(ones({side, side}))) == side * side);
    return calls(report, "matmul", "cuBLASLt") == 1        ? "GPU"
           : calls(report, "compiled program", "CPU") == 1 ? "CPU"
                                                           : "";
  };
  CHECK(std::string(runner(64)) == "CPU");
  CHECK(std::string(runner(256)) == "GPU");
  CHECK(f.report().text.find("generated kernel: tanh sum") != std::string::npos);
  CHECK(std::string(on(Device::cuda, [&] { return runner(64); })) == "GPU");
  CHECK(std::string(on(Device::cpu, [&] { return runner(256); })) == "CPU");
}

TEST_CASE("ops with no lowering, and users' ops, run on the host") {
  const auto f = [](const Tensor& x) {
    return TensorBuilder(Doubled()).set_inputs({flip(cumsum(x + 1, 0), 0)}).build() - 1;
  };
  const Tensor x = on_gpu(counting(4));
  const auto compiled = compile(f);
  const OnDevice device(Device::cuda);
  const DeviceReport report;
  for (int run = 0; run < 6; ++run) CHECK(numbers(run == 0 ? f(x) : compiled(x)) == Numbers{19, 11, 5, 1});
  CHECK(calls(report, "cumsum", "CPU") == 6);
  CHECK(calls(report, "lstm_doubled", "CPU") == 6);
  CHECK(report.graph_launches() > 0);
}

TEST_CASE("views and borrowed memory reach the GPU, and come back") {
  std::vector<float> mine{0, 1, 2, 3, 4, 5};
  const Tensor backwards = borrow(Array(&mine[5], DType::f32, {3}, {-2}));
  const OnDevice device(Device::cuda);
  const Tensor y = backwards * 10;
  CHECK(numbers(slice(y, 0, 1, {})) == Numbers{30, 10});
  CHECK(numbers(slice(backwards, 0, 1, {}) + slice(y, 0, 0, 2)) == Numbers{53, 31});
  CHECK(printed(y) == printed(tensor({50.0F, 30.0F, 10.0F})));
  CHECK(numbers(Variable(y + 1)) == Numbers{51, 31, 11});
}

TEST_CASE("only the batch of a huge data set moves") {
  const Tensor data = zeros({70 << 10, 1 << 10});
  const OnDevice device(Device::cuda);
  const DeviceReport report;
  CHECK(number(sum(exp(slice(data, 0, 100, 102)))) == 2048);
  CHECK(report.bytes_to_gpu() == 8192);
}

TEST_CASE("writes on either side take effect in order, and leave earlier reads alone") {
  const Variable w(counting(5));
  const auto add = [&](const Tensor& x) { w.assign(w + x); };
  const auto compiled = compile(add);
  Tensors history;
  for (int step = 0; step < 32; ++step) {
    // Each choice of device and interface meets each other, with and without a reader.
    const OnDevice device((step * 5 / 3) % 2 == 0 ? Device::cuda : Device::cpu);
    (step / 2) % 2 == 0 ? add(ones({5})) : compiled(ones({5}));
    history.push_back(step % 3 == 0 ? w.value() : w * 1);
  }
  for (int step = 0; step < 32; ++step) CHECK(numbers(history[step]) == numbers(counting(5) + step + 1));
}

TEST_CASE("a layer may go forward on the GPU and backward on the CPU") {
  const Tensors in{randn({4, 3, 5}), randn({24, 5}), randn({24, 6}), randn({6})};
  const auto gradients = [&](Device forward) {
    const Graph graph;
    const Tensor y = on(forward, [&] {
      return group_norm(layer_norm(lstm(in[0], {}, {in[1], in[2]}).output, {6}, in[3]), 3);
    });
    const OnDevice backward(Device::cpu);
    return graph.grad(sum(y * sin(counting(6))), in);
  };
  check_close(gradients(Device::cuda), gradients(Device::cpu), 2e-5);
}

TEST_CASE("device memory is freed with its tensors, and reused") {
  const OnDevice device(Device::cuda);
  const Tensor x = on_gpu(ones({1 << 12}));
  const auto step = [&] { return number(sum(exp(x - 1) * 2)); };
  step();
  const MemoryUse before = gpu_memory_use();
  for (int i = 0; i < 20; ++i) CHECK(step() == 1 << 13);
  CHECK(gpu_memory_use().live == before.live);
  CHECK(gpu_memory_use().cached == before.cached);

  // Its work is still queued when the cache is emptied.
  const Tensor y = exp(x - 1) + 1;
  release_cached_memory();
  CHECK(gpu_memory_use().cached == 0);
  CHECK(number(sum(y)) == 1 << 13);
}

TEST_CASE("running out of GPU memory is an Error that changes nothing") {
  const OnDevice device(Device::cuda);
  const Variable w(ones({3}));
  const Tensor column = ones({1 << 18, 1});
  const auto step = compile([&](const Tensor& x) {
    w.assign(w + 1);
    return sum(matmul(x, transpose(x)));
  });
  step(ones({2, 1}));
  CHECK_FAILS("bytes of GPU memory", step(column));
  CHECK(numbers(w) == Numbers{2, 2, 2});
  CHECK(number(step(ones({2, 1}))) == 4);
  CHECK(numbers(w) == Numbers{3, 3, 3});
}

TEST_CASE("threads share values that are still being computed") {
  const OnDevice device(Device::cuda);
  const Tensor made = exp(on_gpu(zeros({300}))) * 3;
  Tensor from_other;
  std::jthread([&] { from_other = made + 1; }).join();
  CHECK(number(sum(from_other * 2)) == 2400);
}

TEST_CASE("memory is not written, in place or by a new owner, before another thread has read it") {
  const OnDevice device(Device::cuda);
  const Variable w(ones({300}));
  w.assign(w * 2);
  Tensor dropped = exp(w - 2) * 5;
  Tensor read;
  std::jthread([&] { read = w * dropped; }).join();
  dropped = {};
  const Tensors reusing{w * 7, w * 7, w * 7, w * 7};
  w.assign(reusing[0]);
  CHECK(number(sum(w)) == 4200);
  CHECK(number(sum(read)) == 3000);
}

TEST_CASE("threads share a compiled function, and one predicts while another updates") {
  const Variable w(zeros({64}));
  const auto update = compile([&] { w.assign(w + 1); });
  const auto spread = compile([&](const Tensor& x) { return max(w * x) - min(w * x); });
  std::atomic<int> torn = 0;
  {
    std::latch start(4);
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&, i] {
        const OnDevice device(Device::cuda);
        start.arrive_and_wait();
        for (int step = 0; step < 50; ++step)
          i == 0 ? update() : void(torn += number(spread(ones({64}))) != 0 ? 1 : 0);
      });
    }
  }
  CHECK(torn == 0);
  CHECK(number(mean(w)) == 50);
}

}  // namespace xg
