// One training program, to time the compiler on. train_libtorch.cpp is its twin.
#include <iostream>
#include <xgrad/xgrad.hpp>

struct Net {
  xg::nn::Scope s;
  xg::nn::Conv2d conv{s / "conv", 1, 8, 3};
  xg::nn::Linear out{s / "out", 72, 10};

  xg::Tensor operator()(const xg::Tensor& x) const {
    return out(xg::dropout(xg::flatten(xg::max_pool2d(xg::relu(conv(x)), 2), 1), 0.1));
  }
};

int main() {
  const Net net;
  const xg::Adam adam(net.s.parameters(), {.learning_rate = 0.01});
  const xg::Tensor x = xg::randn({32, 1, 8, 8});
  const xg::Tensor labels = xg::randint(0, 10, {32});
  for (int step = 0; step < 50; ++step) {
    const xg::Graph graph;
    const xg::Tensor loss = xg::cross_entropy(net(x), labels);
    adam.step(graph.grad(loss, adam.parameters()));
    std::cout << loss.item<float>() << '\n';
  }
}
