#include <cmath>

#include "graph/node.hpp"
#include "train/layer_parts.hpp"
#include "xgrad/layers.hpp"

namespace xg::nn {
namespace {

struct Fans {
  Fans(std::string_view op, const Shape& weight) {
    if (weight.size() < 2) fail(op, "a weight has at least two axes, and this one has shape ", weight);
    detail::check_shape(op, weight, DType::f64);
    const Index window = weight.sub(2, weight.size()).product();
    in = static_cast<double>(weight[1] * window);
    out = static_cast<double>(weight[0] * window);
  }
  double in;
  double out;
};

double glorot_variance(const Shape& weight) {
  const Fans fans("glorot", weight);
  return 2 / (fans.in + fans.out);
}

double he_variance(const Shape& weight) { return 2 / Fans("he", weight).in; }

}  // namespace

double default_bound(const Shape& weight) { return 1 / std::sqrt(Fans("fan_in_uniform", weight).in); }

Tensor fan_in_uniform(const Shape& shape, DType dtype) {
  return uniform_within(default_bound(shape), shape, dtype);
}

Tensor glorot_uniform(const Shape& shape, DType dtype) {
  return uniform_within(std::sqrt(3 * glorot_variance(shape)), shape, dtype);
}

Tensor glorot_normal(const Shape& shape, DType dtype) {
  return std::sqrt(glorot_variance(shape)) * randn(shape, dtype);
}

Tensor he_uniform(const Shape& shape, DType dtype) {
  return uniform_within(std::sqrt(3 * he_variance(shape)), shape, dtype);
}

Tensor he_normal(const Shape& shape, DType dtype) {
  return std::sqrt(he_variance(shape)) * randn(shape, dtype);
}

Tensor standard_normal(const Shape& shape, DType dtype) { return randn(shape, dtype); }

}  // namespace xg::nn
