// xgrad's side of files.py. Prints the least time that loading a file takes, in seconds.
#include <iostream>

#include "timing.hpp"
#include "xgrad/csv.hpp"
#include "xgrad/npy.hpp"
#include "xgrad/runtime.hpp"

namespace {

xg::NamedTensors load(const std::filesystem::path& path) {
  if (path.extension() == ".npy") return {{"x", xg::load_npy(path)}};
  if (path.extension() == ".csv") return {{"x", xg::load_csv(path, {.dtype = xg::DType::f64}).values}};
  return xg::load_safetensors(path).tensors;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) xg::fail("files", "give one .npy, .csv or .safetensors file");
  std::vector<double> times;
  for (double total = 0; times.size() < 3 || total < 0.3; total += times.back()) {
    xg::release_cached_memory();  // Each load gets fresh memory, as a program's first does.
    xg::NamedTensors loaded;
    times.push_back(bench::seconds_per_call([&] { loaded = load(argv[1]); }));
  }
  std::cout << std::ranges::min(times) << '\n';
} catch (const xg::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
