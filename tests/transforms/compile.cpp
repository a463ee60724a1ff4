// The contract of `compile` and `trace`.
#include <thread>

#include "common.hpp"

namespace xg {
namespace {

/// A step whose gradient is always 1.
auto step_of(const Variable& w, const Optimizer& optimizer) {
  return [&w, &optimizer] {
    const Graph graph;
    optimizer.step(graph.grad(sum(w), {w}));
  };
}

TEST_CASE("P1: the step count and the learning rate are not frozen") {
  for (const bool traced : {false, true}) {
    const auto prepare = [&](const auto& f) {
      return traced ? std::function<void()>(trace(f)) : std::function<void()>(compile(f));
    };
    const Variable w(scalar(1.0));
    const Adam adam({w}, {.learning_rate = 0.1});
    const auto adam_step = prepare(step_of(w, adam));
    for (const double expected : {0.9, 0.8, 0.7}) {
      adam_step();
      CHECK(number(w) == doctest::Approx(expected));
    }
    const Sgd sgd({w}, {.learning_rate = 0.1});
    const auto sgd_step = prepare(step_of(w, sgd));
    sgd_step();
    sgd.set_learning_rate(0.01);
    sgd_step();
    CHECK(number(w) == doctest::Approx(0.59));
  }
}

TEST_CASE("P2 to P7: modes, weights, branches, results, types and numbers stay fresh") {
  Mode mode = Mode::train;
  const auto drop = compile([&](const Tensor& x) { return dropout(x, 1, mode); });
  CHECK(number(drop(ones({1}))) == 0);
  mode = Mode::eval;
  CHECK(number(drop(ones({1}))) == 1);

  const Variable w(scalar(2.0));
  const auto times_w = [&](const Tensor& x) { return w * x; };
  const auto compiled = compile(times_w);
  const auto traced = trace(times_w, scalar(1.0));
  const Tensor first = compiled(scalar(1.0));
  const Tensor first_traced = traced(scalar(1.0));
  w.assign(scalar(3.0));
  CHECK(numbers(stack({compiled(scalar(1.0)), traced(scalar(1.0)), first, first_traced})) ==
        Numbers{3, 3, 2, 2});

  const auto branch = [](const Tensor& x) { return number(sum(x)) > 0 ? 2 * x : -x; };
  const auto compiled_branch = compile(branch);
  CHECK(number(compiled_branch(tensor({1.0}))) == 2);
  CHECK(number(compiled_branch(tensor({-3.0}))) == 3);
  CHECK_FAILS("read the elements", trace(branch, tensor({1.0})));

  const auto outer = compile([](const Tensor& a, const Tensor& b) {
    return cast(a, DType::f32) * expand_dims(cast(b, DType::f32), 1);
  });
  CHECK(numbers(outer(tensor<std::uint16_t>({10, 20}), tensor<std::int8_t>({1, 2}))) ==
        Numbers{10, 20, 20, 40});
  CHECK(numbers(outer(tensor<std::int8_t>({10, 20}), tensor<std::uint16_t>({1, 2}))) ==
        Numbers{10, 20, 20, 40});
  CHECK(numbers(outer(slice(tensor<std::int8_t>({10, 20}), 0, {}, {}, -1), tensor<std::uint16_t>({3}))) ==
        Numbers{60, 30});
  CHECK(compile([](const Tensor& x) { return x * (1.0 / 3); })(scalar(1.0F)).item<float>() == 0.333333343F);
}

TEST_CASE("K3: replay n draws what eager step n draws") {
  const auto f = [](const Tensor& x) { return std::array{dropout(x, 0.5), dropout(x, 0.5)}; };
  const Tensor x = ones({64});
  const auto two_steps = [&](const auto& step) {
    const auto [a, b] = step(x);
    const auto [c, d] = step(x);
    return stack({a, b, c, d});
  };
  seed(5);
  const Tensor expected = two_steps(f);
  seed(5);
  CHECK(distance(two_steps(compile(f)), expected) == 0);
  seed(5);
  CHECK(distance(two_steps(trace(f, x)), expected) == 0);
  CHECK(number(min(sum(slice(expected, 0, 1, {}) != slice(expected, 0, {}, -1), 1))) > 0);
}

TEST_CASE("M2: changing numbers, offsets and users' ops need one program") {
  const Variable w(zeros({8}, DType::f64));
  const Sgd sgd({w});
  const Tensor data = arange(0, 100, 1, DType::f64);
  ScaledSquare::Calls calls;
  const auto step = compile([&](Index i) {
    sgd.set_learning_rate(1.0 / static_cast<double>(i + 1));
    const Graph graph;
    const Tensor batch = scaled_square(slice(data, 0, i % 90, (i % 90) + 2), static_cast<double>(i), &calls);
    sgd.step(graph.grad(sum(slice(w, 0, i % 7, (i % 7) + 2) * (i + 1)), {w}));
    return sum(batch);
  });
  for (Index i = 0; i < 10'000; ++i)
    REQUIRE(number(step(i)) == i * (((i % 90) * (i % 90)) + (((i % 90) + 1) * ((i % 90) + 1))));
  CHECK(number(sum(w)) == doctest::Approx(-20'000));
  CHECK(calls.compute == 10'000);
  CHECK(step.report().programs == 1);
}

TEST_CASE("users' ops are neither merged nor dropped, and their grad always runs") {
  ScaledSquare::Calls calls;
  const auto f = compile(
      grad([&](const Tensor& x) { return scaled_square(x, 1, &calls) + scaled_square(x, 1, &calls); }));
  for (int i = 0; i < 3; ++i) CHECK(number(f(scalar(2.0))) == 8);
  CHECK(calls.compute == 6);
  CHECK(calls.grad == 6);
}

TEST_CASE("views that lie alike but differ in their gradients are told apart") {
  const Tensor weights = tensor({1.0, 2.0, 3.0, 4.0});
  const auto f = compile([&](const Tensor& flat, const Shape& axes) {
    const Graph graph;
    return graph.grad(sum(transpose(flat, axes) * reshape(weights, {2, 2})), flat);
  });
  const Tensor flat = broadcast_to(scalar(1.0), {2, 2});
  for (int i = 0; i < 2; ++i) CHECK(numbers(f(flat, Shape{0, 1})) == Numbers{1, 2, 3, 4});
  CHECK(numbers(f(flat, Shape{1, 0})) == Numbers{1, 3, 2, 4});
}

TEST_CASE("writes keep their order, and never change what was read") {
  const Variable a(tensor({1.0, 2.0, 3.0}));
  const Variable b(tensor({4.0, 5.0, 6.0}));
  const auto swap = [&] {
    const Tensor old_a = a;
    a.assign(b);
    b.assign(slice(old_a, 0, {}, {}, -1));
    return a * 2;
  };
  const Tensor held = a;
  CHECK(numbers(compile(swap)()) == Numbers{8, 10, 12});
  CHECK(numbers(trace(swap)()) == Numbers{6, 4, 2});
  CHECK(numbers(concatenate({a, b, held})) == Numbers{3, 2, 1, 6, 5, 4, 1, 2, 3});
  const Tensor view = compile([&] {
    const Tensor tail = slice(a, 0, 1, {});
    a.assign(zeros({3}, DType::f64));
    return tail;
  })();
  CHECK(numbers(view) == Numbers{2, 1});
}

TEST_CASE("a read inside f runs what is pending, and gradients still follow") {
  const Variable w(tensor({0.5, 1.0, 2.0}));
  const Variable idle(scalar(1.0));
  const auto f = [&](const Tensor& x) {
    const Graph graph;
    const Tensor loss = sum(tanh(relu(w * x + 1)));
    const double seen = number(loss) + number(idle * 2);
    const auto [dw, zero] = graph.grad(loss * seen, w, idle);
    return graph.grad(sum(dw * dw) + zero, w);
  };
  const Tensor x = tensor({1.0, -3.0, 0.25});
  CHECK(distance(compile(f)(x), f(x)) < 1e-14);
}

TEST_CASE("an exception runs what is pending, and a failed run writes nothing") {
  const Variable w(zeros({2, 3}));
  const auto throws = compile([&] {
    w.assign(ones({2, 3}));
    matmul(w, w);
  });
  CHECK_FAILS("[matmul]", throws());
  CHECK(number(sum(w)) == 6);

  const Sgd sgd({w}, {.learning_rate = 1});
  Tensor loss;
  const auto step = compile([&](const Tensor& labels) {
    const Graph graph;
    loss = cross_entropy(w, labels);
    sgd.step(graph.grad(loss, {w}));
  });
  CHECK_FAILS("label 3", step(tensor({0, 3})));
  CHECK_FAILS("label 3", loss + 1);
  CHECK(numbers(w) == Numbers(6, 1));
  step(tensor({0, 2}));
  CHECK(number(loss) == doctest::Approx(std::log(3)));
}

TEST_CASE("compile and trace go under and over the other transforms") {
  const Tensor m = random({4, 4});
  const auto f = [&](const Tensor& x) {
    return sum(sin(matmul(m, x)) * stop_gradient(x) + scaled_square(x, 2));
  };
  const Tensor x = random({4});
  const Tensor rows = random({3, 4});
  const auto check_under = [&](const auto& g) {
    CHECK(distance(grad(g)(x), grad(f)(x)) < 1e-14);
    CHECK(distance(hessian(g)(x), hessian(f)(x)) < 1e-14);
    CHECK(distance(jvp(g, x, x).second, jvp(f, x, x).second) < 1e-14);
    CHECK(distance(vmap(g)(rows), vmap(f)(rows)) < 1e-14);
    CHECK(distance(compile(g)(x), f(x)) < 1e-14);
    CHECK(distance(trace(g, x)(x), f(x)) < 1e-14);
  };
  check_under(compile(f));
  check_under(trace(f, x));
  CHECK(distance(compile(vmap(hessian(f)))(rows), vmap(hessian(f))(rows)) < 1e-14);
  CHECK(distance(trace(vmap(grad(f)), rows)(rows), vmap(grad(f))(rows)) < 1e-14);
  CHECK(distance(hessian(f)(x), jacobian(trace(grad(f), x))(x)) < 1e-14);
}

TEST_CASE("a traced program runs over the caller's buffers") {
  const Variable state(tensor({0.0F, 0.0F}));
  const auto filter = [&](const Tensor& x) {
    state.assign(0.5 * state + x);
    return std::pair(state.value(), x);
  };
  const auto program = trace({.calling_thread_only = true}, filter, zeros({2}));
  std::array<float, 2> in{1, 2};
  std::array<float, 2> out{};
  std::array<float, 2> echo{};
  const auto buffer = [](auto& elements) { return Array(elements.data(), DType::f32, {2}); };
  for (int i = 0; i < 2; ++i) program.run({buffer(in)}, {buffer(out), buffer(echo)});
  CHECK(out == std::array<float, 2>{1.5, 3});
  CHECK(echo == in);
  CHECK_FAILS("overlaps", program.run({buffer(in)}, {buffer(in), buffer(echo)}));
  CHECK_FAILS("2 results", program.run({buffer(in)}, {buffer(out)}));
  CHECK_FAILS("traced as float32 (2)", program(zeros({3})));
  CHECK(numbers(program(slice(tensor({1.0F, 0.0F, 2.0F}), 0, {}, {}, 2)).second) == Numbers{1, 2});
}

TEST_CASE("threads share a compiled function, a program and a Variable") {
  const Variable counter(scalar(0.0));
  const auto f = [&](const Tensor& x) {
    count_and_scale(x, counter);
    return sum(x * x);
  };
  const auto compiled = compile(f);
  const auto traced = trace(f, zeros({100}, DType::f64));
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> workers;
  workers.reserve(4);
  for (int t = 0; t < 4; ++t) {
    workers.emplace_back([&, t] {
      const Tensor x = full({100}, t, DType::f64);
      for (int i = 0; i < 500; ++i)
        wrong += number(i % 2 == 0 ? compiled(x) : traced(x)) != 100 * t * t ? 1 : 0;
    });
  }
  workers.clear();
  CHECK(wrong == 0);
  CHECK(number(counter) == 2000);
}

TEST_CASE("the report says why a program was needed, and what its kernels took") {
  double rate = 0.5;
  const auto f =
      compile([&](const Tensor& x) { return dropout(named(exp(x), "grown"), rate); }, {.time_kernels = true});
  f(ones({3}));
  CHECK(f.report().reason == "it was the first call");
  CHECK(f.report().text.find("\"grown\"") != std::string::npos);
  CHECK(f.report().arena_bytes > 0);
  CHECK(f.report().times.size() == 3);
  f(ones({4}));
  CHECK(f.report().reason.c_str() == doctest::Contains("float32(3)` and is now"));
  rate = 0.25;
  f(ones({4}));
  CHECK(f.report().reason.c_str() == doctest::Contains("has other settings"));
  CHECK(f.report().programs == 3);
  for (Index size = 5; size < 500; ++size) f(ones({size}));
  f(ones({4}));
  CHECK(f.report().programs == 499);  // The cache is bounded, so that one was built again.
}

TEST_CASE("sums over tiles are right when there are fewer tiles than threads") {
  const auto f = [](const Tensor& x) { return sum(tanh(x) * x, 0); };
  for (const int count : {3, 4}) {
    const Threads scope(count);
    const auto compiled = compile(f);
    for (const Index rows : {4, 5, 6, 9}) {
      for (const Index width : {500, 1000, 2000, 4000}) {
        const Tensor x = random({rows, width});
        const auto chain = [](const Tensor& a) { return sum(log_softmax(softmax(a)), 0); };
        CHECK(distance(compiled(x), f(x)) < 1e-12);
        CHECK(distance(compile(chain)(x), chain(x)) < 1e-12);
      }
    }
  }
}

TEST_CASE("pooling before a relu keeps the mask of an earlier relu") {
  const auto f = grad([](const Tensor& x) { return sum(max_pool2d(relu(relu(x) + 1), 2)); });
  CHECK(number(sum(compile(f)(full({1, 2, 4, 4}, -1.0)))) == 0);
  CHECK(number(sum(compile(f)(full({1, 2, 4, 4}, 1.0)))) == 8);
}

TEST_CASE("a run of scalars can index what it made") {
  const auto f = [](Tensor y) {
    for (int i = 0; i < 8; ++i) y = slice(y * y, 0, 0, 1) + 0.25;
    return y;
  };
  CHECK(number(compile(f)(full({1}, 0.5))) == 0.5);
}

/// A user's op that reverses a float64 matrix along one axis, and can be cut along the other.
struct Reverse : Op {
  explicit Reverse(Index along) : axis(along) {}
  std::string_view name() const override { return "reverse"; }
  void compute(ComputeContext& ctx) const override {
    flip(tensor(ctx.input_array(0)), axis).copy_to(ctx.output_array(0));
  }
  std::optional<Cut> cut(const ComputeContext& /*ctx*/) const override { return Cut{{1 - axis}, {1 - axis}}; }
  Index axis;
};

TEST_CASE("a user's op whose cut changes gets another program") {
  const auto f = compile([](const Tensor& x, Index axis) {
    return TensorBuilder(Reverse(axis)).set_inputs({exp(x)}).build() + 1;
  });
  const Tensor x = random({128, 128});
  for (const Index axis : {1, 0}) CHECK(distance(f(x, axis), flip(exp(x), axis) + 1) < 1e-12);
}

TEST_CASE("under vmap a traced program draws for each row") {
  const auto f = [](const Tensor& x) { return dropout(x, 0.5); };
  const auto program = trace(f, ones({64}));
  seed(1);
  const Tensor found = vmap(program)(ones({3, 64}));
  seed(1);
  CHECK(distance(found, vmap(f)(ones({3, 64}))) == 0);
  seed(1);
  CHECK(distance(found, vmap([&](const Tensor& row) { return trace(f, row)(row); })(ones({3, 64}))) == 0);
}

TEST_CASE("gradients reach the tensors that a traced function captured") {
  const Variable w(scalar(3.0));
  const Tensor read = w;
  const auto scaled = trace([&](const Tensor& x) { return read * x; }, read);
  CHECK(number(grad([&] { return scaled(scalar(2.0)); }, {w})()[w]) == 2);
  const auto squared = [](const Tensor& x) { return trace([&](const Tensor& y) { return x * y; }, x)(x); };
  CHECK(number(grad(squared)(scalar(5.0))) == 10);
  CHECK(number(compile(grad(squared))(scalar(5.0))) == 10);
}

TEST_CASE("a step that also writes its learning rate uses the old rate, and still updates in place") {
  const Variable w(zeros({1000}, DType::f64));
  const Sgd sgd({w}, {.learning_rate = 1});
  const auto step = compile([&] {
    step_of(w, sgd)();
    sgd.learning_rates()[0].assign(sgd.learning_rates()[0] / 2);
  });
  for (int i = 0; i < 3; ++i) step();
  CHECK(number(mean(w)) == -1.75);
  CHECK(step.report().arena_bytes < w.value().array().bytes());
}

TEST_CASE("a chain of 300,000 ops compiles") {
  const auto f = [](Tensor y) {
    for (int i = 0; i < 150'000; ++i) y = y + 1;
    return y * y;
  };
  CHECK(number(compile(grad([&](const Tensor& x) { return f(f(x) * 0 + x); }))(scalar(0.0))) == 300'000);
}

}  // namespace
}  // namespace xg
