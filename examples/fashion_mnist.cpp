// A convolutional network learns Zalando's Fashion-MNIST. The training loop is in classifier.hpp.
#include "classifier.hpp"
#include "idx.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/pooling.hpp"
#include "xgrad/shaping.hpp"

namespace {

namespace nn = xg::nn;
using xg::Tensor;

struct Net {
  nn::Scope s{};
  nn::Conv2d c1{s / "c1", 1, 16, 3, {.padding = 1}};
  nn::Conv2d c2{s / "c2", 16, 32, 3, {.padding = 1}};
  nn::Linear out{s / "out", xg::Index{32} * 7 * 7, 10};

  Tensor operator()(const Tensor& bytes, nn::Mode mode) const {
    Tensor x = expand_dims(bytes, 1) / 255;
    x = max_pool2d(relu(c1(x)), 2);
    x = max_pool2d(relu(c2(x)), 2);
    return out(dropout(flatten(x, 1), 0.2, mode));
  }
};

Labelled read_part(const std::string& prefix) {
  const Tensor images = read_idx(prefix + "-images-idx3-ubyte", {28, 28});
  const Tensor labels = read_idx(prefix + "-labels-idx1-ubyte", {});
  if (labels.size() != images.size(0) || max(labels).item<int>() > 9) {
    xg::fail("fashion_mnist", prefix, "-labels-idx1-ubyte must have a class from 0 to 9 for each of ",
             images.size(0), " images");
  }
  return {images, labels};
}

void run(const Flags& flags) {
  const auto folder = flags["data"].as<std::string>();
  if (!std::filesystem::is_directory(folder)) {
    xg::fail("fashion_mnist", "there is no folder ", folder,
             "; install Debian's dataset-fashion-mnist, or name a folder of the four IDX files with --data");
  }
  train_and_test(Net{}, {.train = read_part(folder + "/train"), .test = read_part(folder + "/t10k")}, flags);
}

}  // namespace

int main(int argc, char** argv) {
  const Example example{
      "fashion_mnist",
      "Trains on 60,000 pictures of clothes, and tests on 10,000 more.",
      {flag<std::string>("data", "A folder of IDX files, zipped or not", "/usr/share/datasets/fashion-mnist"),
       flag<int>("epochs", "Passes over the data", "5"), flag<int>("batch", "Images per step", "64"),
       flag<double>("rate", "The first learning rate", "0.005")},
      run};
  return example.main(argc, argv);
}
