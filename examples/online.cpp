// A learner follows a drifting sensor in a 1 kHz loop, while a second thread predicts with the same weights.
// Both replay traced programs over their own buffers, so neither allocates.
#include <atomic>
#include <cmath>
#include <random>
#include <thread>

#include "example.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/losses.hpp"
#include "xgrad/training.hpp"

#if __has_include("heap.hpp")  // Where the C library lets allocations be counted.
#include "heap.hpp"
#define COUNTS_ALLOCATIONS
#endif

namespace {

namespace nn = xg::nn;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using xg::Index, xg::Tensor;

struct Net {
  nn::Scope s{};
  nn::Linear l1{s / "l1", 2, 32}, l2{s / "l2", 32, 32}, out{s / "out", 32, 1};
  Tensor operator()(const Tensor& x) const { return out(tanh(l2(tanh(l1(x))))); }
};

/// Fills its buffers with fresh readings, and runs a program from them to one number.
struct Sensor {
  static constexpr Index batch = 16;
  std::minstd_rand random;
  std::array<float, 2 * batch> inputs{};
  std::array<float, batch> targets{};

  float feed(const xg::ProgramBase& program, Index tick) {
    for (float& input : inputs) input = std::uniform_real_distribution<float>(-1, 1)(random);
    const float drift = static_cast<float>(tick) / 2000;
    for (Index i = 0; i < batch; ++i)
      targets[i] = std::sin((2 * inputs[2 * i]) + drift) * inputs[(2 * i) + 1];
    float result = 0;
    program.run({{inputs.data(), xg::DType::f32, {batch, 2}}, {targets.data(), xg::DType::f32, {batch, 1}}},
                {{&result, xg::DType::f32, {}}});
    return result;
  }
};

void run(const Flags& flags) {
  const auto ticks = flags["steps"].as<Index>();
  if (ticks < 1) xg::fail("online", "--steps is ", ticks, "; it must be at least 1");
  const Net net;
  const xg::Adam adam(net.s.parameters(), {.learning_rate = 0.005});
  const auto error = [&](const Tensor& x, const Tensor& y) { return mse_loss(net(x), y); };
  const auto step = [&](const Tensor& x, const Tensor& y) {
    const xg::Graph graph;
    Tensor loss = error(x, y);
    adam.step(graph.grad(loss, adam.parameters()));
    return loss;
  };
  const auto traced = [](const auto& f) {
    return xg::trace({.calling_thread_only = true}, f, xg::zeros({Sensor::batch, 2}),
                     xg::zeros({Sensor::batch, 1}));
  };
  const auto learn = traced(step);
  const auto predict = traced(error);

  // A program's first run on a thread sets up its memory there, so each has one before the clock starts.
  const auto seed = flags["seed"].as<std::uint64_t>();
  Sensor sensor{std::minstd_rand(seed + 1)};
  sensor.feed(learn, 0);
  std::atomic<Index> now = -1;
  double recent_error = 0;
  std::jthread predictor([&](const std::stop_token& stop) {
    Sensor own{std::minstd_rand(seed + 2)};
    recent_error = own.feed(predict, 0);
    for (now = 0; !stop.stop_requested(); std::this_thread::sleep_for(200us))
      recent_error += 0.02 * (own.feed(predict, now) - recent_error);
  });
  while (now < 0) std::this_thread::yield();

  std::vector<double> latencies(ticks);
#ifdef COUNTS_ALLOCATIONS
  const std::int64_t before = heap::allocations();
#endif
  for (const Clock::time_point start = Clock::now(); now < ticks; ++now) {
    std::this_thread::sleep_until(start + now.load() * 1ms);
    const Clock::time_point woken = Clock::now();
    sensor.feed(learn, now);
    latencies[now] = std::chrono::duration<double, std::micro>(Clock::now() - woken).count();
  }
#ifdef COUNTS_ALLOCATIONS
  print_score("allocations", static_cast<double>(heap::allocations() - before), 0);
#endif
  predictor.request_stop();
  predictor.join();

  std::ranges::sort(latencies);
  print_score("rms prediction error", std::sqrt(recent_error));
  print_score("median latency in microseconds", latencies[ticks / 2], 1);
  print_score("worst latency in microseconds", latencies.back(), 1);
}

}  // namespace

int main(int argc, char** argv) {
  const Example example{"online",
                        "Learns in a 1 kHz loop with no allocation, while a second thread predicts.",
                        {flag<Index>("steps", "Steps, one each millisecond", "5000")},
                        run};
  return example.main(argc, argv);
}
