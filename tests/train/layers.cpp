#include "xgrad/layers.hpp"

#include <cmath>

#include "support.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/optimizers.hpp"

namespace xg {
namespace {

struct Block {
  nn::Scope s;
  int d;
  nn::Linear fc{s / "fc", d, 4 * d}, out{s / "out", 4 * d, d};

  Tensor operator()(const Tensor& x, nn::Mode mode) const { return x + dropout(out(gelu(fc(x))), 0.1, mode); }
};
static_assert(std::is_move_constructible_v<Block> && !std::is_copy_constructible_v<Block>);

std::vector<std::string> names(const nn::Scope& scope) {
  std::vector<std::string> all;
  for (const nn::Scope::Entry& entry : scope.entries()) all.push_back(entry.name);
  return all;
}

Tensor all_ones(const Shape& shape, DType dtype) { return ones(shape, dtype); }

TEST_CASE("layers: a scope gives names and the dtype") {
  const nn::Scope root(DType::f64);
  std::vector<Block> blocks;
  for (int i = 0; i < 11; ++i) blocks.push_back({root / "h" / i, 2});
  CHECK(names(root / "h" / 1) ==
        std::vector<std::string>{"h.1.fc.weight", "h.1.fc.bias", "h.1.out.weight", "h.1.out.bias"});
  CHECK(root.parameters().size() == 44);
  CHECK(blocks[0].fc.weight.shape() == Shape{8, 2});
  CHECK(blocks[0](ones({3, 2}), nn::Mode::train).dtype() == DType::f64);
}

TEST_CASE("layers: buffers, frozen and tied weights") {
  const nn::Scope s;
  const nn::Linear first(s / "first", 3, 2, {.bias = false});
  const nn::Linear second(s / "second", 3, 2, {.tied_weight = first.weight});
  const Variable count = s.buffer("count", scalar(0));
  CHECK(s.buffer("mean", zeros({2}, DType::f64)).dtype() == DType::f32);
  CHECK(second.weight.id() == first.weight.id());
  CHECK(s.parameters().size() == 2);
  CHECK(s.buffers().front().id() == count.id());

  const Sgd sgd(s.parameters(), {.learning_rate = 1});
  const auto moves_weight = [&] {
    const Tensor before = first.weight;
    const Graph g;
    sgd.step(g.grad(sum(second(ones({1, 3}))), s.parameters()));
    return numbers(before) != numbers(first.weight);
  };
  (s / "first").freeze();
  CHECK(!moves_weight());
  CHECK(printed(s) ==
        "first.weight   float32 (2, 3), frozen\n"
        "second.weight  float32 (2, 3), tied to first.weight\n"
        "second.bias    float32 " +
            printed(Shape{2}) +
            "\n"
            "count          int32 (), buffer\n"
            "mean           float32 " +
            printed(Shape{2}) +
            ", buffer\n"
            "2 values to train, and 9 more");
  s.freeze(false);
  CHECK(moves_weight());
  CHECK(s.buffers().size() == 2);
}

TEST_CASE("layers: initial weights have the stated spread") {
  seed(1);
  const Shape shape{200, 50, 2, 3};  // The fan-in is 300 and the fan-out 1200.
  const auto check_spread = [](const Tensor& drawn, double variance, bool uniform) {
    CHECK(std::abs(number(mean(drawn))) < 0.03 * std::sqrt(variance));
    CHECK(number(mean(square(drawn))) / variance == doctest::Approx(1).epsilon(0.02));
    CHECK((number(max(square(drawn))) < 3.001 * variance) == uniform);
  };
  check_spread(nn::glorot_uniform(shape), 2.0 / 1500, true);
  check_spread(nn::glorot_normal(shape), 2.0 / 1500, false);
  check_spread(nn::he_uniform(shape), 2.0 / 300, true);
  check_spread(nn::he_normal(shape), 2.0 / 300, false);
  check_spread(nn::Conv2d({}, 50, 200, {2, 3}).weight, 1.0 / 900, true);
  check_spread(nn::ConvTranspose2d({}, 200, 50, {2, 3}).weight, 1.0 / 900, true);
  check_spread(nn::Linear({}, 4, 60'000).bias.value(), 1.0 / 12, true);
}

TEST_CASE("layers: each applies its weight, its bias and its settings") {
  const nn::Linear linear({}, 2, 1, {.init = all_ones});
  linear.bias.value().assign(full({1}, 10));
  CHECK(numbers(linear(tensor({1.0F, 2.0F}))) == Numbers{13});

  const Tensor x = reshape(tensor({1.0F, 2.0F, 3.0F}), {1, 1, 3});
  const nn::LayerOptions plain{.bias = false, .init = all_ones};
  CHECK(numbers(nn::Conv1d({}, 1, 1, 2, {.padding = 1}, plain)(x)) == Numbers{1, 3, 5, 3});
  CHECK(numbers(nn::ConvTranspose1d({}, 1, 1, 2, {.stride = 2}, plain)(x)) == Numbers{1, 1, 2, 2, 3, 3});

  const nn::Conv3d conv({}, 4, 6, {1, 2, 3}, {.groups = 2});
  CHECK(conv.weight.shape() == Shape{6, 2, 1, 2, 3});
  CHECK(numbers(conv(zeros({1, 4, 1, 2, 3}))) == numbers(conv.bias.value()));
  const nn::ConvTranspose3d up({}, 4, 6, 2, {.stride = 2, .groups = 2});
  CHECK(up.weight.shape() == Shape{4, 3, 2, 2, 2});
  CHECK(up(ones({1, 4, 1, 2, 3})).shape() == Shape{1, 6, 2, 4, 6});
}

TEST_CASE_TEMPLATE("layers: the weights' layout changes nothing else", Layer, nn::Conv2d,
                   nn::ConvTranspose2d) {
  const Tensor x = randn({2, 4, 5, 5}, DType::f64);
  const auto output_with = [&](WeightsLayout layout) {
    seed(3);
    return Layer(nn::Scope(DType::f64), 4, 6, {2, 3}, {.groups = 2, .weights_layout = layout})(x);
  };
  CHECK(number(max(square(output_with(WeightsLayout::oihw) - output_with(WeightsLayout::hwio)))) < 1e-24);
}

TEST_CASE("layers: mistakes are errors that name the layer") {
  const nn::Scope s;
  const nn::Linear fc(s / "fc", 3, 2);
  CHECK_FAILS("\"fc.weight\" is taken", nn::Linear(s / "fc", 3, 2));
  CHECK_FAILS("\"a\" would have shape (2, -3)", nn::Linear(s / "a", -3, 2));
  CHECK_FAILS("tied_weight gives (2, 3)", nn::Linear(s / "a", 2, 3, {.tied_weight = fc.weight}));
  CHECK_FAILS("initializer gives (1, 1)",
              nn::Linear(s / "a", 2, 3, {.init = [](auto&&...) { return ones({1, 1}); }}));
  CHECK_FAILS("cannot be tied to float32",
              nn::Linear(nn::Scope(DType::f64), 3, 2, {.tied_weight = fc.weight}));
  CHECK_FAILS("\"a\" has 2 groups", nn::Conv2d(s / "a", 3, 4, 1, {.groups = 2}));
  CHECK_FAILS("0 groups", nn::Conv2d(s / "a", 3, 4, 1, {.groups = 0}));
  CHECK_FAILS("3 kernel sizes", nn::Conv2d(s / "a", 3, 4, {1, 2, 3}));
  CHECK_FAILS("nothing is named \"f\"", (s / "f").freeze());
  CHECK_FAILS("int32", nn::Scope(DType::i32));
  CHECK_FAILS("two axes", nn::he_normal({3}));
  CHECK(names(s).size() == 2);
}

}  // namespace
}  // namespace xg
