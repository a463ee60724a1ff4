#include <pthread.h>

#include "graph/rules.hpp"
#include "xgrad/runtime.hpp"

namespace xg {
namespace {

template <class Work>
void on_small_stack(Work work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, std::size_t{256} << 10) == 0);
  const auto run = [](void* given) -> void* {
    CHECK_NOTHROW((*static_cast<Work*>(given))());
    return nullptr;
  };
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &attributes, run, &work) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

constexpr int million = 1'000'000;

Tensor chain_from(Tensor y) {
  for (int i = 0; i < million; ++i) y += 1;
  return y;
}

TEST_CASE("lifetimes: a million ops are differentiated and destroyed on a 256 KB stack") {
  on_small_stack([] {
    const Tensor x = scalar(0.0);
    Tensor outlives;
    {
      const Graph g;
      CHECK(number(g.grad(chain_from(x), x)) == 1);  // Dies with its last handle,
      outlives = chain_from(x);                      // and this one with the Graph.
    }
    CHECK(number(outlives) == million);
  });
}

TEST_CASE("lifetimes: an early Tensor is unchanged by all that follows") {
  Tensor early;
  {
    const Graph g;
    const Tensor x = tensor({1.0, 2.0});
    early = x * 2;
    for (int i = 0; i < 10'000; ++i) g.grad(sum(exp(early + i % 2)), x);
    CHECK(numbers(early) == Numbers{2, 4});
  }
  CHECK(numbers(early + early) == Numbers{4, 8});
}

/// Ones that tell whether anything still holds them.
struct Watched {
  Watched() {
    const auto memory = std::make_shared<Numbers>(4, 1);
    value = borrow(Array(memory->data(), DType::f64, {4}), memory);
    watcher = memory;
  }
  Tensor take() { return std::move(value); }
  bool alive() const { return !watcher.expired(); }

  Tensor value;
  std::weak_ptr<Numbers> watcher;
};

TEST_CASE("lifetimes: history lives while a Tensor leads to it and a Graph is open") {
  Watched unrecorded;
  const Tensor computed = sin(unrecorded.take());
  CHECK(!unrecorded.alive());

  Watched until_close;
  Tensor kept;
  {
    const Graph g;
    kept = sin(sin(until_close.take()));
    Watched until_drop;
    Tensor y = powers(until_drop.take(), 3)[1];
    CHECK(until_drop.alive());
    y = stop_gradient(y);
    CHECK(!until_drop.alive());
    {
      const Graph inner;
    }
    CHECK(until_close.alive());
  }
  CHECK(!until_close.alive());
}

TEST_CASE("lifetimes: a Variable holds no history") {
  const Graph g;
  Watched initial;
  Watched assigned;
  const Variable w(sin(initial.take()));
  w.assign(sin(assigned.take()));
  CHECK(!initial.alive());
  CHECK(!assigned.alive());
}

TEST_CASE("lifetimes: elements that no derivative reads are freed at once") {
  const Tensor x = ones({1 << 16}) * 2;
  const std::size_t before = memory_use().live;
  const Graph g;
  Tensor y = x;
  for (int i = 0; i < 20; ++i) y = y + x;
  CHECK(memory_use().live - before < 2 * x.array().bytes());
  CHECK(number(mean(g.grad(sum(y), x))) == 21);
}

TEST_CASE("lifetimes: an op may hold Tensors of the recording that holds it") {
  Watched held;
  Tensor y;
  {
    const Graph g;
    Rules op;
    op.on_grad = [captured = sin(held.take())](GradientContext& ctx) { ctx.set_input_grad(0, captured); };
    y = apply(op, {ones({4})});
  }
  CHECK(!held.alive());
}

}  // namespace
}  // namespace xg
