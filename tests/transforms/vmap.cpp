#include <set>

#include "common.hpp"

namespace xg {
namespace {

Tensor row(const Tensor& x, Index i) { return reshape(slice(x, 0, i, i + 1), x.shape().sub(1, x.rank())); }

TEST_CASE("vmap maps chosen axes and shares the rest") {
  const Tensor a = random({3, 4});
  const Tensor b = random({4, 5});
  int calls = 0;
  const auto dot = [&](const Tensor& x, const Tensor& y) { return ++calls, sum(x * y); };
  const auto product =
      vmap(vmap(dot, {.in_axes = {0, unbatched}}), {.in_axes = {unbatched, 1}, .out_axis = 1});
  CHECK(distance(product(a, b), matmul(a, b)) < 1e-14);
  CHECK(calls == 1);

  const auto [same, constant] = vmap([](const Tensor& x) { return std::pair(x, scalar(7.0)); })(a);
  CHECK(distance(same, a) == 0);
  CHECK(numbers(constant) == Numbers{7, 7, 7});
  CHECK(vmap([](const Tensor& x) { return scaled_square(x, 2); })(random({0, 4})).shape() == Shape{0, 4});
}

TEST_CASE("an op with no batching rule loops") {
  ScaledSquare::Calls calls;
  CHECK(numbers(vmap([&](const Tensor& x) { return scaled_square(x, 2, &calls); })(
            tensor({1.0, 2.0, 3.0}))) == Numbers{2, 8, 18});
  CHECK(calls.compute == 3);
}

TEST_CASE("vmap of grad gives each sample's gradient by the parameters") {
  const Variable w(random({3, 4}));
  const Variable b(random({3}));
  const Tensor x = random({5, 4});
  const Tensor labels = tensor({0, 2, 1, 1, 0});
  const auto one = grad(
      [&](const Tensor& sample, const Tensor& label) { return cross_entropy(linear(sample, w, b), label); },
      {w, b});
  const Gradients all = vmap(one)(x, labels);
  for (Index i = 0; i < 5; ++i) {
    const Gradients expected = one(row(x, i), row(labels, i));
    CHECK(distance(row(all[w], i), expected[w]) < 1e-14);
    CHECK(distance(row(all[b], i), expected[b]) < 1e-14);
  }
  CHECK_FAILS("(5, 3, 4)", Sgd({w}).step(all));
}

TEST_CASE("each row draws its own random numbers, and its gradient reuses them") {
  const auto noise = [](const Tensor& x) { return x + rand({}, DType::f64); };
  const Numbers drawn = numbers(vmap(vmap(noise))(zeros({4, 4}, DType::f64)));
  CHECK(std::set(drawn.begin(), drawn.end()).size() == 16);

  const auto [values, gradient] = vmap(value_and_grad([](const Tensor& x) {
    const Tensor kept = dropout(x, 0.5);
    return std::pair(sum(kept), kept);
  }))(ones({2, 64}));
  CHECK(distance(gradient, values.second) == 0);
  CHECK(distance(row(gradient, 0), row(gradient, 1)) > 0);
}

TEST_CASE("bad use of vmap names the cause, and leaves the engine usable") {
  const Tensor x = tensor({1.0, 2.0});
  const auto add = [](const Tensor& a, const Tensor& b) { return a + b; };
  CHECK_FAILS("has 3 rows", vmap(add)(x, ones({3})));
  CHECK_FAILS("in_axes has 1", vmap(add, {.in_axes = {0}})(x, x));
  CHECK_FAILS("no argument is batched", vmap(add, {.in_axes = {unbatched, unbatched}})(x, x));
  CHECK_FAILS("axis 1", vmap(add, {.in_axes = {1, 0}})(x, x));
  CHECK_FAILS("differs from row to row", vmap([](const Tensor& a) { return scalar(number(a)); })(x));
  const Variable w(scalar(0.0));
  CHECK_FAILS("different value for each row", vmap([&](const Tensor& a) { return w.assign(a), a; })(x));
  CHECK(number(w) == 0);
  Tensor escaped;
  vmap([&](const Tensor& a) { return escaped = 2 * a; })(x);
  CHECK_FAILS("inside vmap", escaped + 1);
  CHECK(numbers(vmap(add)(x, x)) == Numbers{2, 4});
}

}  // namespace
}  // namespace xg
