// xgrad's side of against_numpy.py, which loads it with ctypes. Tensors cross as DLPack.
#include "xgrad/csv.hpp"
#include "xgrad/dlpack.hpp"
#include "xgrad/npy.hpp"

namespace {

xg::Tensor load_any(const std::filesystem::path& path) {
  if (path.extension() == ".npy") return xg::load_npy(path);
  if (path.extension() == ".npz") return xg::load_npz(path)["x"];
  return xg::load_csv(path, {.dtype = xg::DType::f64}).values;
}

}  // namespace

extern "C" {

DLManagedTensor* load(const char* path) { return xg::to_dlpack(load_any(path)); }

DLManagedTensor* echo(DLManagedTensor* managed) { return xg::to_dlpack(xg::from_dlpack(managed)); }

void save(const char* path, DLManagedTensor* managed, bool compress) {
  const xg::Tensor x = xg::from_dlpack(managed);
  const std::filesystem::path extension = std::filesystem::path(path).extension();
  if (extension == ".npy") {
    xg::save_npy(path, x);
  } else if (extension == ".npz") {
    xg::save_npz(path, {{"x", x}}, {.compress = compress});
  } else {
    xg::save_csv(path, x);
  }
}
}
