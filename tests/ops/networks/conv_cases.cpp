// conv3d against the recorded answers in conv3d.txt, whose header defines the inputs and the sums.
#include "conv_cases.hpp"

#include <cmath>

#include "../compare.hpp"
#include "xgrad/graph.hpp"
#include "xgrad/ops.hpp"

namespace xg::table {
namespace {

Tensor wave(const Shape& shape, double frequency, double phase) {
  return reshape(sin((frequency * arange(0, shape.product(), 1, DType::f64)) + phase), shape);
}

struct Sum {
  double value;
  double largest;  ///< The largest magnitude in the tensor that was summed.
};

/// The three sums, with each input first passed through `prepare`.
std::array<Sum, 3> sums_of(const Case& given, Tensor (*prepare)(const Tensor&)) {
  const Tensor x = prepare(wave(given.x, 0.37, 1));
  const Tensor w = prepare(wave(given.w, 0.53, 2));
  const Graph graph;
  const Tensor y = conv3d(x, w, given.options);
  REQUIRE(y.shape() == given.y);
  REQUIRE(y.dtype() == x.dtype());
  const Tensor loss = sum(y * cast(prepare(wave(given.y, 0.71, 3)), DType::f64));
  const auto [dx, dw] = graph.grad(loss, x, w);
  const auto of = [](const Tensor& total, const Tensor& summed) {
    return Sum{total.item<double>(), max(abs(summed)).item<double>()};
  };
  return {of(loss, y), of(sum(dx * prepare(wave(given.x, 0.29, 4))), dx),
          of(sum(dw * prepare(wave(given.w, 0.29, 4))), dw)};
}

}  // namespace

TEST_CASE("conv3d gives the recorded answers") {
  for (const Case& given : conv3d_cases()) {
    CAPTURE(given.line);
    const auto exact = sums_of(given, [](const Tensor& x) { return x; });
    const auto single = sums_of(given, [](const Tensor& x) { return cast(x, DType::f32); });
    // Each product is rounded into a partial sum about as large as a result, and those errors add up as
    // a random walk.
    const Index filters = given.y[given.options.data_layout == DataLayout::ncdhw ? 1 : 4];
    const Index products = given.y.product() / filters * given.w.product();
    for (std::size_t i = 0; i < 3; ++i) {
      CAPTURE(i);
      const double scale = (std::sqrt(products) * (1 + exact[i].largest)) + std::abs(given.sums[i]);
      CHECK(std::abs(exact[i].value - given.sums[i]) <= 1e-13 * scale);
      CHECK(std::abs(single[i].value - given.sums[i]) <= 0x1p-23 * scale);
    }
  }
}

}  // namespace xg::table
