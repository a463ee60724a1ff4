// xgrad's side of against_python.py. Usage: exchange convert|model INPUT OUTPUT
#include <iostream>

#include "xgrad/checkpoints.hpp"
#include "xgrad/layers.hpp"
#include "xgrad/ops.hpp"

namespace {

using namespace xg;

/// Saves each tensor as it came, and as float64 to show what xgrad took it for.
void convert(const char* input, const char* output) {
  const TensorFile file = load_safetensors(input);
  NamedTensors tensors = file.tensors;
  for (const auto& [name, x] : file.tensors) tensors[name + " as float64"] = cast(x, DType::f64);
  save_safetensors(output, tensors, file.metadata);
}

/// Loads a model, prints its result for one input, and saves it as a checkpoint.
void model(const char* input, const char* output) {
  const nn::Scope scope;
  const nn::Linear first(scope / 0, 3, 5), second(scope / 2, 5, 1);
  load_checkpoint(input, scope.state(), {.cast = true});
  std::cout << second(tanh(first(tensor({1.0F, 2.0F, 3.0F})))).item<double>() << '\n';
  save_checkpoint(output, scope.state());
}

}  // namespace

int main(int count, char** arguments) {
  const std::string_view command = count > 1 ? arguments[1] : "";
  if (command == "convert" && count == 4) {
    convert(arguments[2], arguments[3]);
  } else if (command == "model" && count == 4) {
    model(arguments[2], arguments[3]);
  } else {
    return 2;
  }
}
