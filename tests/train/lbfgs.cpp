#include "xgrad/lbfgs.hpp"

#include <cmath>

#include "answers.hpp"
#include "train/line_search.hpp"
#include "xgrad/derivatives.hpp"
#include "xgrad/index.hpp"

namespace xg {
namespace {

/// Rosenbrock's valley, which is lowest where every element is 1.
Lbfgs::Objective valley(const Variable& w) {
  const auto loss = [w] {
    const Tensor head = w(range({}, -1));
    return sum(100 * square(w(range(1, {})) - square(head)) + square(1 - head));
  };
  return value_and_grad(loss, {w});
}

TEST_CASE("lbfgs: it finds the bottom of Rosenbrock's valley, and the loss never rises") {
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Variable w(cast(tensor({-1.2, 1.0}), dtype));
    const Lbfgs lbfgs({w}, {.iterations = 1});
    LbfgsResult last{.loss = 24.2};
    int iterations = 0;
    for (; !last.converged && iterations < 60; ++iterations) {
      const double before = last.loss;
      last = lbfgs.step(valley(w));
      CHECK(last.loss <= before);
      CHECK(last.loss == number(valley(w)().first));
    }
    CHECK(last.converged);
    CHECK(distance(w, ones({2})) < (dtype == DType::f32 ? 1e-4 : 1e-7));
  }
}

TEST_CASE("lbfgs: a first step too short to show in a float32 loss is lengthened") {
  const Tensor x = tensor({1.0F, 1.5F, 2.0F});
  const Variable w(zeros({1}));
  Lbfgs({w}).step(value_and_grad([&] { return mean(square((w - 1e8) * x)); }, {w}));
  CHECK(number(w) == doctest::Approx(1e8));
}

TEST_CASE("lbfgs: its state resumes exactly, compiled too") {
  const Variable w(linspace(-1, 2, 10, DType::f64));
  const Lbfgs first({w}, {.iterations = 7, .history = 3});
  first.step(compile(valley(w)));
  const Variable copy = w.clone();
  const Lbfgs second({copy}, {.iterations = 7, .history = 3});
  for (const auto& [name, variable] : first.state()) second.state()[name].assign(variable);
  CHECK(first.step(compile(valley(w))).iterations == 7);
  second.step(compile(valley(copy)));
  CHECK(numbers(w) == numbers(copy));
}

TEST_CASE("lbfgs: the line search meets the strong Wolfe conditions from any first guess") {
  const auto line = [](double t) {  // NaN beyond 3.
    return train::LinePoint{t, -(4 * t) - std::log(3 - t) + (0.1 * std::cos(9 * t)),
                            -4 + (1 / (3 - t)) - (0.9 * std::sin(9 * t))};
  };
  const train::LinePoint start = line(0);
  for (const double guess : {1e-8, 0.1, 1.0, 2.999, 3.0, 1e4}) {
    const train::LinePoint end = train::strong_wolfe(line, start, guess);
    CHECK(end.value < start.value + 1e-4 * end.distance * start.slope);
    CHECK(std::abs(end.slope) <= 0.9 * -start.slope);
  }
}

TEST_CASE("lbfgs: errors leave the parameters at a whole iteration") {
  const Variable w(tensor({-1.2, 1.0}));
  const Lbfgs lbfgs({w});
  int calls = 0;
  CHECK_FAILS("no more", lbfgs.step([&] {
    if (++calls == 2) fail("test", "no more");
    return valley(w)();
  }));
  CHECK(numbers(w) == Numbers{-1.2, 1});
  CHECK_FAILS("must be finite", lbfgs.step(value_and_grad([&] { return sum(log(w)); }, {w})));
  CHECK_FAILS("none of the objective's gradients", lbfgs.step(valley(w.clone())));
  CHECK_FAILS("history is 0", Lbfgs({w}, {.history = 0}));
}

}  // namespace
}  // namespace xg
