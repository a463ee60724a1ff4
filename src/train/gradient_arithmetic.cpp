#include "xgrad/gradient_arithmetic.hpp"

#include "xgrad/shaping.hpp"

namespace xg {
namespace {

Gradients scaled(Gradients gradients, const Operand& factor,
                 Tensor (*apply)(const Operand&, const Operand&)) {
  const Tensor* given = factor.tensor();
  if (given != nullptr && given->size() != 1)
    fail("Gradients", "a factor has shape ", given->shape(), "; it must have one element");
  const Tensor number = given == nullptr ? Tensor() : reshape(*given, {});
  gradients.for_each_gradient([&](Tensor& g) {
    if (given == nullptr) {
      g = apply(g, factor);
    } else {
      g = apply(g, number.dtype() == g.dtype() ? number : cast(number, g.dtype()));
    }
  });
  return gradients;
}

void require_limit(std::string_view op, double limit) {
  if (!(limit >= 0)) fail(op, "the limit is ", limit, "; it must be at least 0");
}

}  // namespace

Gradients operator+(Gradients a, const Gradients& b) {
  for (const auto& [variable, gradient] : b) {
    const Tensor* earlier = a.find(variable);
    a.set(variable, earlier != nullptr ? *earlier + gradient : gradient);
  }
  return a;
}

Gradients operator-(Gradients a, const Gradients& b) { return std::move(a) + -b; }
Gradients operator-(const Gradients& gradients) { return gradients * -1; }

Gradients operator*(Gradients gradients, const Operand& factor) {
  return scaled(std::move(gradients), factor, operator*);
}

Gradients operator/(Gradients gradients, const Operand& factor) {
  return scaled(std::move(gradients), factor, operator/);
}

Tensor global_norm(const Gradients& gradients, double ord) {
  if (!(ord > 0)) fail("global_norm", "ord is ", ord, "; it must be above 0");
  if (gradients.size() == 0) return scalar(0.0F);
  std::vector<Tensor> norms;
  for (const Gradients::Entry& entry : gradients) norms.push_back(norm(entry.gradient, {}, {.ord = ord}));
  return norm(stack(norms), {}, {.ord = ord});
}

Gradients clip_by_norm(Gradients gradients, double limit, double ord) {
  require_limit("clip_by_norm", limit);
  const Tensor factor = minimum(limit / (global_norm(gradients, ord) + 1e-6), 1);
  return std::move(gradients) * factor;
}

Gradients clip_by_value(Gradients gradients, double limit) {
  require_limit("clip_by_value", limit);
  gradients.for_each_gradient([&](Tensor& g) { g = clip(g, -limit, limit); });
  return gradients;
}

}  // namespace xg
