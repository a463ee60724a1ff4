#pragma once
#include <map>

#include "io/file.hpp"

namespace xg::io::onnx {

/// The files beside a model that hold the elements of its tensors.
class ExternalData {
 public:
  /// A tensor's "location", "offset" and "length".
  using Entries = std::map<std::string, std::string>;

  ExternalData(const InputFile& model, std::filesystem::path path) : model_(model), path_(std::move(path)) {}

  /// The `count` bytes of a tensor. It allocates them only once they are known to exist.
  std::string read(const std::string& tensor, const Entries& entries, Index count);

 private:
  std::filesystem::path resolve(const std::string& tensor, const std::string& location) const;

  const InputFile& model_;
  std::filesystem::path path_;
  std::map<std::filesystem::path, Index> taken_;  // Bytes so far, by file.
};

}  // namespace xg::io::onnx
