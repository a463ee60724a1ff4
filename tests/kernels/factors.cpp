// Sizes at which the solvers work in blocks and on several threads. The op table has the small ones.
#include "operands.hpp"
#include "xgrad/derivatives.hpp"
#include "xgrad/ops.hpp"

namespace xg::kernels::test {
namespace {

bool is_near(const Tensor& a, const Tensor& b) { return max(abs(a - b)).item<double>() < 1e-8; }

TEST_CASE("factors multiply back to their matrix") {
  const Generator generator(1);
  const auto random = [&](Index rows, Index columns) {
    return randn({rows, columns}, DType::f64, generator);
  };
  for (const Index n : {7, 8, 9, 17, 33, 100, 270}) {
    INFO(n);
    set_threads(static_cast<int>(1 + (n % 4)));
    const Tensor a = random(n, n);
    const Tensor b = transpose(random(n + 20, n));
    CHECK(is_near(matmul(a, solve(a, b)), b));
    const Tensor by_sides = vjp([&](const Tensor& sides) { return solve(a, sides); }, b, b).second;
    CHECK(is_near(matmul(transpose(a), by_sides), b));

    const Tensor definite = matmul(a, transpose(a)) + eye(n);
    const Tensor lower = cholesky(definite);
    CHECK(is_near(lower, tril(lower)));
    CHECK(is_near(matmul(lower, transpose(lower)), definite));
    CHECK(is_near(matmul(lower, solve_triangular(lower + triu(a, 1), b)), b));
    CHECK(is_near(matmul(transpose(lower), solve_triangular(transpose(lower), b, {.upper = true})), b));

    // Reversing the rows is n / 2 swaps.
    const auto [sign, logabsdet] = slogdet(flip(definite, 0));
    CHECK(sign.item<int>() == (n / 2 % 2 == 0 ? 1 : -1));
    CHECK(is_near(logabsdet, 2 * sum(log(diagonal(lower)))));

    // The closest solution leaves a residual at right angles to every column.
    const Tensor tall = random((2 * n) + 3, n);
    const Tensor sides = random((2 * n) + 3, 2);
    CHECK(is_near(matmul(transpose(tall), matmul(tall, lstsq(tall, sides)) - sides), scalar(0.0)));
  }
}

}  // namespace
}  // namespace xg::kernels::test
