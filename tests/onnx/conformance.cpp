// Runs ONNX's own tests where they are installed. Usage: conformance FOLDER [--list]
// A test passes, or is refused with the name of what is not supported. Anything else is a failure.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <set>

#include "xgrad/compile.hpp"
#include "xgrad/onnx.hpp"
#include "xgrad/ops.hpp"

namespace {

namespace fs = std::filesystem;
using xg::DType;
using xg::Tensor;
using Tensors = std::vector<Tensor>;

std::set<fs::path> folders_in(const fs::path& folder) {
  std::set<fs::path> found;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory()) found.insert(entry.path());
  }
  return found;
}

Tensors load_tensors(const fs::path& folder, const std::string& kind,
                     const std::vector<xg::OnnxPort>& ports) {
  Tensors tensors;
  for (const xg::OnnxPort& port : ports) {
    Tensor x = xg::load_onnx_tensor(folder / (kind + '_' + std::to_string(tensors.size()) + ".pb"));
    // The tests were made with NumPy, which has no bfloat16, so they hold its bits.
    if (port.dtype == DType::bf16) x = xg::tensor(xg::Array(x.array().data, DType::bf16, x.shape()));
    // CastLike's tests give one element where their models declare more.
    xg::Shape declared;
    for (const auto& axis : port.shape.value_or(std::vector<xg::OnnxPort::Axis>()))
      declared.push_back(axis.size.value_or(1));
    tensors.push_back(port.name == "like" ? xg::broadcast_to(x, declared) : x);
  }
  return tensors;
}

/// With the tolerances of ONNX's own runner. Narrow floats come back as float32.
void compare(const Tensor& got, const Tensor& expected) {
  const bool is_narrow = expected.dtype() == DType::f16 || expected.dtype() == DType::bf16;
  if (got.shape() != expected.shape() || got.dtype() != (is_narrow ? DType::f32 : expected.dtype()))
    xg::fail("compare", "got ", got.dtype(), ' ', got.shape(), ", not ", expected.dtype(), ' ',
             expected.shape());
  const auto a = got.to_vector<double>();
  const auto b = expected.to_vector<double>();
  for (std::size_t i = 0; i < a.size(); ++i) {
    const bool is_near = is_differentiable(got.dtype()) && std::isfinite(b[i]) &&
                         std::abs(a[i] - b[i]) <= 1e-7 + (1e-3 * std::abs(b[i]));
    if (a[i] != b[i] && !is_near && !(std::isnan(a[i]) && std::isnan(b[i])))
      xg::fail("compare", "element ", i, " is ", a[i], ", not ", b[i]);
  }
}

void run(const fs::path& test) {
  const xg::OnnxModel model = xg::load_onnx(test / "model.onnx");
  const auto eager = [&](const Tensors& inputs) { return model.run(inputs); };
  if (folders_in(test).empty()) xg::fail("conformance", "it has no data");
  for (const fs::path& data : folders_in(test)) {
    const Tensors inputs = load_tensors(data, "input", model.inputs());
    const Tensors expected = load_tensors(data, "output", model.outputs());
    for (const Tensors& outputs : {eager(inputs), xg::compile(eager)(inputs)}) {
      for (std::size_t i = 0; i < expected.size(); ++i) compare(outputs.at(i), expected[i]);
    }
  }
}

/// `least` must pass, and by default all.
bool run_group(const fs::path& folder, bool lists_refusals, std::optional<std::size_t> least = {}) {
  std::size_t passed = 0, refused = 0, failed = 0;
  for (const fs::path& test : folders_in(folder)) {
    try {
      run(test);
      ++passed;
    } catch (const xg::Error& error) {
      const std::string_view message = error.what();
      const std::size_t reason = message.find("xgrad does not support ");
      ++(reason == std::string_view::npos ? failed : refused);
      if (reason == std::string_view::npos) {
        std::cout << "FAILED " << test.filename().string() << ": " << message << '\n';
      } else if (lists_refusals) {
        std::cout << "refused " << test.filename().string() << ": "
                  << message.substr(message.starts_with("[onnx]") ? 0 : reason) << '\n';
      }
    }
  }
  std::cout << folder.filename().string() << ": " << passed << " passed, " << refused << " refused by name, "
            << failed << " failed\n";
  return failed == 0 && passed > 0 && passed >= least.value_or(passed + refused);
}

}  // namespace

int main(int argc, char** argv) {
  const fs::path folder = argc > 1 ? argv[1] : "";
  if (!fs::is_directory(folder)) {
    std::cerr << "ONNX's tests are not in " << folder << "; install libonnx-testdata\n";
    constexpr int skipped = 77;
    return skipped;
  }
  const bool lists = argc > 2;
  const std::array results{run_group(folder / "pytorch-converted", lists),
                           run_group(folder / "pytorch-operator", lists),
                           run_group(folder / "simple", lists, 1), run_group(folder / "node", lists, 750)};
  return std::ranges::count(results, false) == 0 ? 0 : 1;
}
