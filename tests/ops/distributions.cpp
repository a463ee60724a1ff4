// Seeded draws against their distribution functions.
#include <cmath>
#include <numbers>

#include "compare.hpp"
#include "kernels/philox.hpp"
#include "xgrad/graph.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/runtime.hpp"
#include "xgrad/vmap.hpp"

namespace xg::table {
namespace {

constexpr Index count = 40'000;

/// Kolmogorov and Smirnov's test, on the distribution function at each draw. Chance fails it once in 10^5.
bool evenly_spread(const Tensor& quantiles) {
  const Tensor even = linspace(0, 1, count, DType::f64);
  return max(abs(sort(quantiles) - even)).item<double>() < 2.5 / std::sqrt(count);
}

/// Whether the mean of the draws along axis 0 is within five standard errors of what is expected.
bool averages(const Tensor& draws, const Operand& expected) {
  return all(abs(mean(draws, 0) - expected) <= 5 * std(draws, 0) / std::sqrt(draws.size(0))).item<bool>();
}

Tensor normal_cdf(const Tensor& x) { return erfc(-x / std::numbers::sqrt2) / 2; }

}  // namespace

TEST_CASE("Philox gives its published answer") {
  const auto words = kernels::philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822);
  CHECK(words == std::array<std::uint32_t, 4>{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("every instruction set makes the same stream of Philox's words") {
  const auto draws = rand({1000}, DType::f32, Generator(9)).to_vector<double>();
  std::vector<double> expected;
  for (std::uint32_t i = 0; i < draws.size(); ++i) {
    const auto words = kernels::philox({(i / 64 * 16) + (i % 16), 0, 0, 0}, kernels::derive_key(9, 0));
    expected.push_back((words[i % 64 / 16] >> 8) * 0x1p-24);
  }
  CHECK((draws == expected));
}

TEST_CASE("continuous draws follow their distributions") {
  seed(1);
  for (const DType dtype : {DType::f32, DType::f64}) {
    CHECK(evenly_spread(rand({count}, dtype)));
    CHECK(evenly_spread(normal_cdf(randn({count}, dtype))));
    CHECK(evenly_spread((uniform(-1, 3, {count}, dtype) + 1) / 4));
    CHECK(evenly_spread(normal_cdf((normal(2, 3, {count}, dtype) - 2) / 3)));
    CHECK(evenly_spread(normal_cdf((log(lognormal(1, 0.5, {count}, dtype)) - 1) / 0.5)));
    CHECK(evenly_spread(-expm1(-exponential(3, {count}, dtype) / 3)));
    CHECK(evenly_spread(erf(sqrt(gamma(0.5, 2, {count}, dtype) / 2))));
    const Tensor x = gamma(3, 1, {count}, dtype);
    CHECK(evenly_spread(1 - (exp(-x) * (1 + x + (x * x / 2)))));
    CHECK(x.dtype() == dtype);
    // Box and Muller's transform makes pairs, which must be independent.
    const Tensor z = randn({count}, dtype);
    for (const Index lag : {1, 16, 32}) CHECK(averages(z * roll(z, lag), 0));
  }
}

TEST_CASE("discrete draws have their probabilities") {
  seed(2);
  const Tensor chances = tensor({0.0, 0.1, 0.6, 0.3});
  CHECK(averages(bernoulli(chances, {count, 1}), chances));
  CHECK(averages(bernoulli(1, {count}), 1));
  CHECK(averages(one_hot(categorical(log(chances) + 500, {count}), 4), chances));
  CHECK(averages(one_hot(randint(-2, 3, {count}) + 2, 5), 0.2));
  CHECK(averages(dropout(ones({count}), 0.3) == 0, 0.3));
  const Tensor order = permutation(count);
  CHECK(holds(sort(order), arange(count).to_vector<double>()));
  const Tensor shuffles =
      vmap([](const Tensor& row) { return permutation(row); })(tile(arange(3), {count, 1}));
  CHECK(averages(one_hot(shuffles, 3), 1.0 / 3));
  // The first two items tell the six orders apart.
  CHECK(averages(one_hot((3 * shuffles(all, 0)) + shuffles(all, 1), 9),
                 tensor({0.0, 1.0, 1.0, 1.0, 0.0, 1.0, 1.0, 1.0, 0.0}) / 6));
}

TEST_CASE("gamma draws have unbiased first and second derivatives by their concentration") {
  seed(3);
  const Graph graph;
  const Tensor concentrations = tensor({0.02, 0.7, 1.0, 6.0, 3000.0});
  const Tensor a = tile(concentrations, {2000, 1});
  const Tensor x = gamma(a, 1);
  // The mean is a, and the mean square a (a + 1).
  CHECK(averages(graph.grad(sum(x), a), 1));
  const Tensor slope = graph.grad(sum(x * x), a);
  CHECK(averages(slope, (2 * concentrations) + 1));
  CHECK(averages(graph.grad(sum(slope), a), 2));
}

TEST_CASE("a gamma draw moves with its concentration at a fixed quantile") {
  seed(4);
  const Graph graph;
  const Tensor a = tile(tensor({0.02, 0.7, 1.0, 6.0}), {20, 1});
  const Tensor x = gamma(a, 1);
  // The distribution function is a series, whose derivative by a gives this.
  const Tensor k = reshape(arange(120), {-1, 1, 1});
  const Tensor terms = cumprod(x / (a + k), 0) * (digamma(a + k + 1) - log(x));
  CHECK(holds(graph.grad(sum(x), a), sum(terms, 0).to_vector<double>(), 1e-8));
}

TEST_CASE("draws depend on the seed and not on the threads or on other generators") {
  const auto draws = [](std::uint64_t first, int thread_count) {
    const int before = threads();
    set_threads(thread_count);
    const Generator generator(first);
    rand({1});
    const Tensor total = randn({count}, DType::f32, generator) + gamma(2, 1, {count}, DType::f32, generator) +
                         dropout(permutation(count, generator) * 1.0, 0.5, Mode::train, generator);
    set_threads(before);
    return total.to_vector<float>();
  };
  CHECK((draws(5, 1) == draws(5, 3)));
  CHECK((draws(5, 1) != draws(6, 1)));
}

}  // namespace xg::table
