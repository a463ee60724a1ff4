// The safetensors format, which Python's `safetensors` package also reads and writes.
#pragma once
#include <filesystem>
#include <map>
#include <string>

#include "xgrad/tensor.hpp"

namespace xg {

using NamedTensors = std::map<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  NamedTensors tensors;
  Metadata metadata;

  /// A tensor that is present; otherwise an Error that lists those that are.
  Tensor operator[](const std::string& name) const;
};

/// Each tensor keeps the dtype that it has in the file.
TensorFile load_safetensors(const std::filesystem::path& path);

/// Replaces the file whole or not at all. Names and metadata are UTF-8.
void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                      const Metadata& metadata = {});

}  // namespace xg
