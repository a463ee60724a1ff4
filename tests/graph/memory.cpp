#include "heap.hpp"
#include "support.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/losses.hpp"
#include "xgrad/matmul.hpp"
#include "xgrad/optimizers.hpp"
#include "xgrad/random.hpp"

namespace xg {
namespace {

/// How many bytes the heap grows by over 100,000 steps, once warm.
std::int64_t growth_of(const auto& step) {
  for (int i = 0; i < 1000; ++i) step();
  const std::int64_t before = heap::live_bytes();
  for (int i = 0; i < 100'000; ++i) step();
  return heap::live_bytes() - before;
}

struct Training {
  Tensor step() const {
    const Graph g;
    Tensor loss = mse_loss(linear(dropout(tanh(linear(x, first)), 0.1), second), sin(x));
    adam.step(g.grad(loss, adam.parameters()));
    return loss;
  }

  Tensor x = randn({8, 2});
  Variable first{randn({8, 2})};
  Variable second{randn({2, 8})};
  Adam adam{{first, second}};
};

TEST_CASE("memory: the heap's watcher sees the library's allocations") {
  const std::int64_t allocations = heap::allocations();
  const std::int64_t bytes = heap::live_bytes();
  const Tensor x = randn({1 << 20});
  CHECK(heap::allocations() > allocations);
  CHECK(heap::live_bytes() - bytes >= x.array().bytes());
}

TEST_CASE("memory: it is flat over 100,000 training steps, with the Graph inside the loop or around it") {
  const Training training;
  Tensor last;
  CHECK(growth_of([&] { last = training.step(); }) <= 0);
  const Graph around;
  CHECK(growth_of([&] { last = training.step(); }) <= 0);
  CHECK(growth_of([&] { max(square(training.first)); }) <= 0);
}

TEST_CASE("memory: a total that is kept from step to step holds no closed Graph") {
  const Variable w(ones({4}));
  Tensor total = scalar(0.0F);
  CHECK(growth_of([&] {
          const Graph g;
          total += sum(w * w);
        }) <= 0);
}

TEST_CASE("memory: once warm, recording and differentiating scalar ops calls no malloc") {
  const Variable w(scalar(0.5));
  const auto run = [&] {
    const Graph g;
    Tensor y = scalar(1.0);
    for (int i = 0; i < 1000; ++i) y = y - 0.01 * (w * sin(y));
    return number(g.grad(y, w));
  };
  run();
  const std::int64_t before = heap::allocations();
  run();
  CHECK(heap::allocations() == before);
}

}  // namespace
}  // namespace xg
