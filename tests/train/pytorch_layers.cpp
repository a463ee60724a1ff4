#include "answers.hpp"
#include "xgrad/index.hpp"
#include "xgrad/sequence_layers.hpp"

namespace xg {
namespace {

using Outputs = std::vector<Tensor>;
constexpr Mode train = Mode::train;

Tensor wave(const Shape& shape) {
  return reshape(sin(cast(arange(shape.product()), DType::f64) * 1.7), shape);
}

Tensor flat(Outputs parts) {
  for (Tensor& part : parts) part = reshape(part, {-1});
  return concatenate(parts);
}

/// Loads PyTorch's Variables strictly by name, and compares outputs, gradients and buffers.
void check(const std::string& name, const nn::Scope& scope, const std::function<Outputs()>& call) {
  for (const Way way : ways) {
    INFO(name, ' ', way);
    if (scope.state().size() > 0) load_checkpoint(PYTORCH_ANSWERS, scope.state(), {.prefix = name});
    const Tensor results = run_as(way, [&] {
      const Graph g;
      Outputs all{flat(call())};
      if (!scope.parameters().empty()) {
        for (const auto& entry : g.grad(sum(sin(all[0])), scope.parameters())) all.push_back(entry.gradient);
      }
      for (const Variable& buffer : scope.buffers()) all.push_back(buffer);
      return flat(all);
    })();
    CHECK(distance(results, answer(name + "/results")) < 1e-12);
  }
}

/// Checks a layer of `arguments` on the outputs of an expression in `layer`.
#define CHECK_LAYER(name, Type, arguments, ...)           \
  [&] {                                                   \
    const nn::Scope s(DType::f64);                        \
    const nn::Type layer arguments;                       \
    check(name, s, [&] { return Outputs{__VA_ARGS__}; }); \
  }()

Tensor flat(const LstmResult& r) { return flat(Outputs{r.output, r.state.h, r.state.c}); }
Tensor flat(const GruResult& r) { return flat(Outputs{r.output, r.state}); }

TEST_CASE("layers: each equals PyTorch's") {
  const Tensor x = wave({3, 2, 4});
  const Tensor image = wave({2, 4, 2, 2});
  CHECK_LAYER("embedding", Embedding, (s, 4, 2, {.padding_idx = 1}), layer(tensor({3, 1, 3, 0})));
  CHECK_LAYER("conv", Conv2d, (s, 4, 2, {1, 2}, {.groups = 2}), layer(image));
  CHECK_LAYER("conv_transpose", ConvTranspose1d, (s, 2, 4, 2, {.stride = 2, .groups = 2}), layer(x));
  CHECK_LAYER("layer_norm", LayerNorm, (s, {2, 4}, {.eps = 0.1}), layer(x));
  CHECK_LAYER("rms_norm", RmsNorm, (s, 4), layer(x));
  CHECK_LAYER("group_norm", GroupNorm, (s, 2, 4), layer(image));
  CHECK_LAYER("instance_norm", InstanceNorm, (s, 4), layer(image));
  CHECK_LAYER("instance_norm/affine", InstanceNorm, (s, 4, {}, {.affine = true}), layer(image));
  CHECK_LAYER("batch_norm", BatchNorm, (s, 4), layer(image, train), layer(image, Mode::eval));
  CHECK_LAYER("lstm", Lstm, (s, 4, 2, {.batch_first = true}), flat(layer(x, train)));
  CHECK_LAYER("lstm/deep", Lstm, (s, 4, 1, {.layers = 2, .bidirectional = true}),
              flat(layer(x, train, {wave({4, 2, 1}), -wave({4, 2, 1})})));
  CHECK_LAYER("gru", Gru, (s, 4, 2, {.layers = 2, .bias = false, .bidirectional = true}),
              flat(layer(x, train, wave({4, 2, 2}))));

  const Tensor padding = reshape(tensor({false, false, true, false, true, false}), {2, 3});
  CHECK_LAYER("attention", MultiheadAttention, (s, 4, 2),
              layer(wave({1, 2, 4}), x, x * x, train, {.key_padding_mask = padding}));
  CHECK_LAYER("attention/widths", MultiheadAttention,
              (s, 4, 2, {.bias = false, .key_width = 2, .value_width = 1}),
              layer(x, wave({3, 2, 2}), wave({3, 2, 1}), train, {wave({3, 3}), padding}));
  CHECK_LAYER("block", TransformerBlock, (s, 4, 2, {.feedforward = 3}),
              layer(x, Mode::eval, {tril(ones({3, 3})) > 0, padding}));
  const nn::TransformerBlockOptions gpt{3,    0,    [](const Tensor& h) { return gelu(h); }, 0.1, true,
                                        true, false};
  CHECK_LAYER("block/gpt", TransformerBlock, (s, 4, 2, gpt), layer(wave({2, 3, 4}), train, {.causal = true}));
}

TEST_CASE("layers: each Variable starts with PyTorch's spread") {
  seed(1);
  const nn::Scope s;
  const nn::Embedding embedding(s / "embedding", 256, 256);
  const nn::Lstm lstm(s / "lstm", 20, 256);
  const nn::TransformerBlock block(s / "block", 256, 2, {.feedforward = 1024});
  const nn::BatchNorm batch_norm(s / "batch_norm", 2);
  for (const std::string name : {"embedding", "lstm", "block", "batch_norm"}) {
    Outputs spreads;
    for (const Named& entry : (s / name).state()) {
      const Tensor x = cast(entry.variable, DType::f64);
      spreads.push_back(stack({sqrt(mean(x * x)), max(abs(x))}));
    }
    const Tensor expected = answer(name + "/initial");
    CHECK_MESSAGE(all(abs(stack(spreads) - expected) <= tensor({0.1, 0.25}) * expected).item<bool>(), name);
  }
  CHECK(numbers(nn::Embedding({}, 3, 2, {.padding_idx = -1}).weight(2)) == Numbers{0, 0});
}

TEST_CASE("layers: dropout inside them acts only in training") {
  const Tensor x = randn({5, 3, 4});
  const auto check_modes = [](const auto& call) {
    CHECK(distance(call(Mode::eval), call(Mode::eval)) == 0);
    CHECK(distance(call(train), call(Mode::eval)) > 0);
  };
  const nn::Gru gru({}, 4, 4, {.layers = 2, .dropout = 0.5});
  const nn::MultiheadAttention attention({}, 4, 2, {.dropout = 0.5});
  const nn::TransformerBlock block({}, 4, 2, {.feedforward = 8});
  check_modes([&](Mode mode) { return gru(x, mode).output; });
  check_modes([&](Mode mode) { return attention(x, mode); });
  check_modes([&](Mode mode) { return block(x, mode); });
}

TEST_CASE("layers: bad sizes, states and masks are errors") {
  const Tensor x = ones({5, 3, 4});
  CHECK_FAILS("padding_idx cannot be 3", nn::Embedding({}, 3, 2, {.padding_idx = 3}));
  CHECK_FAILS("sizes must be positive", nn::LayerNorm({}, 0));
  CHECK_FAILS("3 groups", nn::GroupNorm({}, 3, 4));
  CHECK_FAILS("0 layers", nn::Lstm({}, 4, 2, {.layers = 0}));
  CHECK_FAILS("dropout of 2", nn::Gru({}, 4, 2, {.dropout = 2}));
  CHECK_FAILS("must be (1, batch, hidden)", nn::Gru({}, 4, 2)(x, train, zeros({3, 2})));
  CHECK_FAILS("3 heads", nn::TransformerBlock({}, 4, 3));
  CHECK_FAILS("steps, batch and features", nn::MultiheadAttention({}, 4, 2)(x(0), train));
  CHECK_FAILS("must be bool (3, 5)",
              nn::MultiheadAttention({}, 4, 2)(x, train, {.key_padding_mask = ones({3, 5})}));
}

}  // namespace
}  // namespace xg
