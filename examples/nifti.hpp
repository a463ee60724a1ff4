// NIfTI-1, the usual format for scans: a header of fixed size, and then the voxels.
#pragma once
#include <cstring>

#include "files.hpp"
#include "xgrad/tensor.hpp"

/// Reads a little-endian volume of bytes as (z, y, x).
inline xg::Tensor read_nifti(const std::string& path) {
  std::vector<std::uint8_t> bytes = read_bytes(path);
  const auto field = [&]<class T>(T value, std::size_t offset) {
    if (offset + sizeof value <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
    return value;
  };
  if (field(std::int32_t{}, 0) != 348 || field(std::int16_t{}, 40) != 3 || field(std::int16_t{}, 70) != 2)
    xg::fail("nifti", path, " is not a NIfTI-1 volume of bytes");
  const xg::Shape shape{field(std::uint16_t{}, 46), field(std::uint16_t{}, 44), field(std::uint16_t{}, 42)};
  const xg::Index start = std::ssize(bytes) - shape.product();
  if (start < 352 || static_cast<float>(start) != field(float{}, 108))
    xg::fail("nifti", path, " has ", bytes.size(), " bytes for shape ", shape, "; it is damaged");
  return xg::tensor(xg::Array(bytes.data() + start, xg::DType::u8, shape));
}
