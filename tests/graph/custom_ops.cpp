#include "graph/rules.hpp"
#include "xgrad/check.hpp"
#include "xgrad/random.hpp"

namespace xg {
namespace {

using Values = std::vector<Tensor>;

double& first(const Array& array) { return *array.as<double>(); }

/// Adds 1 to each of its inputs, which are mutable scalars.
Rules increment() {
  Rules op;
  op.on_infer = [](InferContext&) {};
  op.on_compute = [](ComputeContext& ctx) {
    for (Index i = 0; i < ctx.input_count(); ++i) ++first(ctx.input_mut_array(i));
  };
  return op;
}

TEST_CASE("custom ops: an immutable Input is a read, and a mutable one is the cell") {
  const Variable w(scalar(1.0));
  const Input read(w);
  const Input cell = Input::mut(w);
  TensorBuilder builder(increment());
  builder.set_inputs({cell});
  CHECK(builder.build_all().empty());
  CHECK(builder.build_all().empty());
  CHECK(!read.is_mutable());
  CHECK(number(read.as_tensor()) == 1);
  CHECK(cell.is_mutable());
  CHECK(number(cell.as_tensor()) == 3);
}

TEST_CASE("custom ops: a call that fails writes nothing") {
  const Variable a(scalar(1.0));
  const Variable b(scalar(1.0));
  TensorBuilder builder(increment());
  CHECK_FAILS("same Variable", builder.set_inputs({Input::mut(a), Input::mut(b), Input::mut(a)}).build_all());
  CHECK_FAILS("input 1 is immutable", builder.set_inputs({Input::mut(a), b}).build_all());
  CHECK_FAILS("use build_all", builder.set_inputs({Input::mut(a)}).build());

  Rules rereads = increment();
  rereads.on_compute = [&](ComputeContext& ctx) { first(ctx.input_mut_array(0)) = number(a) + 1; };
  CHECK_FAILS("use ctx.input_mut", TensorBuilder(rereads).set_inputs({Input::mut(a)}).build_all());

  builder.set_inputs({Input::mut(b), Input::mut(a)}).build_all();
  CHECK(number(a) == 2);
  CHECK(number(b) == 2);
}

TEST_CASE("custom ops: one may write and have a derivative, which sees the old value") {
  Rules scale_then_count;
  scale_then_count.on_compute = [](ComputeContext& ctx) {
    first(ctx.output_array(0)) = first(ctx.input_array(0)) * first(ctx.input_mut_array(1))++;
  };
  scale_then_count.on_grad = [](GradientContext& ctx) {
    CHECK(!ctx.needs_grad(1));
    ctx.set_input_grad(0, ctx.input(1) * ctx.output_grad(0));
  };
  const Variable count(scalar(2.0));
  const Graph g;
  const Tensor x = scalar(5.0);
  const Tensor y =
      apply(scale_then_count, {apply(scale_then_count, {x, Input::mut(count)}), Input::mut(count)});
  const auto [by_x, by_count] = g.grad(y + count, x, count);
  CHECK(number(count) == 4);
  CHECK(number(by_x) == 6);
  CHECK(number(by_count) == 1);  // From the last read alone.
}

TEST_CASE("custom ops: any of several outputs may be dropped, used or differentiated by") {
  for (const Index count : {2, 4, 5, 9}) {
    const Graph g;
    const Tensor x = scalar(2.0);
    const Tensor last = powers(x, count).back();
    const Tensor slope = g.grad(last, x);
    CHECK(number(slope) == count << (count - 1));
    CHECK(number(g.grad(slope, x)) == (count * (count - 1)) << (count - 2));

    const Values all = powers(x, count);
    const auto [by_x, by_square] = g.grad(all[0] * all[1], x, all[1]);
    CHECK(number(by_x) == 12);
    CHECK(number(by_square) == 2);
    CHECK(number(g.grad(all[0] * all[1], all[1])) == 2);
  }
  CHECK_NOTHROW(
      check_gradients([](const Values& x) { return powers(x[0], 6); }, {tensor({0.5, -1.5})}, {.order = 3}));
}

TEST_CASE("custom ops: outputs outlive their Graph, each by itself") {
  Values kept;
  {
    const Graph g;
    kept = powers(tensor({2.0, 3.0}), 5);
    kept.erase(kept.begin());
  }
  kept.erase(kept.begin() + 1, kept.end() - 1);
  CHECK(numbers(kept[0]) == Numbers{4, 9});
  CHECK(numbers(kept[1]) == Numbers{32, 243});
}

TEST_CASE("custom ops: rules run only on the way from x to y") {
  std::vector<bool> needed;
  Rules op;
  op.on_grad = [&](GradientContext& ctx) {
    for (Index i = 0; i < ctx.input_count(); ++i) needed.push_back(ctx.needs_grad(i));
    ctx.set_input_grad(0, ctx.output_grad(0));
  };
  const Graph g;
  const Tensor x = scalar(1.0);
  const Tensor other = scalar(1.0);
  CHECK(number(g.grad(apply(op, {x, other, cast(x, DType::i32), x > 0}) + apply(Rules(), {other}), x)) == 1);
  CHECK(needed == std::vector{true, false, false, false});
}

TEST_CASE("custom ops: a missing or wrong gradient is an error that names the op") {
  const Graph g;
  const Tensor x = tensor({1.0, 2.0});
  const auto gradient_with = [&](const std::function<void(GradientContext&)>& rule) {
    Rules op;
    op.on_grad = rule;
    return g.grad(sum(apply(op, {x * 3}) * 2), x);
  };
  CHECK_FAILS("[custom] it has no derivative", gradient_with(nullptr));
  CHECK_FAILS("[custom] its grad did not set", gradient_with([](auto&) {}));
  CHECK_FAILS("[custom] its grad gave shape (3",
              gradient_with([](auto& ctx) { ctx.set_input_grad(0, ones({3})); }));
  CHECK_FAILS("[custom] its grad gave an empty", gradient_with([](auto& ctx) { ctx.set_input_grad(0, {}); }));
  CHECK_FAILS("[custom] it asked for input 1", gradient_with([](auto& ctx) { ctx.input(1); }));
  CHECK_FAILS("[custom] it asked for output -1", gradient_with([](auto& ctx) { ctx.output_grad(-1); }));
  CHECK_FAILS("outside input 0",
              gradient_with([](auto& ctx) { ctx.set_input_grad(0, ones({1}), {{2}, {1}}); }));

  CHECK(numbers(gradient_with([](auto& ctx) { ctx.set_zero_grad(0); })) == Numbers{0, 0});
  CHECK(numbers(gradient_with([](auto& ctx) { ctx.set_input_grad(0, ones({4, 2})); })) == Numbers{12, 12});
  CHECK(numbers(gradient_with([](auto& ctx) { ctx.set_input_grad(0, ones({1}), {{1}, {1}}); })) ==
        Numbers{0, 3});
}

TEST_CASE("custom ops: set_differentiable(false) makes constants") {
  const Graph g;
  const Tensor x = scalar(3.0);
  CHECK(number(g.grad(x * TensorBuilder(Rules()).set_inputs({x}).set_differentiable(false).build(), x)) == 3);
}

TEST_CASE("custom ops: a user's exception passes through, and the Graph goes on") {
  Rules op;
  op.on_infer = [](InferContext& ctx) {
    for (int i = 0; i < 6; ++i) ctx.add_output({100}, DType::f64);
  };
  op.on_compute = [](ComputeContext&) { throw std::domain_error("no"); };
  const Graph g;
  const Tensor x = scalar(3.0);
  const Tensor y = x * x;
  CHECK_THROWS_AS(TensorBuilder(op).set_inputs({y}).build_all(), std::domain_error);
  CHECK_FAILS("[custom] it asked for input 0", apply(Rules(), {}));
  CHECK_FAILS("null", TensorBuilder(OpHandle()));
  CHECK(number(g.grad(y, x)) == 6);
}

TEST_CASE("custom ops: a rule may take gradients itself") {
  Rules cube;
  cube.on_compute = [](ComputeContext& ctx) {
    pow(borrow(ctx.input_array(0)), 3).copy_to(ctx.output_array(0));
  };
  cube.on_grad = [](GradientContext& ctx) {
    const Graph inner;
    const Tensor& x = ctx.input(0);
    ctx.set_input_grad(0, inner.grad(sum(x * x * x), x) * ctx.output_grad(0));
  };
  CHECK_NOTHROW(
      check_gradients([&](const Values& x) { return sin(apply(cube, {x[0] * 2})); }, {tensor({0.5, -0.3})}));
}

TEST_CASE("check_gradients: it names the order and the input of a wrong rule") {
  const auto check_product = [](const std::function<Tensor(const Tensor&)>& spoil, int order) {
    Rules op;
    op.on_compute = [](ComputeContext& ctx) {
      (borrow(ctx.input_array(0)) * borrow(ctx.input_array(1))).copy_to(ctx.output_array(0));
    };
    op.on_grad = [&](GradientContext& ctx) {
      ctx.set_input_grad(0, ctx.input(1) * ctx.output_grad(0));
      ctx.set_input_grad(1, spoil(ctx.input(0)) * ctx.output_grad(0));
    };
    check_gradients([&](const Values& x) { return apply(op, {x[0], x[1]}); },
                    {tensor({1.0, -2.0, 3.0}), tensor({0.5, 4.0, -1.0})}, {.order = order});
  };
  CHECK_NOTHROW(check_product([](const Tensor& a) { return a; }, 3));
  CHECK_FAILS("derivative 1 by input 1", check_product([](const Tensor& a) { return a * 1.0001; }, 1));
  CHECK_FAILS("derivative 1 by input 1", check_product([](const Tensor& a) { return sqrt(a); }, 1));
  CHECK_NOTHROW(check_product(stop_gradient, 1));
  CHECK_FAILS("derivative 2 by input 0", check_product(stop_gradient, 2));
}

TEST_CASE("check_gradients: it repeats random draws, and refuses what it cannot judge") {
  const auto noisy = [](const Values& x) { return dropout(x[0] * x[0], 0.5); };
  CHECK_NOTHROW(check_gradients(noisy, {randn({32}, DType::f64)}));
  CHECK_FAILS("float32", check_gradients(noisy, {ones({2})}));
  CHECK_FAILS("nothing to check", check_gradients(noisy, {tensor({1, 2})}));
}

}  // namespace
}  // namespace xg
