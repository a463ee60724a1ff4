#pragma once
#include <cmath>

#include "support.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/builder.hpp"
#include "xgrad/matmul.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/optimizers.hpp"
#include "xgrad/random.hpp"
#include "xgrad/runtime.hpp"
#include "xgrad/transforms.hpp"

namespace xg {

using Tensors = std::vector<Tensor>;

inline Tensor random(const Shape& shape) { return randn(shape, DType::f64); }

/// The largest difference, relative to the largest element. It is infinite if shapes, dtypes or NaNs differ.
inline double distance(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return INFINITY;
  const Numbers left = numbers(a);
  const Numbers right = numbers(b);
  double largest = 1;
  double worst = 0;
  for (std::size_t i = 0; i < left.size(); ++i) {
    if (left[i] == right[i] || (std::isnan(left[i]) && std::isnan(right[i]))) continue;
    if (!std::isfinite(left[i] - right[i])) return INFINITY;
    worst = std::max(worst, std::abs(left[i] - right[i]));
    largest = std::max(largest, std::abs(right[i]));
  }
  return worst / largest;
}

/// Sets the number of threads for the length of a scope.
class Threads {
 public:
  explicit Threads(int count) { set_threads(count); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() { set_threads(before_); }

 private:
  int before_ = threads();
};

/// A user's op with a derivative and nothing more: factor * x^2. It counts its calls.
class ScaledSquare : public Op {
 public:
  struct Calls {
    int compute = 0, grad = 0;
  };
  ScaledSquare(double factor, Calls* calls) : factor_(factor), calls_(calls) {}

  std::string_view name() const override { return "scaled_square"; }
  void compute(ComputeContext& ctx) const override {
    if (calls_ != nullptr) ++calls_->compute;
    const Numbers x = numbers(tensor(ctx.input_array(0)));
    for (std::size_t i = 0; i < x.size(); ++i) ctx.output_array(0).as<double>()[i] = factor_ * x[i] * x[i];
  }
  void grad(GradientContext& ctx) const override {
    if (calls_ != nullptr) ++calls_->grad;
    ctx.set_input_grad(0, 2 * factor_ * ctx.input(0) * ctx.output_grad(0));
  }

 private:
  double factor_;
  Calls* calls_;
};

inline Tensor scaled_square(const Tensor& x, double factor, ScaledSquare::Calls* calls = nullptr) {
  return TensorBuilder(ScaledSquare(factor, calls)).set_inputs({x}).build();
}

/// A user's op that adds 1 to a float64 Variable, and gives its other input times the new count.
struct CountAndScale : Op {
  std::string_view name() const override { return "count_and_scale"; }
  void compute(ComputeContext& ctx) const override {
    const double count = ++*ctx.input_mut_array(1).as<double>();
    const Numbers x = numbers(tensor(ctx.input_array(0)));
    for (std::size_t i = 0; i < x.size(); ++i) ctx.output_array(0).as<double>()[i] = count * x[i];
  }
  void grad(GradientContext& ctx) const override {
    ctx.set_input_grad(0, (ctx.input(1) + 1) * ctx.output_grad(0));
  }
};

inline Tensor count_and_scale(const Tensor& x, const Variable& counter) {
  return TensorBuilder(CountAndScale()).set_inputs({x, Input::mut(counter)}).build();
}

}  // namespace xg
