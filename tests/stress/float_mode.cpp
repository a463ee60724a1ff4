#include <atomic>
#include <cfenv>
#include <cmath>
#include <thread>
#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "kernels/cpu/parallel.hpp"
#include "stress/model.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/linalg.hpp"
#include "xgrad/matmul.hpp"

namespace xg {
namespace {

constexpr float smallest = std::numeric_limits<float>::min();

/// This thread's mode, as its arithmetic shows it.
std::array<double, 4> observed_mode() {
  const volatile float one = 1;
  const volatile float tiny = smallest;
  const volatile float subnormal = std::numeric_limits<float>::denorm_min();
  return {one + tiny, -one - tiny, tiny / 2 * 0x1p100F, subnormal * 0x1p100F};
}

/// Calls `check` in each mode but the usual one.
void in_other_modes(const std::function<void()>& check) {
  std::fenv_t usual;
  std::fegetenv(&usual);
  for (const int rounding : {FE_UPWARD, FE_DOWNWARD}) {
    std::fesetround(rounding);
    check();
  }
  std::fesetenv(&usual);
#ifdef __x86_64__
  _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
  check();
  std::fesetenv(&usual);
#endif
}

TEST_CASE("float mode: the library leaves it as it was") {
  set_threads(2);
  const auto check = [] {
    const auto before = observed_mode();
    const Model model(1, 96, 64);
    model.step();
    compile([&] { model.step(); })();
    printed(inv(randn({4, 4})));
    CHECK(observed_mode() == before);
  };
  check();
  in_other_modes(check);
}

TEST_CASE("float mode: a worker computes in its caller's") {
  set_threads(2);
  const auto on_a_worker = [] {
    std::array<double, 4> seen{};
    std::atomic<bool> done = false;
    kernels::run_parts(2, [&](int part) {
      if (part == 1) {
        seen = observed_mode();
        done = true;
      }
      while (!done) std::this_thread::yield();  // Or the caller might take the part back.
    });
    return seen;
  };
  const auto usual = observed_mode();
  CHECK(on_a_worker() == usual);
  in_other_modes([&] {
    CHECK(observed_mode() != usual);
    CHECK(on_a_worker() == observed_mode());
  });
  CHECK(on_a_worker() == usual);
}

TEST_CASE("float mode: ops keep subnormals") {
  const Tensor x = full({64, 1024}, smallest / 1024);
  CHECK(numbers(sum(x * 0.5, 1)) == Numbers(64, smallest / 2));
  CHECK(numbers(matmul(x, ones({1024, 32}))) == Numbers(64 * 32UL, smallest));
}

TEST_CASE("float mode: what decays in training ends at zero, and does not stay among the subnormals") {
  // Rounding would hold a value there for good, where some processors take a hundred times as long over it.
  const Variable w(ones({20}));
  const std::vector<Optimizer> optimizers{
      Sgd({w}, {.learning_rate = 0.1, .weight_decay = 2}),
      Sgd({w}, {.learning_rate = 0.1, .momentum = 0.6, .weight_decay = 2}),
      AdamW({w}, {.learning_rate = 0.1, .beta1 = 0.6, .beta2 = 0.6, .weight_decay = 2}),
      RmsProp({w}, {.alpha = 0.6, .momentum = 0.6, .centered = true}),
  };
  for (const Optimizer& optimizer : optimizers) {
    w.assign(ones({20}));
    Gradients gradients;
    for (int step = 0; step < 1000; ++step) {
      gradients.set(w, full({20}, step == 0 ? 1 : 0));
      optimizer.step(gradients);
    }
    for (const Named& named : State{{"weight", w}, optimizer.state(w)}) {
      CAPTURE(named.name);
      CHECK(std::fpclassify(max(abs(named.variable)).item<float>()) != FP_SUBNORMAL);
    }
  }
}

}  // namespace
}  // namespace xg
