// Everything that needs xtensor, which is slow to compile.
#include "xgrad/xtensor.hpp"

#if __has_include(<xtensor/views/xview.hpp>)
#include <xtensor/generators/xrandom.hpp>
#include <xtensor/misc/xmanipulation.hpp>
#include <xtensor/views/xview.hpp>
#else
#include <xtensor/xmanipulation.hpp>
#include <xtensor/xrandom.hpp>
#include <xtensor/xview.hpp>
#endif

#include <xtl/xhalf_float.hpp>

#include "graph/rules.hpp"

namespace xg {
namespace {

Tensor two_by_three() { return reshape(arange(1, 7, 1, DType::f64), {2, 3}); }

Numbers elements(const auto& expression) { return {expression.begin(), expression.end()}; }

TEST_CASE("views: any expression or layout goes in") {
  const xt::xarray<double> rows{{1, 2, 3}, {4, 5, 6}};
  const xt::xtensor<double, 2, xt::layout_type::column_major> columns = rows;
  CHECK(tensor(columns).shape() == Shape{2, 3});
  CHECK(numbers(flatten(tensor(columns))) == Numbers{1, 2, 3, 4, 5, 6});
  CHECK(numbers(tensor(xt::transpose(rows))) == Numbers{1, 4, 2, 5, 3, 6});
  CHECK(numbers(tensor(xt::view(rows, 1, xt::range(2, 0, -1)))) == Numbers{6, 5});
  CHECK(numbers(tensor(columns + xt::xarray<double>{10, 20, 30})) == Numbers{11, 22, 33, 14, 25, 36});
  CHECK(numbers(tensor(rows > 4)) == Numbers{0, 0, 0, 0, 1, 1});
  CHECK(tensor(rows > 4).dtype() == DType::boolean);
  CHECK(tensor(xt::xarray<double>(2.0)).rank() == 0);
  CHECK(tensor(xt::xarray<double>::from_shape({0, 3})).shape() == Shape{0, 3});
}

TEST_CASE("views: an expression is evaluated once, on the way in") {
  xt::xarray<double> source{1, 2};
  const Tensor copied = tensor(source);
  source(0) = 9;
  CHECK(numbers(copied) == Numbers{1, 2});

  const Tensor random = tensor(xt::random::rand<double>({4}));
  CHECK(numbers(random - contiguous(random)) == Numbers(4, 0));
}

TEST_CASE("views: any strides come out in their logical order") {
  const Tensor x = two_by_three();
  CHECK(x.view<double>().data() == x.array().data);
  CHECK(transpose(x).view<double>()(2, 0) == 3);
  CHECK(elements(transpose(x).view<double>()) == Numbers{1, 4, 2, 5, 3, 6});
  CHECK(elements(slice(x, 1, std::nullopt, std::nullopt, -2).view<double>()) == Numbers{3, 1, 6, 4});
  CHECK(elements(broadcast_to(scalar(7.0), {3}).view<double>()) == Numbers{7, 7, 7});
  CHECK(zeros({0, 2}, DType::f64).view<double>().size() == 0);
  CHECK(transpose(x).to_xarray<int>() == xt::xarray<int>{{1, 4}, {2, 5}, {3, 6}});
  CHECK(scalar(3.0).to_xarray<int>()() == 3);
  CHECK_FAILS("a view of float32, but the elements are float64", x.view<float>());
}

TEST_CASE("views: containers, slices and adaptors go in by their strides") {
  const xt::xarray<double> rows{{1, 2, 3}, {4, 5, 6}};
  std::array memory{1.0, 2.0, 3.0, 4.0, 5.0, 6.0};
  const std::vector<std::size_t> shape{2, 2};
  const xt::xarray<double, xt::layout_type::dynamic> dynamic_columns = [&] {
    xt::xarray<double, xt::layout_type::dynamic> columns(rows.shape(), xt::layout_type::column_major);
    std::ranges::copy(memory, columns.data());
    return columns;
  }();
  CHECK(numbers(tensor(dynamic_columns)) == Numbers{1, 3, 5, 2, 4, 6});
  CHECK(numbers(tensor(dynamic_columns + rows)) == Numbers{2, 5, 8, 6, 9, 12});
  CHECK(numbers(tensor(xt::view(rows, xt::all(), xt::range(1, 3)))) == Numbers{2, 3, 5, 6});
  CHECK(numbers(tensor(xt::view(rows, 1, xt::newaxis(), xt::all()))) == Numbers{4, 5, 6});
  CHECK(numbers(tensor(xt::view(rows, xt::all(), xt::keep(2, 0)))) == Numbers{3, 1, 6, 4});
  CHECK(numbers(tensor(xt::view(xt::view(rows, 1), xt::range(1, 3)))) == Numbers{5, 6});
  CHECK(numbers(tensor(xt::flip(rows, 1))) == Numbers{3, 2, 1, 6, 5, 4});
  CHECK(numbers(tensor(xt::broadcast(xt::view(rows, 0, 1), {2}))) == Numbers{2, 2});
  CHECK(numbers(tensor(xt::reshape_view(rows, {3, 2}))) == Numbers{1, 2, 3, 4, 5, 6});
  CHECK(numbers(tensor(xt::reshape_view(dynamic_columns, {3, 2}))) == Numbers{1, 3, 5, 2, 4, 6});
  CHECK(numbers(tensor(xt::flatten(dynamic_columns))) == Numbers{1, 3, 5, 2, 4, 6});
  const auto padded =
      xt::adapt(memory.data(), 4, xt::no_ownership(), shape, std::vector<std::ptrdiff_t>{3, 1});
  CHECK(numbers(tensor(padded)) == Numbers{1, 2, 4, 5});
  CHECK(numbers(tensor(padded * 2)) == Numbers{2, 4, 8, 10});
}

TEST_CASE("views: xtl's half floats go in and out as float16") {
  const xt::xarray<xtl::half_float> halves{xtl::half_float(1.5F), xtl::half_float(-2.0F)};
  const Tensor x = tensor(halves);
  CHECK(x.dtype() == DType::f16);
  CHECK(numbers(x) == Numbers{1.5, -2});
  CHECK(x.view<xtl::half_float>()(0) == 1.5F);
  CHECK(tensor({0.25, 3.0}).to_xarray<xtl::half_float>()(1) == 3.0F);
}

TEST_CASE("views: xt::eval keeps a view's shape") {
  const Tensor x = transpose(two_by_three());
  CHECK(xt::eval(x.strided_view<double>()) == xt::xarray<double>{{1, 4}, {2, 5}, {3, 6}});
  CHECK(xt::eval(x.view<double>() * 2) == xt::xarray<double>{{2, 8}, {4, 10}, {6, 12}});
  CHECK(xt::sum(x.strided_view<double>(), xt::evaluation_strategy::immediate)() == 21);
}

TEST_CASE("views: a strided view copies nothing") {
  const Tensor x = two_by_three();
  for (const Tensor& y : {x, transpose(x), flip(x, 1), slice(x, 1, 1, 3), slice(x, 0, 1, 2), scalar(4.0),
                          broadcast_to(slice(x, 0, 1, 2), {2, 2, 3}), slice(x, 1, 0, 0)}) {
    const auto view = y.strided_view<double>();
    CHECK(Shape(view.shape()) == y.shape());
    CHECK(elements(view) == numbers(y));
    CHECK(numbers(tensor(view)) == numbers(y));
    CHECK(xt::xarray<double>(view + xt::ones<double>({1})) == (y + ones({1})).to_xarray<double>());
    CHECK(xt::sum(view)() == number(sum(y)));
  }
  CHECK(&transpose(x).strided_view<double>()(2, 1) == x.array().as<double>() + 5);
  const auto outlives_tensor = flip(two_by_three() + 1, 0).strided_view<double>();
  CHECK(numbers(two_by_three() * 0) == Numbers(6, 0));
  CHECK(elements(outlives_tensor) == Numbers{5, 6, 7, 2, 3, 4});
  CHECK_FAILS("a view of float32, but the elements are float64", x.strided_view<float>());
}

TEST_CASE("views: one holds its elements, however few") {
  for (const Index size : {1, 2, 100}) {
    const auto view = (ones({size}, DType::f64) + 2).view<double>();
    const auto lazy = (ones({size}, DType::f64) + 3).view<double>() * 2;
    const std::vector<Tensor> reusers{full({size}, 0, DType::f64), full({size}, 0, DType::f64) * 2,
                                      full({size}, 0, DType::f64) * 3, full({size}, 0, DType::f64) * 4};
    CHECK(elements(view) == Numbers(size, 3));
    CHECK(elements(lazy) == Numbers(size, 8));
  }
}

TEST_CASE("views: one of a Variable does not see later writes") {
  for (const Index size : {1, 100}) {
    const Variable w(ones({size}, DType::f64));
    const auto view = w.value().view<double>();
    w.assign(zeros({size}, DType::f64));
    CHECK(elements(view) == Numbers(size, 1));
  }
}

/// What a Variable that starts as `initial` holds once `change` has had a writable view of it.
Numbers after(const Tensor& initial, const std::function<void(MutableView<double>)>& change) {
  const Variable w(initial);
  Rules op;
  op.on_infer = [](InferContext&) {};
  op.on_compute = [&](ComputeContext& ctx) { change(ctx.input_mut<double>(0)); };
  TensorBuilder(op).set_inputs({Input::mut(w)}).build_all();
  return numbers(w);
}

TEST_CASE("views: a writable one takes any layout, and never changes shape") {
  const xt::xarray<double, xt::layout_type::column_major> columns{{6, 5, 4}, {3, 2, 1}};
  const xt::xarray<double> row{10, 20, 30};
  const Tensor x = two_by_three();
  CHECK(after(x, [&](auto v) { v = columns; }) == Numbers{6, 5, 4, 3, 2, 1});
  CHECK(after(x, [&](auto v) { v += row; }) == Numbers{11, 22, 33, 14, 25, 36});
  CHECK(after(x, [&](auto v) { v = 7; }) == Numbers(6, 7));
  CHECK(after(x, [&](auto v) { (v *= 4) /= 2; }) == Numbers{2, 4, 6, 8, 10, 12});
  CHECK_FAILS("cannot assign shape (3", after(x, [&](auto v) { v = row; }));
  CHECK_FAILS("cannot assign shape (3, 2)", after(x, [&](auto v) { v = xt::transpose(columns); }));
  CHECK_FAILS("cannot update", after(tensor({1.0}), [&](auto v) { v += row; }));
}

TEST_CASE("views: the right-hand side may read the view that it is assigned to") {
  CHECK(after(tensor({1.0, 2.0, 3.0}), [](auto v) { v -= v(0); }) == Numbers{0, 1, 2});
  CHECK(after(tensor({1.0, 2.0, 3.0}), [](auto v) { v = 0.5 * v + xt::flip(v, 0); }) == Numbers{3.5, 3, 2.5});
  CHECK(after(tensor({1.0, 2.0, 3.0}), [](auto v) { v = v * v + v; }) == Numbers{2, 6, 12});
  CHECK(after(tensor({1.0, 2.0, 3.0}), [](auto v) {
          v = xt::make_lambda_xfunction([&](double element) { return element + v(0); }, v);
        }) == Numbers{2, 3, 4});
  CHECK(after(reshape(arange(1, 5, 1, DType::f64), {2, 2}), [](auto v) { v += xt::transpose(v); }) ==
        Numbers{2, 5, 5, 8});
}

TEST_CASE("views: a block of a writable view is assigned from an overlapping block of an input") {
  const Variable a(reshape(arange(1, 10, 1, DType::f64), {3, 3}));
  Rules op;
  op.on_infer = [](InferContext&) {};
  op.on_compute = [](ComputeContext& ctx) {
    auto target = ctx.input_mut<double>(0);
    xt::view(target, xt::range(1, 3), xt::range(1, 3)) =
        xt::view(ctx.input<double>(1), xt::range(1, xt::placeholders::_, -1), xt::range(0, 2));
  };
  TensorBuilder(op).set_inputs({Input::mut(a), a}).build_all();
  CHECK(numbers(a) == Numbers{1, 2, 3, 4, 4, 5, 7, 1, 2});
}

TEST_CASE("views: compute sees strided inputs, and must name their type") {
  Rules op;
  op.on_compute = [](ComputeContext& ctx) { ctx.output<double>(0) = 2 * ctx.input<double>(0); };
  CHECK(numbers(apply(op, {transpose(two_by_three())})) == Numbers{2, 8, 4, 10, 6, 12});
  CHECK(apply(op, {zeros({0, 2}, DType::f64)}).shape() == Shape{0, 2});
  CHECK_FAILS("[custom] asked for a view of float64", apply(op, {ones({2})}));
}

}  // namespace
}  // namespace xg
