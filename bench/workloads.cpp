#include "workloads.hpp"

#include <cmath>

#include <numbers>

#include "xgrad/xgrad.hpp"

namespace bench {

using xg::Index;
using xg::Shape;
using xg::Tensor;

Index Setup::size(const std::string& name, Index usual) {
  const auto given = sizes_.extract(name);
  return given ? given.mapped() : usual;
}

Tensor Setup::data(const std::string& name, const Tensor& drawn) const {
  if (folder_.empty()) return drawn;
  Tensor loaded = xg::load_npy(folder_ / (name + ".npy"));
  if (loaded.shape() != drawn.shape())
    xg::fail("load", name, " has shape ", loaded.shape(), ", not ", drawn.shape());
  return loaded;
}

xg::Variable Setup::parameter(const std::string& name, const Tensor& drawn) {
  return parameters_.emplace_back(data(name, drawn));
}

namespace {

/// A weight of `shape` and its bias, drawn as PyTorch draws them.
struct Layer {
  Layer(Setup& setup, const std::string& name, const Shape& shape)
      : weight(setup.parameter(name + ".weight", draw(shape, shape))),
        bias(setup.parameter(name + ".bias", draw({shape[0]}, shape))) {}

  static Tensor draw(const Shape& shape, const Shape& weight_shape) {
    return (2 * xg::rand(shape) - 1) / std::sqrt(weight_shape.product() / weight_shape[0]);
  }
  Tensor operator()(const Tensor& x) const { return xg::linear(x, weight, bias); }

  xg::Variable weight, bias;
};

Tensor labels(const Shape& shape, Index classes) {
  return xg::cast(xg::rand(shape) * classes, xg::DType::i64);
}

Model tiny_mlp(Setup& setup) {
  const Index batch = setup.size("batch", 32);
  const Index width = setup.size("width", 32);
  const Layer l1(setup, "l1", {width, 8});
  std::vector<Layer> inner;
  for (Index i = 0, depth = setup.size("depth", 1); i < depth; ++i)
    inner.emplace_back(setup, i == 0 ? "l2" : "l2." + std::to_string(i), Shape{width, width});
  const Layer l3(setup, "l3", {1, width});
  return {xg::randn({batch, 8}), xg::randn({batch, 1}), [=](const Tensor& x, const Tensor& y) {
            Tensor h = xg::tanh(l1(x));
            for (const Layer& layer : inner) h = xg::tanh(layer(h));
            return xg::mse_loss(l3(h), y);
          }};
}

Model mlp(Setup& setup) {
  const Index batch = setup.size("batch", 64);
  const Index width = setup.size("width", 128);
  const Layer l1(setup, "l1", {width, 784});
  const Layer l2(setup, "l2", {10, width});
  return {xg::rand({batch, 784}), labels({batch}, 10),
          [=, mode = setup.mode()](const Tensor& x, const Tensor& y) {
            return xg::cross_entropy(l2(xg::dropout(xg::relu(l1(x)), 0.2, mode)), y);
          }};
}

template <Index rank>
Model cnn(Setup& setup) {
  const Index batch = setup.size("batch", rank == 2 ? 32 : 8);
  const Index side = setup.size("side", rank == 2 ? 28 : 16);
  const Index channels = setup.size("channels", 16);
  const Layer c1(setup, "c1", Shape{channels, 1}.joined(Shape::filled(rank, 3)));
  const Layer c2(setup, "c2", Shape{2 * channels, channels}.joined(Shape::filled(rank, 3)));
  const Layer out(setup, "out", {10, 2 * channels * Shape::filled(rank, side / 4).product()});
  const auto block = [](const Layer& conv, const Tensor& x) {
    if constexpr (rank == 2) {
      return xg::max_pool2d(xg::relu(xg::conv2d(x, conv.weight, conv.bias, {.padding = 1})), 2);
    } else {
      return xg::max_pool3d(xg::relu(xg::conv3d(x, conv.weight, conv.bias, {.padding = 1})), 2);
    }
  };
  return {xg::rand(Shape{batch, 1}.joined(Shape::filled(rank, side))), labels({batch}, 10),
          [=, mode = setup.mode()](const Tensor& x, const Tensor& y) {
            return xg::cross_entropy(out(xg::dropout(xg::flatten(block(c2, block(c1, x)), 1), 0.2, mode)), y);
          }};
}

Model lstm(Setup& setup) {
  const Index batch = setup.size("batch", 16);
  const Index steps = setup.size("steps", 32);
  const Index width = setup.size("width", 64);
  const Layer ih(setup, "ih", {4 * width, 16});
  const Layer hh(setup, "hh", {4 * width, width});
  const Layer out(setup, "out", {10, width});
  return {xg::randn({steps, batch, 16}), labels({batch}, 10), [=](const Tensor& x, const Tensor& y) {
            return xg::cross_entropy(out(xg::lstm(x, {}, {ih.weight, hh.weight, ih.bias, hh.bias}).state.h),
                                     y);
          }};
}

struct LayerNorm {
  LayerNorm(Setup& setup, const std::string& name, Index width)
      : weight(setup.parameter(name + ".weight", xg::ones({width}))),
        bias(setup.parameter(name + ".bias", xg::zeros({width}))) {}
  Tensor operator()(const Tensor& x) const { return xg::layer_norm(x, weight.shape(), weight, bias); }

  xg::Variable weight, bias;
};

struct TransformerBlock {
  TransformerBlock(Setup& setup, const std::string& name, Index width, Index head_count)
      : heads(head_count),
        qkv(setup, name + ".qkv", {3 * width, width}),
        proj(setup, name + ".proj", {width, width}),
        up(setup, name + ".up", {4 * width, width}),
        down(setup, name + ".down", {width, 4 * width}),
        n1(setup, name + ".n1", width),
        n2(setup, name + ".n2", width) {}

  Tensor attend(const Tensor& x) const {
    const Tensor split = xg::reshape(qkv(x), {x.size(0), x.size(1), 3, heads, -1});
    const auto part = [&](int i) { return xg::swapaxes(split(xg::all, xg::all, i), 1, 2); };
    const Tensor mixed = xg::scaled_dot_product_attention(part(0), part(1), part(2), {.causal = true});
    return proj(xg::reshape(xg::swapaxes(mixed, 1, 2), x.shape()));
  }
  Tensor operator()(const Tensor& x) const {
    const Tensor h = x + attend(n1(x));
    return h + down(xg::gelu(up(n2(h))));
  }

  Index heads;
  Layer qkv, proj, up, down;
  LayerNorm n1, n2;
};

Model gpt(Setup& setup) {
  constexpr Index symbols = 65;
  const Index batch = setup.size("batch", 8);
  const Index steps = setup.size("steps", 32);
  const Index width = setup.size("width", 64);
  const Index heads = setup.size("heads", 4);
  const xg::Variable tok = setup.parameter("tok", 0.02 * xg::randn({symbols, width}));
  const xg::Variable pos = setup.parameter("pos", 0.02 * xg::randn({steps, width}));
  std::vector<TransformerBlock> blocks;
  for (Index i = 0, depth = setup.size("depth", 2); i < depth; ++i)
    blocks.emplace_back(setup, 'b' + std::to_string(i), width, heads);
  const LayerNorm norm(setup, "norm", width);
  const Layer out(setup, "out", {symbols, width});
  return {labels({batch, steps}, symbols), labels({batch, steps}, symbols),
          [=](const Tensor& x, const Tensor& y) {
            Tensor h = xg::embedding(x, tok) + pos;
            for (const TransformerBlock& block : blocks) h = block(h);
            const Tensor logits = out(norm(h));
            return xg::cross_entropy(xg::reshape(logits, {-1, symbols}), xg::flatten(y));
          }};
}

Model pinn(Setup& setup) {
  const Index batch = setup.size("batch", 256);
  const Index width = setup.size("width", 32);
  const Layer l1(setup, "l1", {width, 1});
  const Layer l2(setup, "l2", {width, width});
  const Layer l3(setup, "l3", {width, width});
  const Layer out(setup, "out", {1, width});
  const Tensor points = 2 * xg::rand({batch, 1}) - 1;
  return {points, xg::sin(std::numbers::pi * points), [=](const Tensor& x, const Tensor& f) {
            const xg::Graph graph;
            const Tensor u = out(xg::tanh(l3(xg::tanh(l2(xg::tanh(l1(x)))))));
            return xg::mse_loss(graph.grad(xg::sum(graph.grad(xg::sum(u), x)), x), f);
          }};
}

Model gru(Setup& setup) {
  const Index batch = setup.size("batch", 24);
  const Index steps = setup.size("steps", 40);
  const Index width = setup.size("width", 96);
  const Layer ih(setup, "ih", {3 * width, 20});
  const Layer hh(setup, "hh", {3 * width, width});
  const Layer out(setup, "out", {10, width});
  return {xg::randn({steps, batch, 20}), labels({batch}, 10), [=](const Tensor& x, const Tensor& y) {
            return xg::cross_entropy(out(xg::gru(x, {}, {ih.weight, hh.weight, ih.bias, hh.bias}).state), y);
          }};
}

/// Halves the picture with a strided convolution, and adds a depthwise and a pointwise one to that.
struct ResidualStage {
  ResidualStage(Setup& setup, const std::string& name, Index in, Index out)
      : down(setup, name + ".down", {out, in, 3, 3}),
        depthwise(setup, name + ".depthwise", {out, 1, 3, 3}),
        mix(setup, name + ".mix", {out, out, 1, 1}) {}

  Tensor operator()(const Tensor& x) const {
    const Tensor h = xg::relu(xg::conv2d(x, down.weight, down.bias, {.stride = 2, .padding = 1}));
    const Tensor spread =
        xg::relu(xg::conv2d(h, depthwise.weight, depthwise.bias, {.groups = h.size(1), .padding = 1}));
    return h + xg::conv2d(spread, mix.weight, mix.bias);
  }

  Layer down, depthwise, mix;
};

Model cnn_residual(Setup& setup) {
  const Index batch = setup.size("batch", 16);
  const Index side = setup.size("side", 32);
  const Index channels = setup.size("channels", 24);
  const ResidualStage s0(setup, "s0", 3, channels);
  const ResidualStage s1(setup, "s1", channels, 2 * channels);
  const ResidualStage s2(setup, "s2", 2 * channels, 4 * channels);
  const Layer out(setup, "out", {10, 4 * channels});
  return {xg::rand({batch, 3, side, side}), labels({batch}, 10), [=](const Tensor& x, const Tensor& y) {
            return xg::cross_entropy(out(xg::mean(s2(s1(s0(x))), {2, 3})), y);
          }};
}

}  // namespace

const std::map<std::string, Model (*)(Setup&)>& models() {
  static const std::map<std::string, Model (*)(Setup&)> all{
      {"tiny_mlp", tiny_mlp}, {"mlp", mlp},   {"cnn2d", cnn<2>},
      {"cnn3d", cnn<3>},      {"lstm", lstm}, {"gpt", gpt},
      {"pinn", pinn},         {"gru", gru},   {"cnn_residual", cnn_residual},
  };
  return all;
}

Tensor pendulum(const Tensor& pull, const Tensor& drag) {
  Tensor angle = xg::scalar(1.0);
  Tensor speed = xg::scalar(0.0);
  for (int i = 0; i < 1000; ++i) {
    speed = speed - 0.01 * (pull * xg::sin(angle) + drag * speed);
    angle = angle + 0.01 * speed;
  }
  return angle;
}

}  // namespace bench
