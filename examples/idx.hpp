// MNIST's file format: a type, a rank and the sizes, all big-endian, and then the elements.
#pragma once
#include <filesystem>

#include "files.hpp"
#include "xgrad/tensor.hpp"

/// Reads `path`, or `path`.gz, as uint8 rows of shape `row`.
inline xg::Tensor read_idx(std::string path, const xg::Shape& row) {
  if (!std::filesystem::exists(path)) path += ".gz";
  std::vector<std::uint8_t> bytes = read_bytes(path);
  const xg::Index rank = 1 + row.size();
  const xg::Index header = 4 * (1 + rank);
  const auto word = [&](xg::Index i) {
    xg::Index value = 0;
    for (const std::uint8_t byte : std::span(bytes).subspan(4 * i, 4)) value = (value << 8) | byte;
    return value;
  };
  if (std::ssize(bytes) < header || word(0) != 0x800 + rank) {
    xg::fail("idx", path, " is not an IDX file of bytes with ", rank, " axes");
  }
  xg::Shape shape;
  for (xg::Index axis = 0; axis < rank; ++axis) shape.push_back(word(1 + axis));
  if (shape[0] == 0 || shape.sub(1, rank) != row)
    xg::fail("idx", path, " has shape ", shape, ", not rows of ", row);
  if (std::ssize(bytes) - header != shape.product()) {
    xg::fail("idx", path, " has ", std::ssize(bytes) - header, " bytes for shape ", shape, "; it is damaged");
  }
  return xg::tensor(xg::Array(&bytes[header], xg::DType::u8, shape));
}
