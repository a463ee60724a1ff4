#include "common.hpp"

namespace xg {
namespace {

Tensor cubes(const Tensor& x) { return sum(x * x * x); }

TEST_CASE("grad takes chosen arguments, trees and plain values") {
  const auto f = [](const Tensor& a, double factor, const Tensors& more) {
    return factor * sum(a * more[0]) + sum(more[1]);
  };
  const Tensor a = tensor({1.0, 2.0});
  const Tensors more{tensor({3.0, 4.0}), scalar(5.0), scalar(6.0)};
  CHECK(numbers(grad(f)(a, 2.0, more)) == Numbers{6, 8});
  const auto [by_a, by_more] = grad<0, 2>(f)(a, 2.0, more);
  CHECK(numbers(by_a) == Numbers{6, 8});
  CHECK(numbers(by_more[0]) == Numbers{2, 4});
  CHECK(number(by_more[1]) == 1);
  CHECK(number(by_more[2]) == 0);
}

TEST_CASE("each argument has an identity of its own") {
  const Tensor x = scalar(3.0);
  const auto [by_a, by_b] = grad<0, 1>([&](const Tensor& a, const Tensor& b) { return a * a * b * x; })(x, x);
  CHECK(number(by_a) == 54);
  CHECK(number(by_b) == 27);
}

TEST_CASE("value_and_grad passes other results along, and calls f once") {
  int calls = 0;
  const auto [values, gradient] =
      value_and_grad([&](const Tensor& x) { return std::pair(cubes(x), x + ++calls); })(tensor({1.0, 2.0}));
  CHECK(calls == 1);
  CHECK(number(values.first) == 9);
  CHECK(numbers(values.second) == Numbers{2, 3});
  CHECK(numbers(gradient) == Numbers{3, 12});
}

TEST_CASE("transforms differentiate by Variables") {
  const Variable w(tensor({1.0, 2.0}));
  const Variable unused(scalar(1.0));
  const auto f = [&] { return cubes(w); };
  const Gradients gradients = grad(f, {w, unused})();
  CHECK(numbers(gradients[w]) == Numbers{3, 12});
  CHECK(number(gradients[unused]) == 0);
  CHECK(numbers(vjp(f, {w}, scalar(2.0)).second[w]) == Numbers{6, 24});
  Gradients direction;
  direction.set(w, tensor({1.0, 10.0}));
  CHECK(number(jvp(f, direction).second) == 123);
  CHECK(numbers(hvp(f, direction)[w]) == Numbers{6, 120});
  CHECK(numbers(hessian(f, {w})()[0][w]) == Numbers{6, 0, 0, 12});

  const Graph graph;
  const Tensor doubled = 2 * w;  // To f this is a constant, with or without the Graph.
  CHECK(numbers(grad([&] { return sum(doubled * w); }, {w})()[w]) == Numbers{2, 4});
}

TEST_CASE("the backward pass is recorded for an enclosing Graph") {
  const Tensor x = tensor({1.0, 2.0});
  const Graph graph;
  CHECK(numbers(graph.grad(sum(grad(cubes)(x)), x)) == Numbers{6, 12});
  CHECK(numbers(graph.grad(jvp(cubes, x, ones_like(x)).second, x)) == Numbers{6, 12});
}

TEST_CASE("forward and reverse mode nest in every order") {
  using Function = std::function<Tensor(const Tensor&)>;
  const auto forward = [](const Function& f) -> Function {
    return [f](const Tensor& x) { return jvp(f, x, ones_like(x)).second; };
  };
  const auto reverse = [](const Function& f) -> Function { return grad(f); };
  const double x = 0.7;
  for (int modes = 0; modes < 8; ++modes) {
    Function f = [](const Tensor& t) { return scaled_square(t, 3) * sin(t); };
    for (int level = 0; level < 3; ++level) f = (modes >> level & 1) != 0 ? forward(f) : reverse(f);
    CHECK(number(f(scalar(x))) ==
          doctest::Approx((18 * std::cos(x)) - (18 * x * std::sin(x)) - (3 * x * x * std::cos(x)))
              .epsilon(1e-12));
  }
}

TEST_CASE("jvp and vjp take and return several Tensors") {
  const auto f = [](const Tensor& a, const Tensor& b) { return std::tuple(a * b, a > b, a - b); };
  const std::tuple at(scalar(2.0), scalar(5.0));
  const auto [values, tangents] = jvp(f, at, std::tuple(scalar(1.0), scalar(10.0)));
  CHECK(number(std::get<0>(values)) == 10);
  CHECK(number(std::get<0>(tangents)) == 25);
  CHECK(number(std::get<2>(tangents)) == -9);
  const auto [by_a, by_b] = vjp(f, at, std::tuple(scalar(1.0), Tensor(), scalar(10.0))).second;
  CHECK(number(by_a) == 15);
  CHECK(number(by_b) == -8);
  CHECK(numbers(hvp(cubes, tensor({1.0, 2.0}), tensor({1.0, 10.0}))) == Numbers{6, 120});
}

TEST_CASE("a Jacobian is the same in either mode, and f may branch on values") {
  for (const Shape& shape : {Shape{2, 7}, Shape{7, 2}}) {
    const Tensor matrix = random(shape);
    const auto f = [&](const Tensor& x) {
      return number(sum(x)) > 0 ? matmul(matrix, x) : -matmul(matrix, x);
    };
    CHECK(distance(jacobian(f)(ones({shape[1]}, DType::f64)), matrix) < 1e-14);
    CHECK(distance(jacobian(f)(-ones({shape[1]}, DType::f64)), -matrix) < 1e-14);
  }
  const auto blocks = jacobian<0, 1>([](const Tensor& a, const Tensor& b) {
    return std::array{a * b, sum(a)};
  })(tensor({1.0, 2.0}), scalar(3.0));
  CHECK(numbers(std::get<0>(blocks[0])) == Numbers{3, 0, 0, 3});
  CHECK(numbers(std::get<1>(blocks[0])) == Numbers{1, 2});
  CHECK(numbers(std::get<0>(blocks[1])) == Numbers{1, 1});
  CHECK(number(std::get<1>(blocks[1])) == 0);
}

TEST_CASE("jvp refuses a rule that it cannot transpose") {
  struct ReadsItsGradient : ScaledSquare {
    ReadsItsGradient() : ScaledSquare(1, nullptr) {}
    void grad(GradientContext& ctx) const override {
      ctx.set_input_grad(0, 2 * ctx.input(0) * number(ctx.output_grad(0)));
    }
  };
  const auto f = [](const Tensor& x) { return TensorBuilder(ReadsItsGradient()).set_inputs({x}).build(); };
  CHECK(number(grad(f)(scalar(3.0))) == 6);
  CHECK_FAILS("[scaled_square] forward mode", jvp(f, scalar(3.0), scalar(1.0)));
}

TEST_CASE("bad input to a derivative names the cause") {
  const Tensor x = tensor({1.0, 2.0});
  CHECK_FAILS("one element", grad([](const Tensor& t) { return t; })(x));
  CHECK_FAILS("int32", grad([](const Tensor& t) { return sum(t * 1.0); })(tensor({1, 2})));
  CHECK_FAILS("tangent 0 has shape (3)", jvp(cubes, x, ones({3})));
  CHECK_FAILS("2 cotangents", vjp(cubes, x, Tensors{x, x}));
}

TEST_CASE("custom_gradient replaces the gradient of the arguments alone") {
  const Variable w(scalar(5.0));
  const auto f = custom_gradient([&](const Tensor& x) { return w * x; },
                                 [](const Tensor& g, const Tensor& y, const Tensor& x) { return g * y * x; });
  const Tensor x = scalar(2.0);
  CHECK(number(grad(f)(x)) == 20);
  CHECK(number(grad(f, {w})(x)[w]) == 2);
  CHECK(number(jvp(f, x, scalar(3.0)).second) == 60);
  CHECK(number(grad(grad(f))(x)) == 50);  // y + x * dy/dx, with the rule's own dy/dx.
  const auto total = [&](const Tensor& xs) { return sum(vmap(f)(xs)); };
  CHECK(numbers(grad(total)(tensor({1.0, 2.0}))) == Numbers{5, 20});
  CHECK_FAILS("gave 2 gradients", grad(custom_gradient(f, [](const Tensor& g, const Tensor&, const Tensor&) {
                return std::pair(g, g);
              }))(x));
}

TEST_CASE("checkpoint replays the same reads and draws, and no writes") {
  const Variable w(random({6, 6}));
  const Variable counter(scalar(0.0));
  int calls = 0;
  const auto block = [&](const Tensor& x) {
    ++calls;
    return tanh(count_and_scale(dropout(matmul(x, w), 0.5) + randn({6}, DType::f64), counter));
  };
  const Tensor x = random({3, 6});
  const Tensor start = w;
  const auto derivatives = [&](const auto& f) {
    seed(3);
    w.assign(start);
    counter.assign(scalar(0.0));
    const Graph graph;
    const Tensor y = sum(f(f(x)));
    w.assign(zeros_like(start));
    const auto [dx, dw] = graph.grad(y, x, w);
    return std::array{dx, dw, graph.grad(sum(dx * dx), w), counter.value()};
  };
  const auto expected = derivatives(block);
  calls = 0;
  const auto found = derivatives(checkpoint(block));
  CHECK(calls == 2);
  for (std::size_t i = 0; i < found.size(); ++i) CHECK(distance(found[i], expected[i]) < 1e-12);

  const auto plain = [&](const Tensor& row) { return sum(sin(matmul(row, start))); };
  const auto total = [](auto f) { return [f](const Tensor& rows) { return sum(vmap(f)(rows)); }; };
  CHECK(distance(grad(total(checkpoint(plain)))(x), grad(total(plain))(x)) < 1e-12);
  CHECK(distance(hessian(checkpoint(plain))(x), hessian(plain)(x)) < 1e-12);
  CHECK(distance(compile(grad(checkpoint(plain)))(x), grad(plain)(x)) < 1e-12);
}

TEST_CASE("a gradient that is wanted, or that somebody holds, is not written over") {
  const Tensor x = tensor({-1.0, 2.0, 3.0});
  const Tensor cotangent = tensor({5.0, 6.0, 7.0});
  CHECK(numbers(vjp([](const Tensor& t) { return relu(t); }, x, cotangent).second) == Numbers{0, 6, 7});
  CHECK(numbers(cotangent) == Numbers{5, 6, 7});
  const auto f = [&](const Tensor& a, const Tensor& b) { return sum((relu(a) + b + relu(-a)) * cotangent); };
  const auto [by_a, by_b] = grad<0, 1>(f)(x, x);
  CHECK(numbers(by_a) == Numbers{-5, 6, 7});
  CHECK(numbers(by_b) == Numbers{5, 6, 7});
}

TEST_CASE("checkpoint keeps no activations") {
  const Tensor x = rand({1 << 16});
  const auto block = [](Tensor h) {
    for (int i = 0; i < 8; ++i) h = sin(h);
    return h;
  };
  const Graph graph;
  const std::size_t before = memory_use().live;
  const Tensor y = checkpoint(block)(x);
  CHECK(memory_use().live - before < 2 * static_cast<std::size_t>(x.array().bytes()));
}

TEST_CASE("hooks see values and gradients, also under compile and vmap") {
  Numbers seen;
  const Hook see = [&](const Tensor& value) { seen.push_back(number(value)); };
  const auto f = grad([&](const Tensor& x) { return square(on_gradient(on_value(3 * x, see), see)); });
  CHECK(number(f(scalar(1.0))) == 18);
  CHECK(number(compile(f)(scalar(2.0))) == 36);
  vmap(f)(tensor({3.0, 4.0}));
  CHECK(seen == Numbers{3, 6, 6, 12, 9, 12, 18, 24});
}

TEST_CASE("FiniteCheck stops at the first NaN or infinity and names the op") {
  const auto f = [](const Tensor& x) { return sum(sqrt(named(x - 1, "shifted"))); };
  const FiniteCheck check;
  CHECK(number(f(tensor({5.0}))) == 2);
  CHECK_FAILS("[sqrt] it gave NaN", f(tensor({0.0})));
  CHECK_FAILS("\"shifted\"", compile(f)(tensor({0.0})));
  CHECK_FAILS("in the gradient of sqrt", grad(f)(tensor({1.0})));
}

}  // namespace
}  // namespace xg
