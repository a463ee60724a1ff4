// Usage: resnet18-logits WEIGHTS IMAGES LOGITS, all safetensors files. See check.py.
#include <iostream>

#include "xgrad/checkpoints.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/pooling.hpp"
#include "xgrad/reductions.hpp"
#include "xgrad/training.hpp"

namespace {

namespace nn = xg::nn;
using xg::Index, xg::Tensor;

struct ConvNorm {
  ConvNorm(const nn::Scope& conv_scope, const nn::Scope& norm_scope, Index inputs, Index outputs,
           Index kernel, Index stride)
      : conv(conv_scope, inputs, outputs, kernel, {.stride = stride, .padding = kernel / 2}, {.bias = false}),
        norm(norm_scope, outputs) {}
  Tensor operator()(const Tensor& x) const { return norm(conv(x), nn::Mode::eval); }

  nn::Conv2d conv;
  nn::BatchNorm norm;
};

struct Block {
  Block(const nn::Scope& s, Index inputs, Index outputs)
      : first(s / "conv1", s / "bn1", inputs, outputs, 3, outputs / inputs),
        second(s / "conv2", s / "bn2", outputs, outputs, 3, 1) {
    if (inputs != outputs)
      downsample.emplace(s / "downsample" / 0, s / "downsample" / 1, inputs, outputs, 1, 2);
  }
  Tensor operator()(const Tensor& x) const {
    return relu(second(relu(first(x))) + (downsample ? (*downsample)(x) : x));
  }

  ConvNorm first, second;
  std::optional<ConvNorm> downsample;
};

struct ResNet18 {
  ResNet18() {
    for (Index stage = 1, inputs = 64, outputs = 64; stage <= 4; ++stage, outputs *= 2) {
      for (const Index i : {0, 1})
        blocks.emplace_back(s / ("layer" + std::to_string(stage)) / i, std::exchange(inputs, outputs),
                            outputs);
    }
  }
  Tensor operator()(const Tensor& images) const {
    Tensor x = max_pool2d(relu(stem(images)), 3, {.stride = 2, .padding = 1});
    for (const Block& block : blocks) x = block(x);
    return fc(mean(x, {2, 3}));
  }

  nn::Scope s;
  ConvNorm stem{s / "conv1", s / "bn1", 3, 64, 7, 2};
  std::vector<Block> blocks;
  nn::Linear fc{s / "fc", 512, 1000};
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) xg::fail("resnet18", "usage: resnet18-logits WEIGHTS IMAGES LOGITS");
  const ResNet18 net;
  load_checkpoint(argv[1], net.s.state());
  const Tensor images = xg::load_safetensors(argv[2])["images"];
  xg::save_safetensors(argv[3], {{"eager", net(images)}, {"compiled", xg::compile(std::cref(net))(images)}});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
