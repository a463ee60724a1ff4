// Compiled and traced programs on the GPU.
#include <thread>

#include "common.hpp"
#include "workloads.hpp"
#include "xgrad/optimizers.hpp"

namespace xg {
namespace {

using Step = std::function<Tensor(const Tensor&, const Tensor&)>;

Step in_mode(std::string_view mode, const Step& step, const Tensor& x, const Tensor& y) {
  return mode == "eager" ? step : mode == "compile" ? Step(compile(step)) : Step(trace(step, x, y));
}

Step training(const Optimizer& optimizer, const Step& loss_of) {
  return [=](const Tensor& x, const Tensor& y) {
    const Graph graph;
    Tensor loss = loss_of(x, y);
    optimizer.step(graph.grad(loss, optimizer.parameters()));
    return loss;
  };
}

/// The losses and then the weights, after some steps with a changing rate.
Tensors train(const std::string& workload, Device device, std::string_view mode, Mode dropout_mode) {
  const std::map<std::string, std::map<std::string, Index>> small{
      {"tiny_mlp", {}},
      {"mlp", {{"batch", 8}, {"width", 16}}},
      {"cnn2d", {{"batch", 2}, {"side", 12}, {"channels", 4}}},
      {"cnn3d", {{"batch", 2}, {"side", 8}, {"channels", 3}}},
      {"lstm", {{"batch", 3}, {"steps", 5}, {"width", 8}}},
      {"gpt", {{"batch", 2}, {"steps", 6}, {"width", 16}}},
      {"pinn", {{"batch", 12}, {"width", 8}}},
      {"gru", {{"batch", 2}, {"steps", 3}, {"width", 5}}},
      {"cnn_residual", {{"batch", 2}, {"side", 8}, {"channels", 4}}}};
  const OnDevice usual(Device::cpu);
  seed(1);
  bench::Setup setup(small.at(workload), "", dropout_mode);
  const bench::Model model = bench::models().at(workload)(setup);
  const Adam adam(setup.parameters(), {.epsilon = 1e-3});
  const OnDevice chosen(device);
  const Step step = in_mode(mode, training(adam, model.loss), model.x, model.y);
  Tensors results;
  const DeviceReport report;
  for (int i = 0; i < 7; ++i) {
    adam.set_learning_rate(0.01 / (1 + i));
    results.push_back(step(model.x, model.y));
  }
  if (device == Device::cuda) {
    INFO(printed(report));
    CHECK(report.bytes_to_host() == 0);
    CHECK(calls(report, "", "CPU") == 0);
    CHECK((mode == "eager" || (report.graph_launches() >= 3 && report.graph_launches() < 7)));
  }
  results.insert(results.end(), setup.parameters().begin(), setup.parameters().end());
  return results;
}

}  // namespace

TEST_CASE("the workloads train as on the CPU, with no copy to the host") {
  for (const std::string workload :
       {"tiny_mlp", "mlp", "cnn2d", "cnn3d", "lstm", "gpt", "pinn", "gru", "cnn_residual"}) {
    CAPTURE(workload);
    const Tensors expected = train(workload, Device::cpu, "eager", Mode::eval);
    for (const std::string_view mode : {"eager", "compile", "trace"}) {
      CAPTURE(mode);
      const Tensors actual = train(workload, Device::cuda, mode, Mode::eval);
      on(Device::cpu, [&] { check_close(actual, expected, 2e-5); });
    }
    const Tensors eager = train(workload, Device::cuda, "eager", Mode::train);
    const Tensors compiled = train(workload, Device::cuda, "compile", Mode::train);
    on(Device::cpu, [&] { check_close(compiled, eager, 2e-5); });
  }
}

TEST_CASE("a graph follows batches, scalars, offsets and weights that move") {
  const Tensor data = randn({40, 6});
  const auto run = [&] {
    const Variable w(ones({6, 3}));
    const Variable table(reshape(sin(arange(0, 60, 1, DType::f32)), {20, 3}));
    const Sgd sgd({w}, {.learning_rate = 0.1, .momentum = 0.9});
    const auto step = compile([&](const Tensor& fresh, Index first, double scale) {
      const Graph graph;
      const Tensor loss = mean(square(matmul(slice(data, 0, first, first + 4) + fresh, w) * scale) +
                               slice(table, 0, first / 2, (first / 2) + 4));
      sgd.step(graph.grad(loss, sgd.parameters()));
      return loss;
    });
    Tensors results;
    const DeviceReport report;
    for (Index i = 0; i < 30; ++i) {
      results.push_back(step(results.emplace_back(full({4, 6}, 0.01 * static_cast<double>(i))), i,
                             1 / (1.0 + static_cast<double>(i))));
      if (i > 12 && i < 24) results.push_back(w);
    }
    CHECK(report.graph_launches() >= (calls(report, "compiled program", "CPU") == 0 ? 20 : 0));
    return results;
  };
  check_same_on_both(run, 1e-5);
}

TEST_CASE("offsets within a program, and their gradients, may change too") {
  const Tensor x = randn({9, 4});
  check_same_on_both(
      [&] {
        const auto f = compile([](const Tensor& y, Index row) {
          return with_gradients({y}, [&](const Tensors& in) { return slice(tanh(in[0]), 0, row, row + 2); });
        });
        Tensors results;
        for (const Index row : {0, 0, 0, 0, 0, 3, 3, 3, 3, 7, 0})
          std::ranges::copy(f(x, row), std::back_inserter(results));
        return results;
      },
      1e-6);
}

TEST_CASE("a reduction sees what its own kernel stores once") {
  const auto f = [](const Tensor& x) {
    const Graph graph;
    const Tensor g = graph.grad(sum(square(slice(x, 0, 0, 1))) + sum(exp(slice(x, 0, 2, 3))), x);
    return Tensors{g, sum(slice(g, 0, 0, 1)), sum(slice(g, 0, 2, 3))};
  };
  const Tensor x = randn({4, 50});
  for (const std::size_t kept : {1, 2}) {
    const auto one_sum = [&](const Tensor& y) {
      const Tensors results = f(y);
      return Tensors{results[0], results[kept]};
    };
    check_same_on_both([&] { return compile(one_sum)(x); }, 1e-6);
  }
}

TEST_CASE("only recent programs keep their memory") {
  const OnDevice device(Device::cuda);
  const Tensor w = on_gpu(ones({2, 2}));
  const auto f = compile([&](const Tensor& x) { return sum(matmul(x, w)); });
  const std::size_t before = gpu_memory_use().live;
  for (Index rows = 4000; rows < 4040; ++rows) CHECK(number(f(ones({rows, 2}))) == 4 * rows);
  CHECK(gpu_memory_use().live - before < 9 * (40 << 10));
}

TEST_CASE("a program runs step by step if no graph can be made") {
  if (!is_mock()) return;
  const OnDevice device(Device::cuda);
  const Variable count(zeros({3}));
  const auto step = compile([&] { count.assign(count + 1); });
  const MockFault fault("graph");
  for (int i = 0; i < 8; ++i) step();
  CHECK(numbers(count) == Numbers{8, 8, 8});
  CHECK(step.report().text.find("could not be captured") != std::string::npos);
}

TEST_CASE("a bad label fails its step and changes no weight, in a graph or not") {
  const OnDevice device(Device::cuda);
  const Tensor x = randn({3, 4});
  const Tensor good = tensor<Index>({0, 4, 2});
  for (const std::string_view mode : {"eager", "compile", "trace"}) {
    const Variable w(randn({4, 5}));
    const Adam adam({w});
    const Step step =
        in_mode(mode,
                training(adam, [&](const Tensor& input,
                                   const Tensor& labels) { return cross_entropy(matmul(input, w), labels); }),
                x, good);
    for (int i = 0; i < 6; ++i) {
      const Numbers before = numbers(w);
      CHECK_FAILS("label 5 at position 1 is out of range for 5 classes", step(x, tensor<Index>({0, 5, 2})));
      CHECK(numbers(w) == before);
      step(x, good);
      CHECK(numbers(w) != before);
    }
  }
}

TEST_CASE("large temporaries share the arena, and parallel branches still wait their turn") {
  const Tensor x = randn({1 << 17, 2}, DType::f32);
  const Tensor turn = reshape(tensor({0.6F, 0.8F, -0.8F, 0.6F}), {2, 2});
  const auto f = compile([&](const Tensor& start) {
    Tensor total = scalar(0.0F);
    Tensor y = start;
    for (int i = 0; i < 8; ++i) total += max(matmul(transpose(y = matmul(y, turn)), start));
    return total;
  });
  for (int run = 0; run < 6; ++run) check_same_on_both([&] { return Tensors{f(x)}; }, 1e-4);
  on(Device::cuda, [&] { return f(x); });
  CHECK(f.report().arena_bytes < 3 << 20);
}

TEST_CASE("a captured step shares its convolutions' workspaces") {
  const OnDevice device(Device::cuda);
  constexpr Index image_bytes = 1 << 20;
  const Tensor x = on_gpu(ones({1, 1, 512, 512}));
  const Tensor w = on_gpu(ones({1, 1, 1, 1}));
  const auto step = compile([&] {
    Tensor y = x;
    for (int layer = 0; layer < 12; ++layer) y = conv2d(y, w);
    return mean(y);
  });
  const std::size_t live_before = gpu_memory_use().live;
  const DeviceReport report;
  for (int call = 0; call < 6; ++call) CHECK(number(step()) == 1);
  CHECK(report.graph_launches() > 0);
  // Two images and one workspace of the size of both.
  CHECK(gpu_memory_use().live - live_before < 8 * image_bytes);
  CHECK(step.report().text.contains("cuDNN: conv (algorithm "));
}

TEST_CASE("a graph is captured while another thread uploads and frees") {
  std::atomic<int> mismatch_count = 0;
  const std::jthread loader([&](const std::stop_token& token) {
    const OnDevice device(Device::cuda);
    for (Index size = 1000; !token.stop_requested(); size = (size + 4099) % 100'000) {
      mismatch_count += number(sum(adopt(std::vector(size, 1.0F), {size}))) != size ? 1 : 0;
      release_cached_memory();
    }
  });
  const OnDevice device(Device::cuda);
  for (Index rows = 16; rows < 28; ++rows) {
    const auto step = compile([](const Tensor& x) { return sum(matmul(exp(x - 1), ones({64, 32}))); });
    for (int call = 0; call < 8; ++call) CHECK(number(step(ones({rows, 64}))) == rows * 2048);
  }
  CHECK(mismatch_count == 0);
}

TEST_CASE("a trace runs over the caller's buffers") {
  const OnDevice device(Device::cuda);
  const auto program = trace([](const Tensor& x) { return x * x; }, zeros({3}));
  std::array<float, 3> in{};
  std::array<float, 3> out{};
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F, 5.0F}) {
    in.fill(value);
    program.run(std::array{Array(in.data(), DType::f32, {3})},
                std::array{Array(out.data(), DType::f32, {3})});
    CHECK(out[2] == value * value);
  }
}

}  // namespace xg
