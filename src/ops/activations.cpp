// Each activation has a fused backward formula, as in cuDNN. That is linear in the gradient, and its
// derivative by the activation's input is the second derivative, written with public ops.
#include "xgrad/activations.hpp"

#include "graph/placement.hpp"
#include "ops/pointwise_op.hpp"

namespace xg {

using namespace ops;
using namespace kernels::formulas;

namespace {

/// The two gradients that meet in a backward formula.
Tensor both(const Partial& at) { return chain(at.g, at.x(0)); }

Tensor relu_backward(const Tensor& g, const Tensor& y) {
  static const Pointwise op("relu_backward", Cost::light, Reads::inputs, [](const Partial& at) {
    return at.wrt == 0 ? relu_backward(at.g, at.x(1)) : Tensor();
  });
  return op(g, y);
}

Tensor leaky_relu_backward(const Tensor& g, const Tensor& x, const Tensor& slope) {
  static const Pointwise op("leaky_relu_backward", Cost::light, Reads::inputs, [](const Partial& at) {
    if (at.wrt == 1) return Tensor();
    return at.wrt == 0 ? leaky_relu_backward(at.g, at.x(1), at.x(2)) : where(at.x(1) > 0, 0, both(at));
  });
  return op(g, x, slope);
}

Tensor leaky(const Tensor& x, const Operand& slope) {
  static const Pointwise op("leaky_relu", Cost::light, Reads::inputs, [](const Partial& at) {
    return at.wrt == 0 ? leaky_relu_backward(at.g, at.x(0), at.x(1))
                       : chain(at.g, where(at.x() > 0, 0, at.x()));
  });
  return op(x, slope);
}

Tensor hardsigmoid_backward(const Tensor& g, const Tensor& x) {
  static const Pointwise op("hardsigmoid_backward", Cost::light, Reads::inputs, [](const Partial& at) {
    return at.wrt == 0 ? hardsigmoid_backward(at.g, at.x(1)) : Tensor();
  });
  return op(g, x);
}

Tensor hardswish_backward(const Tensor& g, const Tensor& x) {
  static const Pointwise op("hardswish_backward", Cost::light, Reads::inputs, [](const Partial& at) {
    return at.wrt == 0 ? hardswish_backward(at.g, at.x(1)) : hardsigmoid_backward(2 * both(at), at.x(1));
  });
  return op(g, x);
}

/// -2 * h * g * y. Higher derivatives of tanh, as in physics-informed networks, are made of little else.
Tensor tanh_curvature(const Tensor& h, const Tensor& g, const Tensor& y) {
  static const Pointwise op("tanh_curvature", Cost::light, Reads::inputs, [](const Partial& at) {
    return tanh_curvature(at.g, at.x(at.wrt == 0 ? 1 : 0), at.x(at.wrt == 2 ? 1 : 2));
  });
  return op(h, g, y);
}

Tensor tanh_backward(const Tensor& g, const Tensor& y) {
  static const Pointwise op("tanh_backward", Cost::light, Reads::inputs, [](const Partial& at) {
    return at.wrt == 0 ? tanh_backward(at.g, at.x(1)) : tanh_curvature(at.g, at.x(0), at.x(1));
  });
  return op(g, y);
}

Tensor tanh_input_backward(const Tensor& g, const Tensor& x) {
  static const Pointwise op("tanh_input_backward", Cost::heavy, Reads::inputs, [](const Partial& at) {
    if (at.wrt == 0) return tanh_input_backward(at.g, at.x(1));
    return chain(tanh_input_backward(both(at), at.x(1)), -2 * tanh(at.x(1)));
  });
  return op(g, x);
}

Tensor sigmoid_backward(const Tensor& g, const Tensor& x) {
  static const Pointwise op("sigmoid_backward", Cost::heavy, Reads::inputs, [](const Partial& at) {
    if (at.wrt == 0) return sigmoid_backward(at.g, at.x(1));
    return chain(sigmoid_backward(both(at), at.x(1)), tanh(-0.5 * at.x(1)));
  });
  return op(g, x);
}

Tensor silu_backward(const Tensor& g, const Tensor& x) {
  static const Pointwise op("silu_backward", Cost::heavy, Reads::inputs, [](const Partial& at) {
    if (at.wrt == 0) return silu_backward(at.g, at.x(1));
    return chain(sigmoid_backward(both(at), at.x(1)), 2 - at.x(1) * tanh(0.5 * at.x(1)));
  });
  return op(g, x);
}

Tensor elu_backward(const Tensor& g, const Tensor& x, const Tensor& alpha) {
  static const Pointwise op("elu_backward", Cost::medium, Reads::inputs, [](const Partial& at) {
    return elu_backward(at.wrt == 0 ? at.g : where(at.x(1) > 0, 0, both(at)), at.x(1), at.x(2));
  });
  return op(g, x, alpha);
}

Tensor softplus_backward(const Tensor& g, const Tensor& x, const Tensor& beta) {
  static const Pointwise op("softplus_backward", Cost::heavy, Reads::inputs, [](const Partial& at) {
    if (at.wrt == 0) return softplus_backward(at.g, at.x(1), at.x(2));
    return at.x(2) * sigmoid_backward(both(at), at.x(2) * at.x(1));
  });
  return op(g, x, beta);
}

Tensor gelu_backward(const Tensor& g, const Tensor& x) {
  static const Pointwise op("gelu_backward", Cost::heavy, Reads::inputs, [](const Partial& at) {
    if (at.wrt == 0) return gelu_backward(at.g, at.x(1));
    const Tensor squared = square(at.x(1));
    return chain(both(at), chain(normal_peak * exp(-0.5 * squared), 2 - squared));
  });
  return op(g, x);
}

Tensor gelu_tanh_backward(const Tensor& g, const Tensor& x) {
  static const Pointwise op("gelu_tanh_backward", Cost::heavy, Reads::inputs, [](const Partial& at) {
    const Tensor& input = at.x(1);
    if (at.wrt == 0) return gelu_tanh_backward(at.g, input);
    const Tensor cubic = gelu_cubic * square(input);
    const Tensor inner = input * (gelu_linear + cubic);
    const Tensor slope = gelu_linear + 3 * cubic;
    return chain(sigmoid_backward(both(at), inner),
                 2 * slope + 6 * cubic - input * square(slope) * tanh(0.5 * inner));
  });
  return op(g, x);
}

}  // namespace

Tensor relu(const Tensor& x) {
  static const Pointwise op("relu", Cost::light, Reads::outputs,
                            [](const Partial& at) { return relu_backward(spare(at.g), at.y()); });
  return op(x);
}

Tensor leaky_relu(const Tensor& x, const LeakyReluOptions& options) {
  return leaky(x, options.negative_slope);
}

Tensor prelu(const Tensor& x, const Tensor& weight) {
  if (weight.rank() <= 1 && weight.size() == 1) return leaky(x, as_shape(weight, {}));
  if (x.rank() < 2 || weight.shape() != Shape{x.shape()[1]})
    fail("prelu", "weight ", weight.shape(), " does not fit input ", x.shape(),
         "; give one slope, or one for each position along axis 1");
  return leaky(x, as_shape(weight, weight.shape().joined(Shape::filled(x.rank() - 2, 1))));
}

Tensor hardsigmoid(const Tensor& x) {
  static const Pointwise op("hardsigmoid", Cost::medium, Reads::inputs,
                            [](const Partial& at) { return hardsigmoid_backward(spare(at.g), at.x()); });
  return op(x);
}

Tensor hardswish(const Tensor& x) {
  static const Pointwise op("hardswish", Cost::medium, Reads::inputs,
                            [](const Partial& at) { return hardswish_backward(spare(at.g), at.x()); });
  return op(x);
}

Tensor glu(const Tensor& x, Index axis) {
  const Index length = x.shape()[axis_of("glu", axis, x)];
  if (length % 2 != 0)
    fail("glu", "axis ", axis, " of shape ", x.shape(), " has an odd length, so it has no halves");
  return slice(x, axis, 0, length / 2) * sigmoid(slice(x, axis, length / 2, length));
}

Tensor selu(const Tensor& x) { return 1.0507009873554805 * elu(x, {.alpha = 1.6732632423543772}); }

Tensor tanh(const Tensor& x) {
  static const Pointwise op("tanh", Cost::heavy, Reads::outputs,
                            [](const Partial& at) { return tanh_backward(spare(at.g), at.y()); });
  // cuDNN takes the slope from the input.
  static const Pointwise for_cudnn("tanh", Cost::heavy, Reads::inputs,
                                   [](const Partial& at) { return tanh_input_backward(at.g, at.x()); });
  return x.dtype() == DType::f32 && detail::is_on_gpu(x) ? for_cudnn(x) : op(x);
}

Tensor sigmoid(const Tensor& x) {
  static const Pointwise op("sigmoid", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return sigmoid_backward(spare(at.g), at.x()); });
  return op(x);
}

Tensor silu(const Tensor& x) {
  static const Pointwise op("silu", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return silu_backward(spare(at.g), at.x()); });
  return op(x);
}

Tensor elu(const Tensor& x, const EluOptions& options) {
  static const Pointwise op("elu", Cost::heavy, Reads::inputs,
                            [](const Partial& at) { return elu_backward(spare(at.g), at.x(0), at.x(1)); });
  return op(x, options.alpha);
}

Tensor softplus(const Tensor& x, const SoftplusOptions& options) {
  static const Pointwise op("softplus", Cost::heavy, Reads::inputs, [](const Partial& at) {
    return softplus_backward(spare(at.g), at.x(0), at.x(1));
  });
  if (options.beta == 0) fail("softplus", "beta is 0; it divides the result, so give another number");
  return op(x, options.beta);
}

Tensor gelu(const Tensor& x, const GeluOptions& options) {
  static const Pointwise erf_form("gelu", Cost::heavy, Reads::inputs,
                                  [](const Partial& at) { return gelu_backward(spare(at.g), at.x()); });
  static const Pointwise tanh_form("gelu_tanh", Cost::heavy, Reads::inputs,
                                   [](const Partial& at) { return gelu_tanh_backward(spare(at.g), at.x()); });
  return options.form == GeluForm::erf ? erf_form(x) : tanh_form(x);
}

}  // namespace xg
