// What compiled and traced programs ask of the heap.
#include <barrier>
#include <thread>

#include "common.hpp"
#include "heap.hpp"

namespace xg {
namespace {

struct Classifier {
  Tensor predict(const Tensor& x) const {
    const Tensor features = max_pool2d(relu(conv2d(x, filters, bias, {.padding = 1})), 2);
    return linear(dropout(flatten(features, 1), 0.1), weight);
  }
  Tensor step(const Tensor& x, const Tensor& labels) const {
    const Graph graph;
    Tensor loss = cross_entropy(predict(x), labels);
    adam.step(graph.grad(loss, adam.parameters()));
    return loss;
  }

  Variable filters{randn({8, 3, 3, 3}) * 0.1};
  Variable bias{zeros({8})};
  Variable weight{randn({5, 128}) * 0.1};
  Adam adam{{filters, bias, weight}};
};

/// How many blocks 100 calls ask for, after a first.
std::int64_t allocations_of(const auto& call) {
  call();
  const std::int64_t before = heap::allocations();
  for (int i = 0; i < 100; ++i) call();
  return heap::allocations() - before;
}

TEST_CASE("memory: a warm Program over the caller's buffers allocates nothing") {
  const Tensor x = randn({32, 3, 8, 8});
  const Tensor labels = randint(0, 5, {32});
  const Classifier model;
  const CompileOptions options{.calling_thread_only = true};

  std::array<float, 160> scores{};
  const auto predict = trace(options, [&](const Tensor& images) { return model.predict(images); }, x);
  CHECK(allocations_of([&] { predict.run({x.array()}, {Array(scores.data(), DType::f32, {32, 5})}); }) == 0);

  float loss = 0;
  const auto step = trace(options, std::bind_front(&Classifier::step, &model), x, labels);
  const auto run = [&] { step.run({x.array(), labels.array()}, {Array(&loss, DType::f32, {})}); };
  CHECK(allocations_of(run) == 0);
  CHECK(loss > 0);
  CHECK(loss < std::log(5.0) / 2);
}

TEST_CASE("memory: a Program allocates nothing when another thread holds what it writes") {
  const Variable w(zeros({3000}));
  const auto step = trace({.calling_thread_only = true}, [&] { w.assign(w + 1); });
  constexpr int rounds = 100;
  std::barrier turn(2);
  const std::jthread reader([&] {
    for (int i = 0; i < rounds; ++i) {
      turn.arrive_and_wait();
      {
        const Tensor held = w;
        turn.arrive_and_wait();
        turn.arrive_and_wait();
      }
      turn.arrive_and_wait();
    }
  });
  step.run({}, {});
  std::int64_t allocations = 0;
  for (int i = 0; i < rounds; ++i) {
    turn.arrive_and_wait();
    turn.arrive_and_wait();
    const std::int64_t before = heap::allocations();
    step.run({}, {});
    allocations += heap::allocations() - before;
    turn.arrive_and_wait();
    turn.arrive_and_wait();
  }
  CHECK(allocations == 0);
  CHECK(number(mean(w)) == rounds + 1);
}

TEST_CASE("memory: it is flat over 10,000 compiled steps, with a Graph around the loop or none") {
  const Threads scope(1);
  const Tensor x = randn({2, 3, 8, 8});
  const Tensor labels = randint(0, 5, {2});
  const Classifier model;
  const auto step = compile([&] { return model.step(x, labels); });
  Tensor last;
  const auto growth = [&] {
    for (int i = 0; i < 100; ++i) last = step();
    const std::int64_t before = heap::live_bytes();
    for (int i = 0; i < 10'000; ++i) last = step();
    return heap::live_bytes() - before;
  };
  CHECK(growth() <= 0);
  const Graph around;
  CHECK(growth() <= 0);
  CHECK(step.report().programs == 2);
}

}  // namespace
}  // namespace xg
