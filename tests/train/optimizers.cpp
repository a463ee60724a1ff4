#include "xgrad/optimizers.hpp"

#include <cmath>

#include "answers.hpp"
#include "xgrad/debug.hpp"
#include "xgrad/gradient_arithmetic.hpp"
#include "xgrad/index.hpp"

namespace xg {
namespace {

void step_with_gradient(const Optimizer& optimizer, double gradient) {
  Gradients gradients;
  for (const Variable& w : optimizer.parameters()) gradients.set(w, full_like(w, gradient));
  optimizer.step(gradients);
}

/// Two weights, each with copies enough to fill vectors and leave a tail.
struct Problem {
  DType dtype;
  Index copies = 13;
  Variable a{broadcast_to(cast(tensor({1.0, -2.0, 0.5}), dtype), {copies, 3})};
  Variable b{broadcast_to(cast(tensor({-1.0, 3.0, 0.1}), dtype), {copies, 3})};

  void check_fifty_steps(const std::string& name, Way way, const Optimizer& optimizer,
                         Gradients (*adjust)(Gradients) = nullptr) const {
    const Tensor c = cast(tensor({0.3, 1.0, -1.5}), dtype);
    const auto loss = [&](const Tensor& w) { return sum(sin(w * c) + 0.1 * w * w); };
    const auto step = run_as(way, [&] {
      const Graph g;
      const Gradients gradients = g.grad(loss(a) + loss(b), optimizer.parameters());
      optimizer.step(adjust != nullptr ? adjust(gradients) : gradients);
    });
    for (int i = 0; i < 50; ++i) step();
    INFO(name, ' ', way, ' ', dtype);
    CHECK(distance(stack({a, b}, 1), answer(name)) < (dtype == DType::f32 ? 1e-5 : 1e-13));
  }
};

template <class Options>
void check(const std::string& name, const Options& options) {
  for (const Way way : ways) {
    for (const Problem& p : {Problem{DType::f32}, Problem{DType::f64}})
      p.check_fifty_steps(name, way, OptimizerWith<Options>({p.a, p.b}, options));
  }
}

TEST_CASE("optimizers: fifty steps equal PyTorch's") {
  check("sgd", SgdOptions{});
  check("sgd/decay", SgdOptions{.learning_rate = 0.05, .weight_decay = 0.1});
  check("sgd/momentum", SgdOptions{.learning_rate = 0.05, .momentum = 0.9, .weight_decay = 0.1});
  check("sgd/nesterov",
        SgdOptions{.learning_rate = 0.05, .momentum = 0.9, .nesterov = true, .weight_decay = 0.1});
  check("adam", AdamOptions{});
  check("adam/options", AdamOptions{0.05, 0.8, 0.9, 1e-3, 0.1});
  check("adam/amsgrad", AdamOptions{0.05, 0.8, 0.9, 1e-3, 0.1, true});
  check("adamw", AdamWOptions{});
  check("adamw/options", AdamWOptions{0.05, 0.8, 0.9, 1e-3, 0.1, true});
  check("adagrad", AdagradOptions{});
  check("adagrad/options", AdagradOptions{0.05, 0.1, 2, 0.1, 0.1});
  check("rmsprop", RmsPropOptions{});
  check("rmsprop/momentum", RmsPropOptions{0.05, 0.9, 0.1, 0.5, false, 0.1});
  check("rmsprop/centered", RmsPropOptions{.centered = true});
  check("rmsprop/both", RmsPropOptions{.momentum = 0.5, .centered = true});
}

TEST_CASE("optimizers: groups and clipping equal PyTorch's") {
  for (const Way way : ways) {
    const Problem grouped{DType::f64};
    grouped.check_fifty_steps("groups", way,
                              AdamW({{{grouped.a}, {0.05, 0.8, 0.9, 1e-3, 0.1}}, {{grouped.b}, {}}}));
    const auto check_clipped = [&](const std::string& name, Gradients (*clip)(Gradients)) {
      const Problem p{DType::f64, 1};
      p.check_fifty_steps(name, way, Sgd({p.a, p.b}, {.learning_rate = 0.05}), clip);
    };
    check_clipped("clip/norm", [](Gradients g) { return clip_by_norm(std::move(g), 0.7); });
    check_clipped("clip/largest", [](Gradients g) { return clip_by_norm(std::move(g), 0.4, INFINITY); });
    check_clipped("clip/value", [](Gradients g) { return clip_by_value(std::move(g), 0.4); });
  }
}

TEST_CASE("optimizers: gradients add up and scale") {
  const Variable a(scalar(1.0F));
  const Variable b(scalar(2.0));
  const Graph g;
  Gradients total;
  total += g.grad(3 * b, {b});
  total += g.grad(a * b, {a, b});
  CHECK(Numbers{number(total[a]), number(total[b])} == Numbers{2, 4});
  total = (2 * total - g.grad(a * a, {a})) / tensor({4.0});
  CHECK(Numbers{number(total[a]), number(total[b])} == Numbers{0.5, 2});
  CHECK(total[a].dtype() == DType::f32);
  CHECK(total[a].rank() == 0);
  CHECK(number(global_norm(total, 1)) == 2.5);
  CHECK_FAILS("one element", total * ones({2}));
  CHECK_FAILS("[clip_by_norm] the limit is -1", clip_by_norm(total, -1));
}

TEST_CASE("optimizers: hundreds of parameters step at once, whatever their gradients' layouts") {
  for (const Way way : ways) {
    std::vector<Variable> weights;
    for (int i = 0; i < 300; ++i) weights.emplace_back(zeros({2, 3}, i % 2 == 0 ? DType::f32 : DType::f64));
    const Sgd sgd(weights, {.learning_rate = 1, .momentum = 0.5});
    const Tensor x = reshape(arange(0.0, 6.0), {3, 2});
    const auto step = run_as(way, [&] {
      Gradients gradients;
      for (int i = 0; i < 300; ++i) {
        const Tensor scaled = cast(x * i, weights[i].dtype());
        if (i % 3 != 2)
          gradients.set(weights[i], i % 3 == 0 ? transpose(scaled) : broadcast_to(scaled(1, 1), {2, 3}));
      }
      sgd.step(gradients);
    });
    for (int call = 0; call < 2; ++call) step();
    for (int i = 0; i < 300; ++i) {
      const std::array gradients{Numbers{0, 2, 4, 1, 3, 5}, Numbers(6, 3), Numbers(6, 0)};
      CHECK(numbers(weights[i] / (-2.5 * std::max(i, 1))) == (i == 0 ? Numbers(6, 0) : gradients[i % 3]));
    }
  }
}

TEST_CASE("optimizers: a traced step takes gradients of other layouts, wherever it is called") {
  const Variable w(zeros({2, 3}));
  const Sgd sgd({w}, {.learning_rate = 1});
  const auto step = trace(
      [&](const Tensor& gradient) {
        Gradients gradients;
        gradients.set(w, gradient);
        sgd.step(gradients);
      },
      zeros({2, 3}));
  const Graph graph;
  step(transpose(reshape(arange(0.0, 6.0), {3, 2})));
  compile(step)(broadcast_to(scalar(1.0F), {2, 3}));
  CHECK(numbers(-w) == Numbers{1, 3, 5, 2, 4, 6});
}

TEST_CASE("optimizers: a step that FiniteCheck stops changes nothing") {
  const Variable a(ones({4}));
  const Variable b(ones({4}));
  const Adam adam({a, b});
  Gradients gradients;
  gradients.set(a, ones({4}));
  gradients.set(b, full({4}, NAN));
  const FiniteCheck check;
  CHECK_FAILS("[adam] it gave NaN from (4), which was not finite itself", adam.step(gradients));
  CHECK(numbers(a) == Numbers(4, 1));
  CHECK(number(adam.state(a)["step"]) == 0);
}

TEST_CASE("optimizers: Adam counts its steps") {
  const Variable w(scalar(1.0));
  const Adam adam({w}, {.learning_rate = 0.1});
  for (const double expected : {0.9, 0.8, 0.7}) {
    step_with_gradient(adam, 1);
    CHECK(number(w) == doctest::Approx(expected));
  }
}

TEST_CASE("optimizers: a new learning rate holds from the next step, and a repeated weight moves once") {
  const Variable w(scalar(1.0));
  const Sgd sgd({w, w}, {.learning_rate = 0.1});
  step_with_gradient(sgd, 1);
  CHECK(number(w) == doctest::Approx(0.9));
  sgd.set_learning_rate(0.01);
  step_with_gradient(sgd, 1);
  CHECK(sgd.learning_rate() == 0.01);
  CHECK(number(w) == doctest::Approx(0.89));
}

TEST_CASE("optimizers: a snapshot of the state does not move with later steps") {
  const Variable w(ones({100}, DType::f64));
  const Sgd sgd({w}, {.learning_rate = 0.1, .momentum = 0.9});
  step_with_gradient(sgd, 1);
  const Tensor weights = w;
  const Tensor momentum = sgd.state(w)["momentum_buffer"];
  step_with_gradient(sgd, 1);
  CHECK(number(mean(weights)) == doctest::Approx(0.9));
  CHECK(number(mean(momentum)) == 1);
  CHECK(number(mean(sgd.state(w)["momentum_buffer"])) == doctest::Approx(1.9));
}

TEST_CASE("optimizers: a parameter with no gradient is left alone") {
  const Variable a(scalar(1.0));
  const Variable b(scalar(1.0));
  const Sgd sgd({a, b}, {.learning_rate = 0.1, .weight_decay = 1});
  const Graph g;
  sgd.step(g.grad(2 * a, {a}));
  CHECK(number(a) == doctest::Approx(0.7));
  CHECK(number(b) == 1);
}

TEST_CASE("optimizers: bad settings are errors") {
  const Variable w(scalar(1.0));
  CHECK_FAILS("[sgd] the list of parameters is empty", Sgd(std::vector<Variable>{}));
  CHECK_FAILS("int32", Sgd({Variable(scalar(1))}));
  CHECK_FAILS("nesterov", Sgd({w}, {.nesterov = true}));
  CHECK_FAILS("[adam] beta2 is 1", Adam({w}, {.beta2 = 1}));
  CHECK_FAILS("learning_rate is -1", Adam({w}).set_learning_rate(-1));
  CHECK_FAILS("none of the 0 gradients", Adam({w}).step({}));
  CHECK_FAILS("in two groups", Sgd({Sgd::Group{{w}}, Sgd::Group{{w}}}));
  CHECK_FAILS("no group 1", Adam({w}).set_learning_rate(0.1, 1));
  CHECK_FAILS("[rmsprop] alpha is 1", RmsProp({w}, {.alpha = 1}));
  CHECK_FAILS("weight_decay is -1", AdamW({w}, {.weight_decay = -1}));
  CHECK_FAILS("not one of its parameters", Adam({w}).state(w.clone()));
}

}  // namespace
}  // namespace xg
