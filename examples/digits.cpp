// A small convolutional network learns the UCI 8x8 digits. The training loop is in classifier.hpp.
#include <algorithm>
#include <fstream>

#include "classifier.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/pooling.hpp"
#include "xgrad/shaping.hpp"

namespace {

namespace nn = xg::nn;
using xg::Tensor;

struct Net {
  nn::Scope s{};
  nn::Conv2d c1{s / "c1", 1, 32, 3, {.padding = 1}};
  nn::Conv2d c2{s / "c2", 32, 64, 3, {.padding = 1}};
  nn::Linear out{s / "out", xg::Index{64} * 4 * 4, 10};

  Tensor operator()(const Tensor& images, nn::Mode mode) const {
    const Tensor features = max_pool2d(relu(c2(relu(c1(images)))), 2);
    return out(dropout(flatten(features, 1), 0.3, mode));
  }
};

/// Each line has 64 pixels from 0 to 16, and then the digit.
Labelled read_digits(const std::string& path) {
  std::ifstream file(path);
  std::vector<float> pixels;
  std::vector<int> digits;
  for (std::string line; std::getline(file >> std::ws, line);) {
    std::ranges::replace(line, ',', ' ');
    std::istringstream cells(line);
    for (int i = 0; i < 64; ++i) cells >> pixels.emplace_back();
    if (!(cells >> digits.emplace_back()) || !(cells >> std::ws).eof() || digits.back() < 0 ||
        digits.back() > 9) {
      xg::fail("digits", "row ", digits.size(), " of ", path, " is not 64 pixels and a digit");
    }
  }
  const xg::Index count = std::ssize(digits);
  if (count == 0) xg::fail("digits", "cannot read any digits from ", path);
  return {xg::adopt(std::move(pixels), {count, 1, 8, 8}) / 16, xg::adopt(std::move(digits), {count})};
}

void run(const Flags& flags) {
  const Labelled digits = read_digits(flags["data"].as<std::string>());
  train_and_test(Net{}, xg::train_test_split(digits, {.seed = flags["seed"].as<std::uint64_t>()}), flags);
}

}  // namespace

int main(int argc, char** argv) {
  const Example example{
      "digits",
      "Trains on four fifths of the UCI 8x8 digits, and tests on the rest.",
      {flag<std::string>("data", "A CSV file of digits", DIGITS_CSV),
       flag<int>("epochs", "Passes over the data", "15"), flag<int>("batch", "Images per step", "32"),
       flag<double>("rate", "The first learning rate", "0.01")},
      run};
  return example.main(argc, argv);
}
