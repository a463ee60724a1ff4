// The twin of train_xgrad.cpp.
#include <torch/torch.h>

#include <iostream>

struct Net : torch::nn::Module {
  torch::nn::Conv2d conv = register_module("conv", torch::nn::Conv2d(1, 8, 3));
  torch::nn::Linear out = register_module("out", torch::nn::Linear(72, 10));

  torch::Tensor operator()(const torch::Tensor& x) {
    return out(torch::dropout(torch::max_pool2d(conv(x).relu(), 2).flatten(1), 0.1, true));
  }
};

int main() {
  Net net;
  torch::optim::Adam adam(net.parameters(), 0.01);
  const torch::Tensor x = torch::randn({32, 1, 8, 8});
  const torch::Tensor labels = torch::randint(0, 10, {32});
  for (int step = 0; step < 50; ++step) {
    adam.zero_grad();
    const torch::Tensor loss = torch::cross_entropy_loss(net(x), labels);
    loss.backward();
    adam.step();
    std::cout << loss.item<float>() << '\n';
  }
}
