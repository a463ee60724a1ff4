// Each pass does what it says, can be turned off, and leaves the results as they are without compile.
#include "common.hpp"

namespace xg {
namespace {

Index count(const std::string& text, const std::string& words) {
  Index found = 0;
  for (std::size_t at = text.find(words); at != std::string::npos; at = text.find(words, at + 1)) ++found;
  return found;
}

template <class F>
CompileReport checked(const CompileOptions& options, const F& f, const Tensor& x) {
  const auto compiled = compile(f, options);
  const Tensors found = detail::leaves_of(compiled(x));
  const Tensors expected = detail::leaves_of(f(x));
  for (std::size_t i = 0; i < found.size(); ++i) CHECK(distance(found[i], expected[i]) < 1e-11);
  return compiled.report();
}

TEST_CASE("views cost no instruction") {
  const auto f = [](const Tensor& x) { return exp(slice(transpose(reshape(x, {4, 3})), 0, 1, {})); };
  CHECK(count(checked({}, f, random({12})).text, " = ") == 1);
}

TEST_CASE("dead code goes") {
  const auto f = [](const Tensor& x) { return cos(sin(x)), exp(x); };
  CHECK(count(checked({}, f, random({5})).text, " = ") == 1);
  CHECK(count(checked({.remove_dead_code = false}, f, random({5})).text, " = ") == 3);
}

TEST_CASE("duplicates merge, unless their settings or views differ") {
  const auto f = [](const Tensor& x) {
    return sum(exp(x), 0) + sum(exp(x), 0) + sum(exp(x), 1) + sum(exp(transpose(x)), 0);
  };
  const std::string text = checked({}, f, random({3, 3})).text;
  CHECK(count(text, "= exp") == 2);
  CHECK(count(text, "= sum") == 3);
  CHECK(count(checked({.merge_duplicates = false}, f, random({3, 3})).text, "= exp") == 4);
}

TEST_CASE("constants are folded, and made again when a number changes") {
  double angle = 1;
  const auto f = [&](const Tensor& x) { return x * sin(scalar(angle)); };
  CHECK(checked({}, f, random({5})).text.starts_with("once:"));
  CHECK(count(checked({.fold_constants = false}, f, random({5})).text, "once:") == 0);
  const auto compiled = compile(f);
  for (const double next : {1.0, 1.0, 0.0, 2.0}) {
    angle = next;
    CHECK(number(compiled(scalar(1.0))) == doctest::Approx(std::sin(next)));
  }
}

TEST_CASE("needless copies and negations go") {
  const auto f = [](const Tensor& x) { return contiguous(-(-exp(x))) * ones_like(x); };
  CHECK(count(checked({}, f, random({5})).text, " = ") == 2);
  CHECK(count(checked({.simplify = false}, f, random({5})).text, " = ") == 6);
}

TEST_CASE("a relu and its backward pass move to the small side of a max pool") {
  const Variable w(random({4, 2, 3, 3}));
  const Variable b(random({4}));
  for (const Index stride : {1, 2}) {
    const auto f = grad(
        [&](const Tensor& x) { return sum(sin(max_pool2d(relu(conv2d(x, w, b)), 2, {.stride = stride}))); },
        {w, b});
    checked({}, f, random({4, 2, 10, 10}));
    const std::string text = checked({.fuse = false}, f, random({4, 2, 10, 10})).text;
    CHECK(text.find("= max_pool ") < text.find("= relu "));
    CHECK(text.find("= relu_backward ") < text.find("= max_pool_backward "));
  }
  // Here the winning taps matter where the relu gave 0, so the pool must stay after it.
  const auto by_activation = [](const Tensor& x) {
    const Graph graph;
    const Tensor h = relu(x);
    return graph.grad(sum(max_pool2d(h, 2)), h);
  };
  checked({}, by_activation, random({2, 3, 6, 6}));
}

TEST_CASE("an input that two convolutions read is turned channels-last once") {
  const Variable w(random({4, 3, 3, 3}));
  const auto f = grad([&](const Tensor& x) { return sum(sin(conv2d(x, w))); }, {w});
  CHECK(count(checked({}, f, random({2, 3, 6, 6})).text, "= copy input") == 1);
  CHECK(count(checked({.choose_layouts = false}, f, random({2, 3, 6, 6})).text, "= copy") == 0);
}

TEST_CASE("a forward and backward pass fuse into one tiled stage, on any number of threads") {
  const Variable conv(random({8, 2, 3, 3}));
  const Variable dense(random({5, 8 * 5 * 5}) * 0.01);
  const Tensor labels = argmax(random({37, 5}), 1);
  const auto f = value_and_grad(
      [&](const Tensor& x) {
        return cross_entropy(linear(flatten(max_pool2d(relu(conv2d(x, conv)), 2), 1), dense), labels);
      },
      {conv, dense});
  const Tensor x = random({37, 2, 12, 12});
  for (const int count_of_threads : {1, 2, 3}) {
    const Threads scope(count_of_threads);
    const CompileReport fused = checked({}, f, x);
    const CompileReport plain = checked({.fuse = false}, f, x);
    CHECK(count(fused.text, "in tiles") == 1);
    CHECK(count(plain.text, "in tiles") == 0);
    CHECK(count(checked({.calling_thread_only = true}, f, x).text, "on 1 thread") == 1);
  }
}

TEST_CASE("a pointwise chain into a sum needs no memory for its links, and keeps the sum's precision") {
  const auto f = compile([](const Tensor& x) { return sum(relu(x * 2) * 0.5); });
  CHECK(f(full({1'000'000}, 0.1)).item<float>() == doctest::Approx(100'000).epsilon(2e-7));
  CHECK(f.report().arena_bytes < 40'000 * Index{threads()});
}

TEST_CASE("the gradients of a weight that is used many times add up within the tiles") {
  const Variable w(random({16, 16}) * 0.2);
  const auto f = grad(
      [&](Tensor h) {
        for (int i = 0; i < 30; ++i) h = tanh(matmul(h, w));
        return sum(h);
      },
      {w});
  CHECK(count(checked({}, f, random({300, 16})).text, ":\n") <= 3);
}

TEST_CASE("a large weight's update is applied as its gradient is computed") {
  const Tensor start = random({150, 203});
  const Tensor x = random({9, 203});
  const auto train = [&](const auto& prepare) {
    const Variable w(start);
    const Adam adam({w});
    const auto step = prepare([&] {
      const Graph graph;
      const auto [dx, dw] = graph.grad(sum(sin(linear(x, w))), x, w);
      Gradients gradients;
      gradients.set(w, dw);
      adam.step(gradients);
      return dx;
    });
    step();
    const Tensor dx = step();
    if constexpr (requires { step.report(); }) CHECK(count(step.report().text, "matmul+adam") == 1);
    return concatenate({dx, w});
  };
  CHECK(distance(train([](const auto& f) { return compile(f); }), train(std::identity())) < 1e-11);
}

TEST_CASE("arithmetic on single numbers runs as one stage") {
  const auto pendulum = [](const Tensor& pull) {
    Tensor angle = scalar(1.0);
    Tensor speed = pull * 0;
    for (int i = 0; i < 20; ++i) {
      speed = speed - 0.01 * (pull * sin(angle) + square(-speed) / (2 + exp(angle)));
      angle = maximum(angle + 0.01 * speed, -3);
    }
    return angle;
  };
  CHECK(count(checked({}, value_and_grad(pendulum), scalar(9.8)).text, "as scalars") == 1);
  checked({}, grad(grad(pendulum)), scalar(9.8));

  // A gradient of zero stops at an infinite slope, as it does outside compile.
  const auto gated = [](const Tensor& x) { return 3 * x + 0 * (x * sqrt(x * x - 4) + exp(x) * x); };
  CHECK(number(compile(grad(gated))(scalar(1.0))) == 3);
  CHECK(compile(grad(gated))(scalar(2.0F)).item<float>() == 3);
}

TEST_CASE("values that are never live together share memory, and pointwise ops work in place") {
  const auto f = [](Tensor h) {
    for (int i = 0; i < 20; ++i) h = sin(h);
    return sum(h);
  };
  CHECK(checked({.fuse = false}, f, random({1000})).arena_bytes == 8000);
  CHECK(checked({.fuse = false, .reuse_memory = false}, f, random({1000})).arena_bytes == 20 * 8000);
}

}  // namespace
}  // namespace xg
