// NumPy's .npy and .npz files. Each save replaces the file whole or not at all.
#pragma once
#include "xgrad/safetensors.hpp"

namespace xg {

/// The tensor keeps the dtype and the order of axes in memory that it has in the file.
Tensor load_npy(const std::filesystem::path& path);
void save_npy(const std::filesystem::path& path, const Tensor& x);

struct NpzOptions {
  bool compress = false;  ///< As `numpy.savez_compressed`.
};

/// The arrays of an archive, compressed or not, by the names that NumPy gives them.
TensorFile load_npz(const std::filesystem::path& path);
void save_npz(const std::filesystem::path& path, const NamedTensors& tensors, NpzOptions options = {});

}  // namespace xg
