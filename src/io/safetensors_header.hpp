// A safetensors file is the length of its header in 8 bytes, the header in JSON, and then the elements.
#pragma once
#include <vector>

#include "io/file.hpp"
#include "xgrad/safetensors.hpp"

namespace xg::io {

struct StoredTensor {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
  Index offset = 0;  ///< From the end of the header.

  Index bytes() const { return shape.product() * size_of(dtype); }
};

struct SafetensorsHeader {
  std::vector<StoredTensor> tensors;  ///< In the order of their offsets.
  Metadata metadata;
  Index size = 0;  ///< Once read: where the elements start.
};

/// Checks that the names differ and that the tensors tile the rest of the file exactly.
SafetensorsHeader read_header(const InputFile& file);
void write_header(AtomicFile& file, const SafetensorsHeader& header);

/// The elements of some of a header's tensors.
std::vector<Tensor> read_tensors(const InputFile& file, const SafetensorsHeader& header,
                                 std::span<const StoredTensor> chosen);
void write_safetensors(std::string_view op, const std::filesystem::path& path, const NamedTensors& tensors,
                       const Metadata& metadata);

}  // namespace xg::io
