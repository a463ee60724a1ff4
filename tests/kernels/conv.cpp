#include "kernels/cpu/matrix/conv.hpp"

#include "operands.hpp"
#include "xgrad/error.hpp"

namespace xg::kernels::test {
namespace {

struct Case {
  ConvGeometry geometry;
  Index batch, channels, filters;  // The last two per group.

  Shape with_sides(Shape shape, Index WindowAxis::* side) const {
    for (const WindowAxis& axis : geometry.window) shape.push_back(axis.*side);
    return shape;
  }
  Shape x() const { return with_sides({batch, channels * geometry.groups}, &WindowAxis::input); }
  Shape y() const { return with_sides({batch, filters * geometry.groups}, &WindowAxis::output); }
  Shape w() const { return with_sides({filters * geometry.groups, channels}, &WindowAxis::taps); }
};

WindowAxis window_axis(Index input, Index taps, Index stride, Index dilation, Index before, Index after) {
  const Index room = input + before + after - ((taps - 1) * dilation) - 1;
  return {input, room < 0 ? 0 : (room / stride) + 1, taps, stride, dilation, before, after};
}

Strides channels_last(const Shape& shape) { return strides_in_order(shape, {0, 2, 3, 4, 1}); }

/// Every (input, output, tap) that meets, each counted through depth, height and width.
std::vector<std::array<Index, 3>> meetings(const Window& window) {
  std::vector<std::array<Index, 3>> all{{0, 0, 0}};
  for (const WindowAxis& axis : window) {
    std::vector<std::array<Index, 3>> longer;
    for (const auto& [input, output, tap] : all) {
      for (Index o = 0; o < axis.output; ++o) {
        for (Index t = 0; t < axis.taps; ++t) {
          const Index i = (o * axis.stride) + (t * axis.dilation) - axis.pad_before;
          if (i < 0 || i >= axis.input) continue;
          longer.push_back({(input * axis.input) + i, (output * axis.output) + o, (tap * axis.taps) + t});
        }
      }
    }
    all.swap(longer);
  }
  return all;
}

struct Reference {
  std::vector<double> y, dx, dw;

  Reference(const Case& c, const std::vector<double>& x, const std::vector<double>& w,
            const std::vector<double>& bias, const std::vector<double>& dy)
      : y(dy.size()), dx(x.size()), dw(w.size()) {
    const Index inputs = c.x().sub(2, 5).product();
    const Index outputs = c.y().sub(2, 5).product();
    const Index taps = c.w().sub(2, 5).product();
    const Index filters = c.w()[0];
    for (Index i = 0; i < std::ssize(y); ++i) y[i] = bias[i / outputs % filters];
    const auto pairs = meetings(c.geometry.window);
    for (Index row = 0; row < c.batch * filters; ++row) {
      for (Index channel = 0; channel < c.channels; ++channel) {
        const Index x_at = ((row / c.filters * c.channels) + channel) * inputs;
        const Index w_at = ((row % filters * c.channels) + channel) * taps;
        for (const auto& [input, output, tap] : pairs) {
          y[(row * outputs) + output] += x[x_at + input] * w[w_at + tap];
          dx[x_at + input] += dy[(row * outputs) + output] * w[w_at + tap];
          dw[w_at + tap] += dy[(row * outputs) + output] * x[x_at + input];
        }
      }
    }
  }
};

template <class T>
void check(const Case& c, Random& random, bool with_nan = false) {
  const ConvGeometry& geometry = c.geometry;
  const auto layout = [&](const Shape& shape) {
    return random.one_in(2) ? channels_last(shape) : random.strides(shape);
  };
  const Operand<T> x(c.x(), layout(c.x()), random);
  const Operand<T> dy(c.y(), layout(c.y()), random);
  const Operand<T> w(c.w(), random);
  const Operand<T> bias({c.w()[0]}, random);
  INFO("x ", c.x(), " by ", x.array.strides, ", w ", c.w(), " by ", w.array.strides, ", y ", c.y());
  if (with_nan && x.array.size > 0) x[random.between(0, x.array.size - 1)] = NAN;
  const Reference expected(c, x.values(), w.values(), bias.values(), dy.values());

  for (const int count : {1, static_cast<int>(random.between(2, 3))}) {
    set_threads(count);
    const Operand<T> y(c.y(), channels_last(c.y()));
    const Operand<T> dx(c.x(), channels_last(c.x()));
    const Operand<T> dw(c.w());
    conv_forward(geometry, x.array, w.array, &bias.array, y.array);
    conv_backward_data(geometry, dy.array, w.array, dx.array);
    conv_backward_filter(geometry, x.array, dy.array, dw.array);
    CHECK(y.holds(expected.y));
    CHECK(dx.holds(expected.dx));
    CHECK(dw.holds(expected.dw));
  }
}

Case random_case(Random& random) {
  const auto width = [&] { return random.one_in(30) ? 0 : random.pick({1, 1, 2, 3, 4, 8, 16, 19}); };
  Case c{{}, random.one_in(30) ? 0 : random.between(1, 3), width(), width()};
  if (random.one_in(4)) c.geometry.groups = random.between(2, 3);
  if (random.one_in(6)) c = {{{}, random.pick({2, 16, 21, 70})}, c.batch, 1, random.pick({1, 1, 2})};
  const Index rank = random.between(1, 3);
  const Index longest = std::array<Index, 3>{400, 24, 8}[rank - 1];
  const Index padding = random.pick({0, 1, 3});
  for (Index axis = 3 - rank; axis < 3; ++axis) {
    c.geometry.window[axis] =
        window_axis(random.between(0, longest), random.between(1, 4), random.pick({1, 1, 1, 2, 2, 3, 5}),
                    random.pick({1, 1, 2, 3}), random.between(0, padding), random.between(0, padding));
  }
  return c;
}

TEST_CASE_TEMPLATE("convolutions of random geometries and strides", T, float, double) {
  Random random(1);
  for (int round = 0; round < 250; ++round) check<T>(random_case(random), random);
}

TEST_CASE_TEMPLATE("convolutions of several blocks and panels", T, float, double) {
  Random random(2);
  const auto same = [](Index input, Index stride = 1) { return window_axis(input, 3, stride, 1, 1, 1); };
  for (const Case& c :
       {Case{{{same(8), same(8), same(8)}}, 2, 16, 32}, Case{{{same(9), same(16), same(16)}}, 2, 1, 16},
        Case{{{WindowAxis{}, same(14), same(14)}}, 3, 32, 16},
        Case{{{WindowAxis{}, same(5), same(6)}}, 1, 70, 83},
        Case{{{WindowAxis{}, same(20), same(20)}, 128}, 2, 1, 1},
        Case{{{same(3, 2), same(45, 2), same(50, 3)}}, 1, 3, 5},
        Case{{{WindowAxis{}, same(3, 2), same(2500, 2)}}, 1, 2, 3},
        Case{{{WindowAxis{}, WindowAxis{}, same(40000)}}, 1, 1, 1}}) {
    check<T>(c, random);
  }
}

TEST_CASE("a NaN reaches only the windows that hold it") {
  Random random(3);
  for (int round = 0; round < 60; ++round) check<float>(random_case(random), random, true);
}

TEST_CASE("a NaN in dy reaches only the inputs of its window") {
  Random random(4);
  for (int round = 0; round < 60; ++round) {
    const Case c = random_case(random);
    const Operand<float> dy(c.y(), random);
    const Operand<float> w(c.w(), random);
    const Operand<float> dx(c.x(), channels_last(c.x()));
    if (dy.array.size > 0) dy[random.between(0, dy.array.size - 1)] = NAN;
    conv_backward_data(c.geometry, dy.array, w.array, dx.array);
    const auto zeros = [](Index count) { return std::vector<double>(count); };
    CHECK(dx.holds(Reference(c, zeros(dx.array.size), w.values(), zeros(c.w()[0]), dy.values()).dx));
  }
}

TEST_CASE("padding too large to stage is an error") {
  constexpr Index far = Index{1} << 30;
  const WindowAxis axis = window_axis(1, 3, 1, far, far, far);
  const Case c{{{axis, axis, axis}}, 1, 1, 1};
  const Operand<float> x(c.x());
  const Operand<float> w(c.w());
  const Operand<float> y(c.y());
  CHECK_THROWS_AS(conv_forward(c.geometry, x.array, w.array, nullptr, y.array), Error);
}

TEST_CASE("a filter's gradient over many positions keeps its precision") {
  constexpr Index length = 1'000'000;
  float tenth = 0.1F;
  float one = 1;
  float sum = 0;
  const auto repeated = [](float& value) {
    return Array(&value, DType::f32, {1, 1, 1, 1, length}, {0, 0, 0, 0, 0});
  };
  conv_backward_filter({{WindowAxis{}, WindowAxis{}, window_axis(length, 1, 1, 1, 0, 0)}}, repeated(tenth),
                       repeated(one), Array(&sum, DType::f32, {1, 1, 1, 1, 1}));
  CHECK(sum == doctest::Approx(0.1 * length).epsilon(1e-5));
}

}  // namespace
}  // namespace xg::kernels::test
