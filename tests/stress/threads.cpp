// `./dev check races` runs these under TSan too.
#include <algorithm>
#include <future>
#include <latch>

#include "stress/model.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/derivatives.hpp"
#include "xgrad/matmul.hpp"
#include "xgrad/runtime.hpp"

namespace xg {
namespace {

constexpr int thread_count = 8;

/// What `work(thread)` gives in each of `count` threads that start together.
template <class Work>
auto in_threads(int count, const Work& work) {
  using Result = decltype(work(0));
  set_threads(3);  // So that they compete for the workers, whatever the machine.
  std::latch start(count);
  std::vector<std::future<Result>> running(count);
  for (int thread = 0; thread < count; ++thread) {
    running[thread] = std::async(std::launch::async, [&, thread] {
      start.arrive_and_wait();
      return work(thread);
    });
  }
  std::vector<Result> results(count);
  std::ranges::transform(running, results.begin(), &std::future<Result>::get);
  return results;
}

/// Threads take turns at eager, compiled and traced steps.
Numbers trained(const Model& model, int thread) {
  std::function<Tensor()> step = [&] { return model.step(); };
  if (thread % 3 == 1) step = compile(step);
  if (thread % 3 == 2) step = trace(step);
  for (int i = 0; i < 5; ++i) step();
  return model.learned();
}

TEST_CASE("eight threads that train their own models get the bits that each would alone") {
  const auto new_model = [](int thread) { return std::make_unique<Model>(thread, 96, 64); };
  std::vector<std::unique_ptr<Model>> models(thread_count);
  for (int thread = 0; thread < thread_count; ++thread) models[thread] = new_model(thread);
  const auto together =
      in_threads(thread_count, [&](int thread) { return trained(*models[thread], thread); });
  for (int thread = 0; thread < thread_count; ++thread) {
    CHECK(together[thread] != new_model(thread)->learned());
    CHECK(together[thread] == trained(*new_model(thread), thread));
  }
}

TEST_CASE("threads share Tensors, Variables, a compiled function and a traced one") {
  // Small integers, so that every order of summing gives the same.
  const Tensor data = cast(randint(-3, 4, {256, 48}), DType::f32);
  const Variable w(cast(randint(-3, 4, {48, 32}), DType::f32));
  const auto gradient = [&](const Tensor& rows) {
    const Graph graph;
    return graph.grad(sum(square(matmul(rows, w))), w) / 2;
  };
  const auto compiled = compile(gradient);
  const auto traced = trace(gradient, slice(data, 0, 0, 128));

  const auto right = in_threads(thread_count, [&](int thread) {
    int count = 0;
    for (Index round = 0; round < 6; ++round) {
      const Tensor rows = slice(data, 0, thread + round, thread + round + 128 - (round % 2));
      const Numbers expected = numbers(matmul(transpose(rows), matmul(rows, w)));
      count += numbers(gradient(rows)) == expected && numbers(compiled(rows)) == expected &&
                       (round % 2 != 0 || numbers(traced(rows)) == expected)
                   ? 1
                   : 0;
    }
    return count;
  });
  CHECK(right == std::vector(thread_count, 6));
  CHECK(compiled.report().programs == 2);
}

TEST_CASE("a thread that predicts while another updates sees each weight whole, and never an older one") {
  constexpr int steps = 150;
  for (int way = 0; way < 3; ++way) {
    CAPTURE(way);
    const auto made = [&](const auto& f) -> std::function<Tensor()> {
      if (way == 1) return compile(f);
      if (way == 2) return trace(f);
      return f;
    };
    // Each step adds 1 to every weight, so all of a prediction is 64 times the steps taken.
    const Variable w(zeros({256, 64}));
    const Sgd sgd({w}, {.learning_rate = 1});
    const Tensor x = ones({1, 64});
    const auto predict = made([&] { return linear(x, w); });
    const auto update = made([&] {
      const auto [loss, gradients] = value_and_grad([&] { return -sum(linear(x, w)); }, {w})();
      sgd.step(gradients);
      return loss;
    });
    const auto wrong = in_threads(3, [&](int thread) {
      int count = 0;
      double last = 0;
      for (int i = 0; i < steps; ++i) {
        const Tensor seen = thread == 0 ? update() : predict();
        if (thread == 0) continue;
        const double least = number(min(seen));
        count += least != number(max(seen)) || least < std::exchange(last, least) ? 1 : 0;
      }
      return count;
    });
    CHECK(wrong == std::vector(3, 0));
    CHECK(numbers(predict()) == Numbers(256, 64 * steps));
  }
}

TEST_CASE("threads that share a generator get each of its draws once") {
  const Generator shared(7);
  const auto draw = [&] { return rand({}, DType::f64, shared); };
  const auto compiled = compile(draw);
  Numbers all;
  for (const Numbers& drawn : in_threads(thread_count, [&](int thread) {
         Numbers own(50);
         for (double& value : own) value = number(thread % 2 == 0 ? draw() : compiled());
         return own;
       })) {
    all.insert(all.end(), drawn.begin(), drawn.end());
  }
  shared.seed(7);
  Numbers alone(all.size());
  for (double& value : alone) value = number(draw());
  CHECK(std::ranges::is_permutation(all, alone));
}

}  // namespace
}  // namespace xg
