#include "xgrad/schedules.hpp"

#include "answers.hpp"
#include "xgrad/index.hpp"

namespace xg {
namespace {

/// Two groups, with rates 0.5 and 1.
Sgd two_groups() {
  return Sgd({Sgd::Group{{Variable(scalar(0.0))}, {0.5}}, Sgd::Group{{Variable(scalar(0.0))}, {1}}});
}

/// The gradient is 1, so the weights show which rate each step really used.
void check_rates(const std::string& name, const RateCurve& curve) {
  for (const Way way : ways) {
    const Sgd sgd = two_groups();
    const Schedule schedule(sgd, curve);
    const auto step = run_as(way, [&] {
      const Graph g;
      const Tensor before = stack({sgd.parameters()[0], sgd.parameters()[1]});
      sgd.step(g.grad(sum(before), sgd.parameters()));
      schedule.step();
      return before - stack({sgd.parameters()[0], sgd.parameters()[1]});
    });
    std::vector<Tensor> rates(20);
    for (Tensor& rate : rates) rate = step();
    INFO(name, ' ', way);
    CHECK(distance(stack(rates), answer(name)(all, newaxis) * tensor({1.0, 2.0})) < 1e-14);
    CHECK(schedule.steps_taken() == 20);
  }
}

TEST_CASE("schedules: the rates equal PyTorch's") {
  check_rates("step_decay", step_decay(3, 0.5));
  check_rates("cosine_decay", cosine_decay(19, 0.1));
  check_rates("linear_decay", linear_decay(12, 0.2));
  check_rates("warm_up", warm_up(4, cosine_decay(16)));
  CHECK(numbers(cosine_decay(2, 0.5)(tensor({2.0, 4.0}))) == Numbers{0.5, 0.5});
  CHECK(numbers(warm_up(2)(tensor({0.0, 1.0, 9.0}))) == Numbers{0.5, 1, 1});
}

TEST_CASE("schedules: Plateau equals PyTorch's") {
  for (const bool maximize : {false, true}) {
    const Sgd sgd = two_groups();
    const Plateau plateau(sgd, {0.5, 1, 0.02, 1, 0.05, maximize});
    const auto step = trace([&](const Tensor& score) { plateau.step(score); }, scalar(0.0));
    Numbers rates;
    for (const Tensor& score : unstack(answer("scores"))) {
      rates.push_back(sgd.learning_rate());
      step(score);
    }
    CHECK(rates == numbers(answer(maximize ? "plateau/max" : "plateau/min")));
  }
}

TEST_CASE("schedules: bad settings are errors") {
  CHECK_FAILS("[cosine_decay] steps is 0", cosine_decay(0));
  CHECK_FAILS("gamma is -1", step_decay(1, -1));
  CHECK_FAILS("the curve is empty", Schedule(two_groups(), {}));
  CHECK_FAILS("one element", Schedule(two_groups(), [](const Tensor& /*steps*/) { return ones({2}); }));
  CHECK_FAILS("factor is 1", Plateau(two_groups(), {.factor = 1}));
}

}  // namespace
}  // namespace xg
