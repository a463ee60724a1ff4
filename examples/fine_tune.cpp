// Loads a classifier that was trained in PyTorch, trains it further, and writes it back for any ONNX runtime.
// The training loop is in classifier.hpp.
#include "classifier.hpp"
#include "xgrad/csv.hpp"
#include "xgrad/index.hpp"
#include "xgrad/onnx.hpp"
#include "xgrad/shaping.hpp"

namespace {

using xg::Tensor;

struct Imported {
  xg::OnnxModel model;
  xg::nn::Scope s = model.scope();

  /// The exporter has already chosen the mode.
  Tensor operator()(const Tensor& samples, xg::Mode /*mode*/) const { return model(samples); }
};

/// Each row has the numbers of one sample, and then its class.
Labelled read_samples(const std::string& path, const xg::OnnxPort& input) {
  const Tensor table = xg::load_csv(path).values;
  xg::Shape shape{table.size(0)};
  for (std::size_t axis = 1; axis < input.shape->size(); ++axis)
    shape.push_back((*input.shape)[axis].size.value_or(-1));
  return {cast(reshape(table(xg::all, xg::range(0, -1)), shape), input.dtype),
          cast(table(xg::all, -1), xg::DType::i64)};
}

void run(const Flags& flags) {
  const Imported net{xg::load_onnx(flags["model"].as<std::string>())};
  if (net.model.inputs().size() != 1 || !net.model.inputs()[0].shape)
    xg::fail("fine_tune", "the model must have one input, and state its shape");
  const auto [train, test] =
      xg::train_test_split(read_samples(flags["data"].as<std::string>(), net.model.inputs()[0]),
                           {.seed = flags["seed"].as<std::uint64_t>()});
  if (const auto frozen = flags["freeze"].as<std::string>(); !frozen.empty()) (net.s / frozen).freeze();

  std::cout << net.model.inputs()[0] << " -> " << net.model.outputs()[0] << '\n' << net.s << '\n';
  print_score("test accuracy before", accuracy(net, test));
  fit(net, train, flags);

  const auto out = flags["out"].as<std::string>();
  net.model.save(out);
  std::cout << "wrote " << out << '\n';
  print_score("test accuracy", accuracy(Imported{xg::load_onnx(out)}, test));
}

}  // namespace

int main(int argc, char** argv) {
  const Example example{
      "fine_tune",
      "Trains an ONNX classifier further on four fifths of a table, saves it, and tests the saved model on "
      "the rest.",
      {flag<std::string>("model", "A model from a batch of samples to class scores",
                         DATA_FOLDER "/digits.onnx"),
       flag<std::string>("data", "A CSV file, with the class in its last column", DATA_FOLDER "/digits.csv"),
       flag<std::string>("out", "Where to save the model", "fine_tuned.onnx"),
       flag<std::string>("freeze", "A layer to leave as it is, such as c1", ""),
       flag<int>("epochs", "Passes over the data", "15"), flag<int>("batch", "Samples per step", "32"),
       flag<double>("rate", "The first learning rate", "0.01")},
      run};
  return example.main(argc, argv);
}
