// Small cases that other engines have got wrong, with the right answers.
#include <bit>
#include <cmath>
#include <functional>

#include "compare.hpp"
#include "xgrad/graph.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/runtime.hpp"

namespace xg::table {
namespace {

using UnaryFunction = std::function<Tensor(const Tensor&)>;

Tensor floats(std::initializer_list<float> elements) { return tensor(elements); }
Tensor floats(std::initializer_list<float> elements, const Shape& shape) {
  return reshape(tensor(elements), shape);
}

/// The gradient of the sum of `f(x) * g`.
Tensor gradient(const UnaryFunction& f, const Tensor& x, const Operand& g = 1) {
  const Graph graph;
  return graph.grad(sum(f(x) * g), x);
}

#define OF_X(...) [&](const Tensor& x) { return __VA_ARGS__; }

}  // namespace

TEST_CASE("gradients undo broadcasting and repetition") {
  const Tensor by_scalar = gradient(OF_X(x * floats({1, 2})), scalar(3.0F));
  CHECK((by_scalar.rank() == 0 && holds(by_scalar, {3})));
  const Tensor a = floats({1, 2}, {2, 1});
  const Tensor b = floats({10, 20, 30}, {1, 3});
  CHECK(holds(gradient(OF_X(x * b), a), {60, 60}));
  CHECK(holds(gradient(OF_X(a * x), b), {3, 3, 3}));

  const Tensor stacked = floats({1, 2, 3, 4}, {2, 1, 2});
  const Tensor column = floats({5, 6}, {2, 1});
  CHECK(holds(matmul(stacked, column), {17, 39}));
  const Tensor by_column = gradient(OF_X(matmul(stacked, x)), column);
  CHECK((by_column.shape() == Shape{2, 1} && holds(by_column, {4, 6})));

  CHECK(holds(gradient(OF_X(tile(x, {2})), floats({0, 0}), floats({1, 2, 3, 4})), {4, 6}));
  CHECK(holds(gradient(OF_X(repeat(x, 2)), floats({0, 0}), floats({1, 2, 3, 4})), {3, 7}));
}

TEST_CASE("a gradient with another reader is not overwritten") {
  const Tensor g = floats({1, 0});
  CHECK(holds(gradient(OF_X(softmax(x)), floats({0, std::log(3.0F)}), g), {0.1875, -0.1875}, 1e-6));
  CHECK(holds(g, {1, 0}));
}

TEST_CASE("views read in logical order") {
  const Tensor x = floats({0, 1, 2});
  CHECK(holds(2 * flip(x), {4, 2, 0}));
  CHECK(holds(flip(x(range({}, {}, -1))), {0, 1, 2}));
  CHECK(holds(flatten(transpose(floats({1, 4, 2, 5, 3, 6}, {3, 2}))), {1, 2, 3, 4, 5, 6}));
  const Tensor a = reshape(arange(1, 10), {3, 3});
  CHECK(holds(a.at(range(1, 3), range(1, 3)).set(a(range(1, {}, -1), range(0, 2))),
              {1, 2, 3, 4, 4, 5, 7, 1, 2}));
  CHECK(holds(a, {1, 2, 3, 4, 5, 6, 7, 8, 9}));
  static_assert(!std::is_assignable_v<decltype(x(0)), Tensor>);
}

TEST_CASE("powers at zero") {
  const Tensor exponents = floats({0, 1, 2, 0.5});
  CHECK(holds(pow(zeros({4}), exponents), {1, 0, 0, 0}));
  CHECK(holds(gradient(OF_X(pow(x, exponents)), zeros({4})), {0, 1, 0, inf}));
  CHECK(holds(gradient(OF_X(pow(0, x)), exponents), {0, 0, 0, 0}));
  CHECK(holds(gradient(OF_X(stack({pow(x(0), 0), pow(x(1), 1), pow(x(2), 2), pow(x(3), 0.5)})), zeros({4})),
              {0, 1, 0, inf}));
  CHECK(holds(gradient(OF_X(pow(x, scalar(2.0F))), floats({-3})), {-6}));
}

TEST_CASE("norms at zero and near the ends of the range") {
  CHECK(holds(gradient(OF_X(square(norm(x))), zeros({2})), {0, 0}));
  for (const double ord : {1.0, 2.0, 3.0, double{inf}})
    CHECK(holds(gradient(OF_X(norm(x, {}, {ord})), zeros({2})), {0, 0}));
  CHECK(holds(gradient(OF_X(std(x)), ones({2})), {0, 0}));
  CHECK(holds(gradient(sqrt, zeros({1})), {inf}));
  CHECK(holds(norm(floats({3e20, 4e20})), {5e20}, 1e-7));
  CHECK(holds(gradient(OF_X(norm(x)), floats({3e20, 4e20})), {0.6, 0.8}, 2e-7));
  CHECK(holds(norm(floats({3e20, 4e20}), {}, {3}), {std::cbrt(91.0) * 1e20}, 1e-6));
  CHECK(holds(norm(reshape(tensor({3e200, 4e200, 3e-200, 4e-200, 3.0, 4.0}), {3, 2}), 1), {5e200, 5e-200, 5},
              1e-15));
  CHECK(holds(var(floats({1e7, 1e7 + 1, 1e7 + 2})), {2.0 / 3}, 1e-7));
}

TEST_CASE("logsumexp with infinities and large numbers") {
  CHECK(holds(logsumexp(floats({-inf, -inf, 0, -inf, inf, 0, 1000, 1000, nan, 0}, {5, 2}), 1),
              {-inf, 0, inf, 1000.6932, nan}, 1e-7));
  CHECK(holds(gradient(OF_X(logsumexp(x, 1)), floats({0, -inf, 1000, 1000}, {2, 2})), {1, 0, 0.5, 0.5}));
}

TEST_CASE("activations far from zero and close to it") {
  CHECK(holds(softplus(floats({100, -20, 0})), {100, 2.0611537e-9, std::log(2)}, 2e-7));
  CHECK(holds(gradient(OF_X(softplus(x)), floats({100, 0})), {1, 0.5}));
  CHECK(holds(softplus(floats({20}), {.beta = 5}), {20}));
  CHECK(holds(softplus(scalar(21.0)), {21.000000000758256}));
  CHECK(holds(sigmoid(floats({-200, 200})), {0, 1}));
  CHECK(holds(gradient(sigmoid, floats({-200, 200, -20, 20})), {0, 0, 2.0612e-9, 2.0612e-9}, 1e-4));
  CHECK(holds(silu(floats({-200, 200, -inf})), {0, 200, 0}));
  CHECK(holds(gradient(silu, floats({-200, 200})), {0, 1}));
  CHECK(holds(elu(floats({100, -1e-8})), {100, -1e-8F}));
  CHECK(holds(gradient(OF_X(elu(x)), floats({100})), {1}));
  CHECK(holds(tanh(floats({100, -100, 1e-8, nan})), {1, -1, 1e-8F, nan}));
  CHECK(holds(gradient(tanh, floats({100, -100})), {0, 0}));
  CHECK(holds(gelu(floats({1})), {0.8413447}, 2e-7));
  CHECK(holds(gelu(floats({1}), {GeluForm::tanh}), {0.8411920}, 2e-7));
  for (const GeluForm form : {GeluForm::erf, GeluForm::tanh}) {
    CHECK(holds(gelu(floats({30, -30, inf, -inf, nan}), {form}), {30, 0, inf, 0, nan}));
    CHECK(holds(gradient(OF_X(gelu(x, {form})), floats({30, -30, 1e20, -1e20})), {1, 0, 1, 0}));
  }
}

TEST_CASE("a NaN is never dropped, at any position") {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (Index length = 1; length <= 33; ++length) {
      const Tensor where_nan = eye(length, DType::boolean);
      const Tensor x = where(where_nan, nan, arange(-3, length - 3, 1, dtype));
      const auto expected = where_nan.to_vector<double>();
      for (const Tensor& y : {relu(x), maximum(0, x), maximum(x, 0), minimum(0, x), minimum(x, 0),
                              clip(x, 0, 1), sign(x), hardsigmoid(x)})
        CHECK(holds(isnan(y), expected));
      for (const Index axis : {0, 1}) {
        CHECK(holds(all(isnan(max(x, axis)) * isnan(min(x, axis))), {1}));
        CHECK(holds(argmax(x, axis), arange(length).to_vector<double>()));
      }
    }
  }
  CHECK(holds(gradient(relu, floats({0, nan})), {0, 1}));
  CHECK(holds(sort(floats({nan, inf, 0, -inf, -nan, 1})), {-inf, 0, 1, inf, nan, nan}));
  CHECK(holds(argsort(floats({0, -0.0, 0, -0.0})), {0, 1, 2, 3}));
  CHECK(holds(setdiff1d(floats({nan, 2, nan, 1, 2}), floats({1})), {2, nan}));
}

TEST_CASE("ties share one gradient") {
  CHECK(holds(gradient(OF_X(max(x)), floats({5, 5, 1})), {0.5, 0.5, 0}));
  CHECK(holds(gradient(OF_X(topk(x, 1).values), floats({5, 5, 1})), {1, 0, 0}));
  CHECK(holds(gradient(OF_X(maximum(x, x)), floats({2})), {1}));
  CHECK(holds(gradient(OF_X(clip(x, 0, 1)), floats({-1, 0, 1, 2})), {0, 1, 1, 0}));
  CHECK(holds(gradient(abs, floats({0})), {0}));
}

TEST_CASE("the branch that is not taken cannot poison the gradient") {
  CHECK(holds(gradient(OF_X(where(x > 0, x, exp(x))), floats({100})), {1}));
  for (const auto f :
       {sqrt, rsqrt, log, log2, log10, log1p, asin, acos, acosh, atanh, lgamma, digamma, reciprocal})
    CHECK(holds(gradient(OF_X(where(x > 0, f(x), 0)), floats({-2, -1, 0})), {0, 0, 0}));
  for (const auto f : {abs, square, relu, sigmoid, silu, selu, hardswish, tanh, exp, expm1, sin, tan, atan,
                       sinh, asinh, erf})
    CHECK(holds(gradient(OF_X(where(x > 0, f(log(x)), 0)), floats({-1, 0})), {0, 0}));
  CHECK(holds(gradient(OF_X(norm(x, {}, {0.5})), floats({0, 4})), {0, 1}));
}

TEST_CASE("products with zeros") {
  CHECK(holds(gradient(OF_X(prod(x, 1)), floats({2, 0, 3, 0, 0, 3}, {2, 3})), {0, 6, 0, 0, 0, 0}));
  CHECK(holds(gradient(OF_X(cumprod(x)), floats({2, 0, 3, 0})), {1, 8, 0, 0}));
  CHECK(holds(gradient(OF_X(gradient(OF_X(prod(x)), x)(0)), floats({0, 0, 3})), {0, 3, 0}));
}

TEST_CASE("long sums lose nothing") {
  constexpr Index rows = 20'971'520;
  CHECK(holds(sum(broadcast_to(ones({2}), {rows, 2}), 0), {rows, rows}));
  const Tensor tenths = full({1'000'000}, 0.1);
  CHECK(holds(sum(tenths), {100000}));
  CHECK(holds(cumsum(tenths)(-1), {100000}));
  CHECK(holds(gradient(OF_X(tenths + x), scalar(0.0F), tenths), {100000}));
}

TEST_CASE("empty tensors, and those with no axes") {
  const Tensor empty = zeros({0, 2});
  CHECK(holds(sum(empty, 0), {0, 0}));
  CHECK(holds(prod(empty, 0), {1, 1}));
  CHECK(holds(mean(empty, 0), {nan, nan}));
  check_error(ERROR_OF(max(empty, 0)), "max", "no elements");
  CHECK(max(empty, 1).shape() == Shape{0});
  CHECK(holds(gradient(OF_X(empty + x), ones({2})), {0, 0}));
  CHECK(holds(slogdet(zeros({0, 0})).logabsdet, {0}));
  const Tensor three = scalar(3.0F);
  for (const Tensor& y : {sum(three, 0), mean(three, -1), prod(three), cumsum(three, 0), norm(three),
                          logsumexp(three), flip(three)})
    CHECK((y.rank() == 0 && holds(y, {3})));
  CHECK(holds(gradient(OF_X(prod(x)), three), {1}));
  CHECK(holds(max(floats({-10})), {-10}));
  CHECK(holds(max(floats({-inf, -inf})), {-inf}));
}

TEST_CASE("integer division never traps, and integer sums are wide") {
  CHECK(holds(floor_divide(tensor({INT32_MIN}), tensor({-1})), {INT32_MIN}));
  CHECK(holds(remainder(tensor({INT32_MIN}), -1), {0}));
  CHECK(floor_divide(scalar(INT64_MIN), -1).item<Index>() == INT64_MIN);
  check_error(ERROR_OF(floor_divide(tensor({1}), 0)), "floor_divide", "zero");
  check_error(ERROR_OF(remainder(1, tensor({2, 0}))), "remainder", "zero");
  CHECK(holds(floor_divide(tensor({-7}), 2), {-4}));
  CHECK(holds(remainder(tensor({-7}), 2), {1}));
  CHECK(holds(tensor({-7, 1}) / tensor({2, 0}), {-3.5, inf}));
  CHECK(holds(sum(tensor({INT32_MAX, 1})), {2147483648}));
  CHECK(holds(cumsum(tensor({INT32_MAX, 1})), {INT32_MAX, 2147483648}));
}

TEST_CASE("a number raises only the category") {
  const Tensor bytes = cast(tensor({200, 3}), DType::u8);
  CHECK((bytes + 100).dtype() == DType::u8);
  CHECK(holds(bytes + 100, {44, 103}));
  CHECK((bytes * 0.5).dtype() == DType::f32);
  CHECK((floats({1}) * 0.1).dtype() == DType::f32);
  CHECK((floats({1}) * scalar(0.1)).dtype() == DType::f64);
  CHECK((tensor({true}) + 1).dtype() == DType::i64);
  CHECK(holds(bytes < 300, {1, 1}));
  CHECK(holds(bytes > -1, {1, 1}));
  CHECK(holds(tensor({16'777'217}) > 16'777'216, {1}));
  CHECK(relu(tensor({-1, 2})).dtype() == DType::i32);
  CHECK(tril(eye(2, DType::boolean)).dtype() == DType::boolean);
}

TEST_CASE("repeated indices add up, with the same bits on any number of threads") {
  CHECK(holds(gradient(OF_X(take(x, tensor({0, 0, 2}))), floats({1, 2, 3}), floats({1, 10, 100})),
              {11, 0, 100}));
  const Tensor indices = randint(0, 5, {4000});
  const Tensor g = randn({4000, 32});
  const int before = threads();
  set_threads(1);
  const auto expected = gradient(OF_X(take(x, indices, 0)), zeros({5, 32}), g).to_vector<double>();
  set_threads(4);
  CHECK(holds(gradient(OF_X(take(x, indices, 0)), zeros({5, 32}), g), expected));
  set_threads(before);
}

TEST_CASE("dropout's mask") {
  const Tensor pair = floats({1, 2});
  CHECK(holds(dropout(floats({1, inf}), 1), {0, 0}));
  CHECK(holds(gradient(OF_X(dropout(x, 1)), pair), {0, 0}));
  for (const UnaryFunction& same :
       {UnaryFunction(OF_X(dropout(x, 0))), UnaryFunction(OF_X(dropout(x, 0.5, Mode::eval)))}) {
    CHECK(holds(same(pair), {1, 2}));
    CHECK(holds(gradient(same, pair), {1, 1}));
  }
  const Graph graph;
  const Tensor x = ones({64});
  const Tensor y = dropout(x);
  CHECK(holds(all((y == 0) + (y == 2)), {1}));
  CHECK(holds(graph.grad(sum(y), x), y.to_vector<double>()));
  CHECK(holds(any(dropout(x) != y), {1}));
}

TEST_CASE("higher derivatives") {
  const auto derivatives = [](const UnaryFunction& f, float at, int count) {
    const Graph graph;
    const Tensor x = scalar(at);
    std::vector<Tensor> found{graph.grad(f(x), x)};
    while (std::ssize(found) < count) found.push_back(graph.grad(found.back(), x));
    return stack(found);
  };
  CHECK(holds(derivatives(OF_X(pow(x, 2)), 0, 4), {0, 2, 0, 0}));
  CHECK(holds(derivatives(OF_X(pow(x, scalar(2.0F))), 0, 4), {0, 2, 0, 0}));
  CHECK(holds(derivatives(OF_X(3 * log(x)), 2, 2), {1.5, -0.75}));
  CHECK(holds(derivatives(OF_X(3 * x), 2, 2), {3, 0}));
  CHECK(holds(derivatives(tanh, 0, 5), {1, 0, -2, 0, 16}));
  CHECK(holds(derivatives(atan, 0, 5), {1, 0, -2, 0, 24}));
  CHECK(holds(derivatives(asinh, 0, 3), {1, 0, -1}));
  CHECK(holds(derivatives(abs, -2, 2), {-1, 0}));
  // The mixed derivative of x * y must survive a gradient of zero: this is x^4 at 0.
  CHECK(holds(derivatives(OF_X(square(x * x)), 0, 4), {0, 0, 0, 24}));
}

TEST_CASE("casts round to nearest even, and saturate") {
  const Tensor odd_nan = scalar(std::bit_cast<float>(0x7F800001));
  CHECK(holds(cast(floats({3.14, 1 + 0x1p-8, 1 + 0x3p-8, 1}), DType::bf16), {3.140625, 1, 1.015625, 1}));
  CHECK(holds(cast(odd_nan, DType::bf16), {nan}));
  CHECK(*cast(floats({1}), DType::bf16).array().as<std::uint16_t>() == 0x3F80);
  // Rounding to float32 first would make this a tie.
  CHECK(holds(cast(scalar(1 + 0x1p-8 + 0x1p-40), DType::bf16), {1 + 0x1p-7}));
  CHECK(holds(cast(floats({65504, 1e5, 6e-8}), DType::f16), {65504, inf, 0x1p-24}));
  CHECK(holds(cast(floats({nan, inf, -1e20, -2.9}), DType::i32), {0, INT32_MAX, INT32_MIN, -2}));
  CHECK(holds(cast(floats({nan, 0.5, -0.0}), DType::boolean), {1, 1, 0}));
  const Tensor wide = cast(tensor<std::uint16_t>({10, 20}), DType::f32);
  CHECK(holds(outer(cast(tensor<std::int8_t>({1, 2}), DType::f32), wide), {10, 20, 20, 40}));
}

}  // namespace xg::table
