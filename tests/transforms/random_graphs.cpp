// Random functions, with views, broadcasts, aliasing, writes, dropout, gradients and reads on the host,
// give the same results compiled as they do eagerly, while their numbers and shapes change.
#include <algorithm>

#include <random>

#include "common.hpp"
#include "xgrad/index.hpp"

namespace xg {
namespace {

constexpr Index width = 12;

/// Which ops it calls depends on the seed alone. Every value in the pool is (rows, width).
class RandomFunction {
 public:
  RandomFunction(unsigned seed, bool reads_values) : seed_(seed), reads_values_(reads_values) {}

  Tensors operator()(const Tensor& a, const Tensor& b, Index call) {
    choices_.seed(seed_);
    call_ = call;
    const Graph graph;
    pool_ = {a, b};
    for (Index steps = 4 + below(25); steps > 0; --steps)
      pool_.push_back(below(4) != 0 ? next_value() : next_effect(graph));
    Tensors results{pool_.back(), mean(any()), transpose(any())};
    // The call before was just like this one, up to here.
    if (call == 6) results.push_back(graph.grad(sum(sin(results[0] + any() + a)), a));
    pool_.clear();
    return results;
  }

  Tensors state() const { return {matrix_, bias_, counter_}; }

 private:
  Index below(Index count) { return static_cast<Index>(choices_() % count); }
  Tensor any() { return pool_[pool_.size() - 1 - below(std::min<Index>(std::ssize(pool_), 5))]; }

  Tensor next_value() {
    const Tensor x = any();
    const Tensor y = any();
    const Index column = (below(width) + call_) % width;
    switch (below(23)) {
      case 0: return x + y;
      case 1: return tanh(x * y);
      case 2: return x * (0.5 + (0.1 * static_cast<double>(call_)));
      case 3: return relu(x) - sigmoid(y);
      case 4: return where(x > 0.1, y, -(-x));
      case 5: return linear(x, matrix_, bias_);
      case 6: return matmul(x, matrix_);
      case 7: return x - mean(y, 0);
      case 8: return x + mean(y, 1, {.keepdims = true});
      case 9: return slice(x, below(2), {}, {}, -1);
      case 10: return broadcast_to(slice(x, 1, column, column + 1), x.shape());
      case 11: return transpose(contiguous(transpose(x)));
      case 12: return reshape(transpose(x), x.shape());
      case 13: return concatenate({slice(x, 1, 5, {}), slice(y, 1, {}, 5)}, 1);
      case 14: return softmax(x, below(2));
      case 15: return dropout(x, 0.25);
      case 16: return tanh(matmul(x, matmul(transpose(y), x)) / x.size(0));
      case 17: return x + ones_like(x) * bias_;
      case 18: return layer_norm(x, {width}, bias_, {}, {.eps = 0.1});
      case 19: return cumsum(x, 1) / width * cast(y > 0.1, DType::i32);
      case 20: return take_along_axis(x, cast(y > 0.1, DType::i64) * column, 1);
      case 21: {
        const Tensor planes = reshape(relu(x), {-1, 2, width / 2});
        return reshape(max_pool1d(relu(planes + 0.5), 3, {.stride = 1, .padding = 1}), x.shape());
      }
      default: return sin(scaled_square(x, 0.1 * static_cast<double>(call_ + 1)));
    }
  }

  Tensor next_effect(const Graph& graph) {
    Tensor x = any();
    const auto loss = [&] { return mean(sin(linear(any() * x, matrix_, bias_))); };
    switch (below(8)) {
      case 0: bias_.assign(mean(x, 0)); return x;
      case 1: matrix_.assign(transpose(matrix_)); return x;
      case 2: return sin(count_and_scale(x, counter_));
      case 3: sgd_.step(graph.grad(loss(), sgd_.parameters())); return x;
      case 4:
      case 5:
      case 6: return tanh(graph.grad(loss(), x) * x.size());
      default: return reads_values_ ? x * std::cos(number(mean(x))) : stop_gradient(x);
    }
  }

  unsigned seed_;
  bool reads_values_;
  std::minstd_rand choices_;
  Index call_ = 0;
  Tensors pool_;
  Generator generator_{seed_};
  Variable matrix_{randn({width, width}, DType::f64, generator_) * 0.3};
  Variable bias_{randn({width}, DType::f64, generator_)};
  Variable counter_{scalar(0.0)};
  Sgd sgd_{{matrix_, bias_}, {.learning_rate = 0.05, .momentum = 0.5}};
};

/// Everything that some calls of the function give and leave behind.
template <class Prepare>
Tensors history(unsigned seed, bool varies, const Prepare& prepare) {
  RandomFunction f(seed, varies);
  const Index rows = std::array<Index, 4>{1, 6, 257, 1200}[seed % 4];
  xg::seed(seed);
  const auto step = prepare(f, Shape{rows, width});
  Tensors all;
  for (Index call = 0; call < 8; ++call) {
    const Tensor a = random({varies && call == 2 ? rows + 1 : rows, width});
    const Tensor b = call == 1 ? a : call == 3 ? transpose(random({width, rows})) : random(a.shape());
    std::ranges::copy(step(a, b, varies ? call : 0), std::back_inserter(all));
    if (call % 2 == 1) std::ranges::copy(f.state(), std::back_inserter(all));
  }
  return all;
}

void check_equal(const Tensors& found, const Tensors& expected) {
  REQUIRE(found.size() == expected.size());
  for (std::size_t i = 0; i < found.size(); ++i) REQUIRE(distance(found[i], expected[i]) < 1e-7);
}

auto eagerly(RandomFunction& f, const Shape& /*shape*/) { return std::ref(f); }

TEST_CASE("compiled equals eager") {
  for (unsigned seed = 1; seed <= 300; ++seed) {
    CAPTURE(seed);
    const Threads scope(1 + static_cast<int>(seed % 3));
    check_equal(history(seed, true, [](RandomFunction& f, const Shape&) { return compile(std::ref(f)); }),
                history(seed, true, eagerly));
  }
}

TEST_CASE("traced equals eager") {
  const auto traced = [](RandomFunction& f, const Shape& shape) {
    const Tensor example = zeros(shape, DType::f64);
    const auto program =
        trace([&](const Tensor& a, const Tensor& b) { return f(a, b, 0); }, example, example);
    return [program](const Tensor& a, const Tensor& b, Index /*call*/) { return program(a, b); };
  };
  // A program's arguments are always two values, even when they are one Tensor.
  const auto apart = [](RandomFunction& f, const Shape& /*shape*/) {
    return [&f](const Tensor& a, const Tensor& b, Index call) {
      return f(stop_gradient(a), stop_gradient(b), call);
    };
  };
  for (unsigned seed = 1; seed <= 100; ++seed) {
    CAPTURE(seed);
    const Threads scope(1 + static_cast<int>(seed % 3));
    check_equal(history(seed, false, traced), history(seed, false, apart));
  }
}

}  // namespace
}  // namespace xg
