#include "support.hpp"

namespace xg {
namespace {

static_assert(!std::is_copy_assignable_v<Variable> && !std::is_assignable_v<Variable&, Tensor>);
static_assert(!std::is_assignable_v<Tensor, Tensor> && std::is_assignable_v<Tensor&, Tensor>);
static_assert(!std::is_copy_constructible_v<Graph> && !std::is_move_constructible_v<Graph>);

TEST_CASE("writes: a copy is the same cell, and a clone is another") {
  const Variable w(scalar(1.0));
  const std::vector<Variable> both{w, w.clone()};
  w.assign(scalar(2.0));
  CHECK(number(both[0]) == 2);
  CHECK(number(both[1]) == 1);
}

TEST_CASE("writes: no earlier read changes, nor a view of one") {
  for (const Index size : {1, 2, 3, 100'000}) {
    const Tensor initial = ones({size});
    const Variable w(initial);
    const Tensor read = w;
    w.assign(read + 1);
    const Tensor view = slice(w, 0, -1, std::nullopt);
    w.assign(full({size}, 3));
    CHECK(number(mean(initial)) == 1);
    CHECK(number(mean(read)) == 1);
    CHECK(number(view) == 2);
    CHECK(number(mean(w)) == 3);
  }
}

TEST_CASE("writes: the new value may be a view of the old") {
  const Variable a(reshape(tensor({1.0, 2.0, 3.0, 4.0}), {2, 2}));
  a.assign(transpose(a));
  CHECK(numbers(a) == Numbers{1, 3, 2, 4});
  a.assign(a + transpose(a));
  CHECK(numbers(a) == Numbers{2, 5, 5, 8});
}

TEST_CASE("writes: a gradient belongs to the values that the forward pass saw") {
  const Variable x(tensor({1.0, 2.0}));
  const Variable w(tensor({1.0, 1.0}));
  const Graph g;
  const Tensor y = sum(reshape(x, {1, 2}) * w);
  x.assign(x + 10);
  CHECK(numbers(g.grad(y, w)) == Numbers{1, 2});
}

TEST_CASE("writes: no gradient flows through one") {
  const Variable w(scalar(0.0));
  const Graph g;
  const Tensor x = scalar(3.0);
  w.assign(x * x);
  const auto [by_x, by_w] = g.grad(w * x, x, w);
  CHECK(number(by_x) == 9);
  CHECK(number(by_w) == 3);
}

TEST_CASE("writes: a Variable keeps its shape and dtype") {
  const Variable w(ones({2}));
  CHECK_FAILS("float32 (3", w.assign(zeros({3})));
  CHECK_FAILS("float64", w.assign(zeros({2}, DType::f64)));
  CHECK_FAILS("empty", w.assign(Tensor()));
  CHECK(numbers(w) == Numbers{1, 1});
}

TEST_CASE("writes: a Variable never writes to memory that it was made from") {
  Numbers memory{1, 2, 3};
  const Variable w(borrow(Array(memory.data(), DType::f64, {3})));
  w.assign(zeros({3}, DType::f64));
  CHECK(memory == Numbers{1, 2, 3});
}

}  // namespace
}  // namespace xg
