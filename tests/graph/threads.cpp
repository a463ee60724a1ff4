#include <atomic>
#include <future>
#include <mutex>
#include <thread>

#include "graph/rules.hpp"
#include "xgrad/optimizers.hpp"
#include "xgrad/runtime.hpp"

namespace xg {
namespace {

void in_two_threads(const std::function<void(int)>& work) {
  auto other = std::async(std::launch::async, work, 1);
  work(0);
  other.get();
}

void elsewhere(const std::function<void()>& work) { std::async(std::launch::async, work).get(); }

TEST_CASE("threads: each has its own Graphs, over shared weights") {
  const Variable w(scalar(2.0));
  const Tensor three = scalar(3.0);
  std::atomic<int> right = 0;
  in_two_threads([&](int) {
    for (int i = 0; i < 10'000; ++i) {
      const Graph g;
      const Tensor h = three * w;
      if (number(g.grad(h * h + h, w)) == 39) ++right;
    }
  });
  CHECK(right == 20'000);
}

TEST_CASE("threads: another thread's history is a constant, and its Graph is not ours") {
  const Graph g;
  const Tensor x = scalar(3.0);
  const Tensor y = x * x;
  Tensor foreign;
  elsewhere([&] {
    CHECK_FAILS("another thread", g.grad(y, x));
    const Graph own;
    foreign = y * x;
    CHECK(number(own.grad(foreign, x)) == 9);
  });
  CHECK(number(g.grad(y + foreign, x)) == 6);
}

TEST_CASE("threads: values pass both ways while their recordings open and close") {
  std::mutex mutex;
  Tensor box = ones({16}, DType::f64);
  std::atomic<int> right = 0;
  in_two_threads([&](int) {
    for (int round = 0; round < 200; ++round) {
      const Graph g;
      const Tensor x = ones({16}, DType::f64);
      for (int i = 0; i < 20; ++i) {
        Tensor passed = i % 2 == 0 ? powers(x, 3)[i % 3] : reshape(x + 0, {16});
        {
          const std::scoped_lock lock(mutex);
          std::swap(passed, box);
        }
        if (number(sum(stack({passed, passed}))) == 32) ++right;
      }
    }
  });
  CHECK(right == 8000);
}

TEST_CASE("threads: results that another thread drops are freed while the Graph stays open") {
  const Tensor x = ones({1 << 14}) * 2;
  const std::size_t before = memory_use().live;
  const Graph g;
  for (int i = 0; i < 2000; ++i) {
    Tensor y = x * x;
    elsewhere([&] { y = Tensor(); });
  }
  CHECK(memory_use().live - before < 600 * x.array().bytes());
}

TEST_CASE("threads: a reader gets the old or the new value of a Variable, whole") {
  const Variable w(zeros({1000}));
  const Sgd sgd({w}, {.learning_rate = 1});
  Gradients downhill;
  downhill.set(w, full({1000}, -1));
  std::atomic<int> torn = 0;
  in_two_threads([&](int thread) {
    for (int i = 0; i < 5000; ++i) {
      if (thread == 1) {
        const Tensor seen = reshape(w, {10, 100});
        if (number(min(seen)) != number(max(seen))) ++torn;
      } else if (i % 2 == 0) {
        sgd.step(downhill);
      } else {
        w.assign(w + 1);
      }
    }
  });
  CHECK(torn == 0);
  CHECK(number(mean(w)) == 5000);
}

TEST_CASE("threads: writes to the same Variables in opposite orders are neither lost nor stuck") {
  const std::vector<Variable> counts{Variable(scalar(0)), Variable(scalar(0))};
  Rules op;
  op.on_infer = [](InferContext&) {};
  op.on_compute = [](ComputeContext& ctx) {
    for (const Index i : {0, 1}) *ctx.input_mut_array(i).as<int>() += 1;
  };
  in_two_threads([&](int thread) {
    TensorBuilder builder(op);
    builder.set_inputs({Input::mut(counts[thread]), Input::mut(counts[1 - thread])});
    for (int i = 0; i < 5000; ++i) builder.build_all();
  });
  CHECK(number(counts[0]) == 10'000);
  CHECK(number(counts[1]) == 10'000);
}

}  // namespace
}  // namespace xg
