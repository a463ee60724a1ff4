// cuDNN does not say how it draws, so masks are recovered from ones and judged by their statistics.
#include "kernels/cuda/module/dropout.hpp"
#include "common.hpp"
#include "scratch_folder.hpp"
#include "xgrad/checkpoints.hpp"
#include "xgrad/transforms.hpp"

namespace xg {
namespace {

constexpr Index count = 4001;

Tensor mask(const Generator& generator, double rate = 0.25) {
  return dropout(ones({count}), rate, Mode::train, generator);
}

bool are_equal(const Tensor& a, const Tensor& b) { return numbers(a) == numbers(b); }

}  // namespace

TEST_CASE("dropout on cuDNN drops at its rate, and scales the rest") {
  const OnDevice device(Device::cuda);
  const Generator generator(1);
  const DeviceReport report;
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const double rate : {0.1, 0.75}) {
      const Tensor y = dropout(ones({count}, dtype), rate, Mode::train, generator);
      CHECK(std::abs(number(mean(y == 0)) - rate) < 5 * std::sqrt(rate * (1 - rate) / count));
      check_close({where(y == 0, 1, y * (1 - rate))}, {ones({count}, dtype)}, 1e-6);
    }
  }
  CHECK(calls(report, "dropout", "cuDNN") == 4);
  CHECK(number(sum(mask(generator, 1))) == 0);
  CHECK(number(sum(mask(generator, 0))) == count);
}

TEST_CASE("each forward call keeps its own mask for every derivative") {
  const OnDevice device(Device::cuda);
  const Tensor x = 1 + rand({count});
  const Graph graph;
  const Tensor first = dropout(x, 0.5, Mode::train);
  const Tensor second = dropout(x, 0.5, Mode::train);
  CHECK_FALSE(are_equal(first, second));
  const Tensor slope = graph.grad(sum(square(first)), x);
  check_close({graph.grad(sum(second), x), graph.grad(sum(first), x), slope, graph.grad(sum(slope), x)},
              {second / x, first / x, 4 * first, 4 * first / x}, 1e-6);

  // Its derivatives stay on the GPU, whatever is asked.
  const OnDevice later(Device::cpu);
  check_close({graph.grad(sum(first), x)}, {first / x}, 1e-6);
}

TEST_CASE("transforms see the mask that was drawn") {
  const OnDevice device(Device::cuda);
  const Tensor x = 1 + rand({12});
  const auto f = [](const Tensor& y) { return dropout(y * y, 0.5, Mode::train); };
  const auto seeded = [](const auto& run) { return seed(3), run(); };
  const Tensor slopes = 2 * seeded([&] { return f(x); }) / x;
  check_close({seeded([&] { return jvp(f, x, ones({12})).second; })}, {slopes}, 1e-6);
  check_close({seeded([&] { return jacobian(f)(x); })}, {eye(12) * slopes}, 1e-6);
  check_close({seeded([&] { return grad([&](const Tensor& y) { return sum(checkpoint(f)(y)); })(x); })},
              {slopes}, 1e-6);
}

TEST_CASE("under vmap a traced step draws for each row, and its gradient sees that mask") {
  const OnDevice device(Device::cuda);
  const auto f = [](const Tensor& x) {
    return with_gradients({x}, [](const Tensors& in) { return dropout(in[0], 0.5); })[1];
  };
  const auto program = trace(f, ones({64}));
  seed(1);
  const Tensor found = vmap(program)(ones({3, 64}));
  seed(1);
  check_close({found}, {vmap(f)(ones({3, 64}))}, 1e-6);
}

TEST_CASE("a DropoutConfig can hand its mask to another") {
  using namespace kernels::cuda;
  const Dropout settings{DType::f32, 64, 0.5};
  const auto device_memory = [](Index bytes) {
    return DropoutConfig::ReserveSpace(
        static_cast<std::byte*>(created<Owned<void*, cudaFree>>("allocate", cudaMalloc, bytes).release()),
        cudaFree);
  };
  const auto queue =
      created<Owned<cudaStream_t, cudaStreamDestroy>>("make a stream", cudaStreamCreateWithFlags, 0U);
  const auto handle = created<Owned<cudnnHandle_t, cudnnDestroy>>("start", cudnnCreate);
  check(cudnnSetStream(handle.get(), queue.get()), "choose a stream");
  const auto states = device_memory(DropoutConfig::state_bytes(handle.get()));
  DropoutConfig::seed(handle.get(), states.get(), 1);

  std::vector<float> rows(3 * 64, 1);  // x, y and dx.
  const auto memory = device_memory(3 * 256);
  check(cudaMemcpyAsync(memory.get(), rows.data(), 256, cudaMemcpyHostToDevice, queue.get()), "upload");
  DropoutConfig first(handle.get(), settings, states.get(),
                      device_memory(DropoutConfig::reserve_bytes(settings)));
  first.forward(memory.get(), memory.get() + 256);
  const DropoutConfig second(handle.get(), settings, states.get(), first.release_reserve_space());
  CHECK(first.reserve_space() == nullptr);
  CHECK(second.descriptor() != first.descriptor());
  second.backward(memory.get(), memory.get() + 512);
  check(cudaMemcpyAsync(rows.data(), memory.get(), 3 * 256, cudaMemcpyDeviceToHost, queue.get()), "download");
  check(cudaStreamSynchronize(queue.get()), "wait");
  CHECK(std::ranges::equal(std::span(rows).subspan(64, 64), std::span(rows).last(64)));
  CHECK(std::ranges::count(rows, 0) > 20);
  CHECK(std::ranges::count(rows, 2) > 20);
}

TEST_CASE("a seed or saved states give the same masks again") {
  const OnDevice device(Device::cuda);
  const Generator generator(5);
  const Tensor first = mask(generator);
  const ScratchFolder folder;
  save_checkpoint(folder / "gpu", {"random", generator});
  const Tensor second = mask(generator);
  CHECK(are_equal(mask(Generator(5)), first));
  CHECK_FALSE(are_equal(mask(Generator(6)), first));
  generator.seed(5);
  CHECK(are_equal(mask(generator), first));

  const Generator resumed;
  load_checkpoint(folder / "gpu", {"random", resumed});
  CHECK(are_equal(mask(resumed), second));

  // Either kind of machine opens the other's file.
  const Generator with_no_gpu;
  on(Device::cpu, [&] {
    CHECK(load_checkpoint(folder / "gpu", {"random", with_no_gpu}).extra.empty());
    save_checkpoint(folder / "cpu", {"random", with_no_gpu});
  });
  CHECK(load_checkpoint(folder / "cpu", {"random", resumed}).missing.empty());
  CHECK(numbers(resumed.state()) == Numbers{5, 1});
}

TEST_CASE("each replay of a graph draws the mask that eager dropout would") {
  const OnDevice device(Device::cuda);
  const Generator eager(9);
  const Generator replayed(9);
  const auto twice = [](const Generator& generator) { return mask(generator) + (8 * mask(generator)); };
  const auto program = trace([&] { return twice(replayed); });
  const DeviceReport report;
  for (int run = 0; run < 8; ++run) CHECK(are_equal(program(), twice(eager)));
  CHECK(report.graph_launches() > 2);
}

TEST_CASE("unasked, large dropout goes to cuDNN, and compile keeps the masks") {
  for (const Index size : {1 << 10, 1 << 20}) {
    const Tensor x = on_gpu(ones({size}));
    const auto f = [](const Tensor& y) { return dropout(y, 0.5, Mode::train); };
    const DeviceReport report;
    seed(4);
    const Tensor eager = f(x);
    seed(4);
    CHECK(are_equal(compile(f)(x), eager));
    CHECK(calls(report, "dropout", "cuDNN") == (size == 1 << 20 ? 2 : 0));
  }
}

TEST_CASE("other draws are the CPU's") {
  const auto draws = [] {
    const Generator generator(11);
    const auto dropped = [&](const Tensor& row) { return dropout(row, 0.3, Mode::train, generator); };
    return Tensors{rand({130}, DType::f32, generator),    rand({70}, DType::f64, generator),
                   randn({3, 50}, DType::f32, generator), randn({99}, DType::f64, generator),
                   vmap(dropped)(ones({3, 77})),          randint(0, 1000, {40}, DType::i64, generator)};
  };
  check_same_on_both(draws, 1e-6);
}

}  // namespace xg
