#include "support.hpp"
#include "xgrad/matmul.hpp"

namespace xg {
namespace {

TEST_CASE("gradients: a shared value gets the sum over its uses") {
  const Graph g;
  const Tensor x = scalar(2.0);
  const Tensor h = 3 * x;
  const Tensor y = h * h + h;
  const auto [by_x, by_h] = g.grad(y, x, h);
  CHECK(number(y) == 42);
  CHECK(number(by_x) == 39);
  CHECK(number(by_h) == 13);
  CHECK(number(g.grad(y, x)) == 39);  // Nothing accumulates from one call to the next.
  CHECK(number(g.grad(y, h)) == 13);

  const Tensor m = reshape(tensor({1.0, 2.0, 3.0, 4.0}), {2, 2});
  CHECK(numbers(g.grad(sum(matmul(m, transpose(m))), m)) == Numbers{8, 12, 8, 12});
}

TEST_CASE("gradients: 2^100 paths are not walked one by one") {
  const Graph g;
  const Tensor x = scalar(1.0);
  Tensor y = x;
  for (int i = 0; i < 100; ++i) y = (y + y) / 2;
  CHECK(number(g.grad(y, x)) == 1);
}

TEST_CASE("gradients: one result can be scaled without changing another") {
  const Graph g;
  const Tensor a = tensor({0.0, 0.0});
  const Tensor b = tensor({0.0, 0.0});
  const Tensor upstream = tensor({1.0, 10.0});
  auto [by_a, by_b] = g.grad(sum(((a + b) + a) * upstream), a, b);
  by_b *= 5;
  CHECK(numbers(by_a) == Numbers{2, 20});
  CHECK(numbers(by_b) == Numbers{5, 50});
  CHECK(numbers(upstream) == Numbers{1, 10});
}

TEST_CASE("gradients: each has its x's shape and dtype") {
  const Graph g;
  const Tensor column = reshape(tensor({1.0F, 2.0F}), {2, 1});
  const Tensor row = tensor({10.0, 20.0, 30.0});
  const Tensor one = scalar(1.0F);
  const std::vector<Tensor> xs{column, row, one, row};
  const std::vector<Tensor> by = g.grad(reshape(sum(column * row * one), {1, 1}), xs);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    CHECK(by[i].shape() == xs[i].shape());
    CHECK(by[i].dtype() == xs[i].dtype());
  }
  CHECK(numbers(by[0]) == Numbers{60, 60});
  CHECK(numbers(by[1]) == Numbers{3, 3, 3});
  CHECK(number(by[2]) == 180);
  CHECK(numbers(by[3]) == numbers(by[1]));
}

TEST_CASE("gradients: they go on to any order, past the last that is not zero") {
  const Graph g;
  const Tensor x = scalar(2.0);
  Tensor y = x * x * x;
  for (const double expected : {12, 12, 6, 0, 0}) {
    y = g.grad(y, x);
    CHECK(number(y) == expected);
  }
}

TEST_CASE("gradients: y by itself is 1, and an x that y does not depend on gets zeros") {
  const Tensor x = scalar(3.0);
  const Graph g;
  CHECK(number(g.grad(x, x)) == 1);
  const Tensor other = tensor({1.0F, 2.0F});
  const Tensor dropped = other * 2;
  CHECK(numbers(g.grad(x * x, other)) == Numbers{0, 0});
  CHECK(number(g.grad(stop_gradient(x) * 2, x)) == 0);
  CHECK(number(g.grad(cast(cast(x, DType::i64), DType::f64), x)) == 0);
}

TEST_CASE("gradients: the usual slips are errors") {
  const Tensor x = tensor({1.0, 2.0});
  const Variable w(scalar(2.0));
  const Tensor early = sum(x * w);
  const Graph g;
  CHECK_FAILS("open the Graph", g.grad(early, x));
  CHECK_FAILS("open the Graph before", g.grad(early * 2, {w}));
  w.assign(scalar(3.0));  // A write is not a use.
  CHECK_FAILS("nothing was computed from", g.grad(early * 2, w));
  CHECK_FAILS("fresh slice", g.grad(sum(x * x), slice(x, 0, 0, 1)));
}

TEST_CASE("gradients: y has one floating-point element, and so is x floating-point") {
  const Graph g;
  const Tensor x = tensor({1.0, 2.0});
  const Tensor counts = tensor({1, 2});
  CHECK_FAILS("[grad] y has shape (2", g.grad(x * x, x));
  CHECK_FAILS("int64", g.grad(argmax(x), x));
  CHECK_FAILS("int32", g.grad(sum(x * counts), counts));
  CHECK_FAILS("empty", g.grad(Tensor(), x));
  CHECK(numbers(g.grad(sum(x * counts), x)) == Numbers{1, 2});
}

TEST_CASE("gradients: those of Variables are keyed, and an unused one gets zeros") {
  const Variable a(scalar(1.0));
  const Variable unused(ones({2}));
  const Variable absent(scalar(1.0));
  const Graph g;
  Gradients by = g.grad(2 * a, {unused, a, a});
  CHECK(by.size() == 2);
  CHECK(number(by[a]) == 2);
  CHECK(numbers(by[unused]) == Numbers{0, 0});
  CHECK(!by.contains(absent));
  CHECK_FAILS("there is none", by[absent]);
  CHECK_FAILS("float64 ()", by.set(a, ones({2})));

  Gradients reversed;
  reversed.set(absent, scalar(7.0));
  reversed.set(a, scalar(8.0));
  reversed.set(a, scalar(9.0));
  Numbers in_order;
  for (const auto& [variable, gradient] : reversed) in_order.push_back(number(gradient));
  CHECK(in_order == Numbers{9, 7});
}

TEST_CASE("gradients: a Variable's sums over all of its reads, with or without a Graph") {
  const Variable w(scalar(2.0));
  const Tensor early_read = w;
  const Tensor early_result = w * 1;
  const Graph g;
  w.assign(scalar(5.0));
  const Tensor y = early_read * w + early_result;
  const auto [by_variable, by_read] = g.grad(y, w, early_read);
  CHECK(number(by_variable) == 7);
  CHECK(number(by_read) == 5);
}

TEST_CASE("gradients: Graphs nest, and only the outermost drops the recording") {
  const Tensor x = scalar(3.0);
  Tensor y;
  {
    const Graph outer;
    {
      const Graph inner;
      y = inner.grad(x * x * x, x);
    }
    CHECK(number(outer.grad(y, x)) == 18);
  }
  CHECK(number(y) == 27);
  const Graph later;
  CHECK_FAILS("not computed in this Graph", later.grad(y, x));
  CHECK(number(later.grad(y * x, x)) == 27);
}

}  // namespace
}  // namespace xg
