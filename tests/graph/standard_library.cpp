// Ranges, std::mdspan, std::format, <stdfloat> and containers of Variables.
#include <algorithm>
#include <list>
#include <ranges>
#include <stdfloat>
#include <thread>

#include "graph/rules.hpp"
#include "xgrad/format.hpp"
#include "xgrad/index.hpp"
#include "xgrad/mdspan.hpp"
#include "xgrad/training.hpp"

namespace xg {
namespace {

Tensor make_matrix() { return reshape(arange(1, 7, 1, DType::f32), {2, 3}); }

template <class Member>
constexpr bool can_rebind = std::is_assignable_v<Member, Variable>;
static_assert(can_rebind<Variable&> && !can_rebind<Variable>);
static_assert(!can_rebind<decltype((std::declval<nn::Linear&>().weight))> &&
              !can_rebind<decltype((std::declval<nn::Linear&>().bias))> &&
              !can_rebind<decltype((std::declval<nn::Embedding&>().weight))> &&
              !can_rebind<decltype((std::declval<nn::BatchNorm&>().weight))> &&
              !can_rebind<decltype((std::declval<nn::BatchNorm&>().running_mean))> &&
              !can_rebind<decltype((std::declval<nn::Lstm&>().weights[0].weight_hh))> &&
              !can_rebind<decltype(std::declval<nn::MultiheadAttention&>().in_proj_weights[0])>);
static_assert(!std::is_assignable_v<decltype(make_matrix()[0, 1]), Tensor>);

TEST_CASE("square brackets index Tensors and Variables") {
  const Tensor x = make_matrix();
  CHECK(number(x[1, -1]) == 6);
  CHECK(numbers(Variable(x)[all, 0]) == Numbers{1, 4});
  CHECK(x[newaxis, ellipsis, range(0, 2)].shape() == Shape{1, 2, 2});
}

TEST_CASE("any range of numbers becomes a tensor of its element type") {
  const auto check_range = [](auto&& range, DType dtype, const Numbers& expected) {
    const Tensor x = tensor(range);
    CHECK(x.dtype() == dtype);
    CHECK(x.shape() == Shape{std::ssize(expected)});
    CHECK(numbers(x) == expected);
  };
  check_range(std::array{1.5F, 2.0F}, DType::f32, {1.5, 2});
  check_range(std::vector<double>(), DType::f64, {});
  check_range(std::vector{true, false}, DType::boolean, {1, 0});
  check_range(std::list<Index>{3, 4}, DType::i64, {3, 4});
  check_range(std::views::iota(0, 6) | std::views::filter([](int i) { return i % 2 == 1; }), DType::i32,
              {1, 3, 5});
}

TEST_CASE("an mdspan of any strided layout becomes a tensor") {
  const std::array values{1, 2, 3, 4, 5, 6};
  using Extents = std::dextents<int, 2>;
  CHECK(numbers(tensor(std::mdspan(values.data(), 3, 2))[2]) == Numbers{5, 6});
  CHECK(numbers(tensor(std::mdspan<const int, Extents, std::layout_left>(values.data(), 3, 2))[2]) ==
        Numbers{3, 6});
  const std::layout_stride::mapping mapping(Extents(2, 2), std::array{3, 2});
  CHECK(numbers(tensor(std::mdspan(values.data(), mapping))) == Numbers{1, 3, 4, 6});
  CHECK(tensor(std::mdspan(values.data(), 0, 2)).shape() == Shape{0, 2});
  CHECK(tensor(std::mdspan<const int, std::extents<int>>(values.data())).rank() == 0);
}

TEST_CASE("an op takes its operands as mdspans") {
  Rules op;
  op.on_compute = [](ComputeContext& ctx) {
    const auto x = ctx.input_span<float, 2>(0);
    const auto y = ctx.output_span<float, 2>(0);
    for (Index row = 0; row < x.extent(0); ++row) {
      for (Index column = 0; column < x.extent(1); ++column) y[row, column] = x[row, column] - x[row, 0];
    }
  };
  CHECK(numbers(apply(op, {make_matrix()})) == Numbers{0, 1, 2, 0, 1, 2});
  CHECK(numbers(apply(op, {flip(transpose(make_matrix()), 1)})) == Numbers{0, -3, 0, -3, 0, -3});
  CHECK_FAILS("an mdspan of rank 2, but the operand has shape (3", apply(op, {ones({3})}));
  CHECK_FAILS("a view of float32, but the elements are float64", apply(op, {ones({3, 1}, DType::f64)}));

  const Variable counts(zeros({2}, DType::i32));
  op.on_infer = [](InferContext&) {};
  op.on_compute = [](ComputeContext& ctx) { ++ctx.input_mut_span<int, 1>(0)[1]; };
  TensorBuilder(op).set_inputs({Input::mut(counts)}).build_all();
  CHECK(numbers(counts) == Numbers{0, 1});
}

TEST_CASE("an op's threads may each ask for a strided input") {
  Rules op;
  op.on_compute = [](ComputeContext& ctx) {
    std::vector<std::jthread> workers;
    for (Index row = 0; row < 4; ++row) {
      workers.emplace_back([&, row] {
        const auto x = ctx.input_span<float, 2>(0);
        for (Index i = 0; i < x.extent(1); ++i) ctx.output_span<float, 2>(0)[row, i] = x[row, i];
      });
    }
  };
  const Tensor x = transpose(reshape(arange(0, 40000, 1, DType::f32), {-1, 4}));
  for (int repeat = 0; repeat < 20; ++repeat) CHECK(number(sum(apply(op, {x}) != x)) == 0);
}

TEST_CASE("std::format prints what a stream does, or applies a number's format") {
  const Tensor x = make_matrix() / 3;
  for (const Tensor& y : {x, x * 1e9, x > 1, arange(2000), zeros({0, 2}), Tensor()})
    CHECK(std::format("{}", y) == printed(y));
  CHECK(std::format("{:>8}|{:<9}|", x.shape(), x.dtype()) == "  (2, 3)|float32  |");
  CHECK(std::format("{:6.2f}", Variable(x[0, range(0, 1)])) == "  0.33");
  CHECK(std::format("{:.1f}", x[0]) == "tensor([0.3, 0.7, 1.0], float32)");
  CHECK(std::format("{0:04d} {0:.1f} {0:x}", scalar(26)) == "0026 26.0 1a");
  CHECK(std::format("{:>5}", scalar(0.1F)) == "  0.1");
  CHECK(std::format("{:.>18}", scalar(Index{9007199254740993})) == "..9007199254740993");
  CHECK(std::format("{}", std::pair(x.shape(), x.dtype())) == "((2, 3), float32)");
  CHECK_FAILS("{:d} does not apply to a tensor of float32", std::format("{:d}", x));
}

#ifdef __STDCPP_BFLOAT16_T__
TEST_CASE("the types of <stdfloat> have their own dtypes") {
  static_assert(dtype_of<std::float16_t> == DType::f16 && dtype_of<std::bfloat16_t> == DType::bf16);
  static_assert(dtype_of<std::float32_t> == DType::f32 && dtype_of<std::float64_t> == DType::f64);
  const Tensor x = tensor({1.5BF16, -0x1p100BF16});
  CHECK(numbers(x) == Numbers{1.5, -0x1p100});
  CHECK(x[0].item<std::float16_t>() == 1.5F16);
  CHECK(number(scalar(0x1.004p0F16)) == 0x1.004p0);
}
#endif

TEST_CASE("containers reorder Variables without writing them") {
  const Variable first(scalar(3.0));
  std::vector variables{first, Variable(scalar(1.0)), Variable(scalar(2.0))};
  std::ranges::sort(variables, {}, [](const Variable& variable) { return number(variable); });
  variables.erase(variables.begin());
  CHECK(number(variables[0]) == 2);
  CHECK(variables[1].id() == first.id());
  variables[1].assign(scalar(7.0));
  CHECK(number(first) == 7);
}

}  // namespace
}  // namespace xg
