// What layers cost: xgrad-bench's models, which call ops directly, beside the same ones written with layers.
#include <iomanip>
#include <iostream>

#include "timing.hpp"
#include "workloads.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/training.hpp"

namespace {

namespace nn = xg::nn;
using xg::Index, xg::Tensor;
using Loss = std::function<Tensor(const Tensor& x, const Tensor& y)>;
constexpr xg::Mode train = xg::Mode::train;

struct TinyMlp {
  nn::Scope s;
  nn::Linear l1{s / "l1", 8, 32}, l2{s / "l2", 32, 32}, l3{s / "l3", 32, 1};
  Tensor loss(const Tensor& x, const Tensor& y) const { return mse_loss(l3(tanh(l2(tanh(l1(x))))), y); }
};

struct Mlp {
  nn::Scope s;
  nn::Linear l1{s / "l1", 784, 128}, l2{s / "l2", 128, 10};
  Tensor loss(const Tensor& x, const Tensor& y) const {
    return cross_entropy(l2(dropout(relu(l1(x)), 0.2)), y);
  }
};

template <class Conv, auto pool, Index cells>
struct Cnn {
  nn::Scope s;
  Conv c1{s / "c1", 1, 16, 3, {.padding = 1}}, c2{s / "c2", 16, 32, 3, {.padding = 1}};
  nn::Linear out{s / "out", 32 * cells, 10};
  Tensor loss(const Tensor& x, const Tensor& y) const {
    return cross_entropy(out(dropout(flatten(pool(relu(c2(pool(relu(c1(x)), 2, {}))), 2, {}), 1), 0.2)), y);
  }
};

struct Lstm {
  nn::Scope s;
  nn::Lstm lstm{s / "lstm", 16, 64};
  nn::Linear out{s / "out", 64, 10};
  Tensor loss(const Tensor& x, const Tensor& y) const {
    return cross_entropy(out(lstm(x, train).state.h(0)), y);
  }
};

struct Gpt {
  nn::Scope s;
  nn::TransformerBlockOptions options{.feedforward = 256,
                                      .dropout = 0,
                                      .activation = [](const Tensor& x) { return gelu(x); },
                                      .batch_first = true,
                                      .norm_first = true};
  nn::Embedding tok{s / "tok", 65, 64}, pos{s / "pos", 32, 64};
  nn::TransformerBlock b0{s / "b0", 64, 4, options}, b1{s / "b1", 64, 4, options};
  nn::LayerNorm norm{s / "norm", 64};
  nn::Linear out{s / "out", 64, 65};
  Tensor loss(const Tensor& x, const Tensor& y) const {
    const Tensor h = b1(b0(tok(x) + pos.weight, train, {.causal = true}), train, {.causal = true});
    return cross_entropy(flatten(out(norm(h)), 0, 1), flatten(y));
  }
};

template <class Net>
void compare(const std::string& name) {
  bench::Setup setup({}, {}, train);
  const bench::Model plain = bench::models().at(name)(setup);
  const Net net;
  const auto step_of = [&](const Loss& loss, const std::vector<xg::Variable>& parameters) {
    return xg::compile([&, loss, adam = xg::Adam(parameters)] {
      const xg::Graph graph;
      Tensor value = loss(plain.x, plain.y);
      adam.step(graph.grad(value, adam.parameters()));
      return value;
    });
  };
  const auto with_ops = step_of(plain.loss, setup.parameters());
  const auto with_layers =
      step_of([&](const Tensor& x, const Tensor& y) { return net.loss(x, y); }, net.s.parameters());

  // They take turns, so that a busy moment cannot favour one.
  std::vector<std::pair<double, double>> rounds(15);
  for (auto& round : rounds)
    round = {bench::median_seconds(with_ops, 1), bench::median_seconds(with_layers, 1)};
  std::ranges::sort(rounds, {}, [](const auto& round) { return round.second / round.first; });
  const auto [ops, layers] = rounds[rounds.size() / 2];
  std::cout << std::left << std::setw(10) << name << std::fixed << std::setprecision(1) << "ops " << ops * 1e6
            << " us, layers " << layers * 1e6 << " us, ratio " << std::setprecision(3) << layers / ops
            << '\n';
}

}  // namespace

int main() {
  compare<TinyMlp>("tiny_mlp");
  compare<Mlp>("mlp");
  compare<Cnn<nn::Conv2d, xg::max_pool2d, 49>>("cnn2d");
  compare<Cnn<nn::Conv3d, xg::max_pool3d, 64>>("cnn3d");
  compare<Lstm>("lstm");
  compare<Gpt>("gpt");
}
