#pragma once
#include <zlib.h>

#include <fstream>

#include "xgrad/pointwise.hpp"
#include "xgrad/shaping.hpp"

/// Writes (height, width, 3) colours from 0 to 1.
inline void write_png(const std::string& path, const xg::Tensor& picture) {
  const auto big_endian = [](auto n) {
    return std::string{static_cast<char>(n >> 24), static_cast<char>(n >> 16), static_cast<char>(n >> 8),
                       static_cast<char>(n)};
  };
  const auto chunk = [&](const std::string& text) {
    return big_endian(text.size() - 4) + text +
           big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()));
  };
  // Each row starts with a zero, for no filter.
  const auto rows = cast(pad(flatten(picture * 255, 1), {{0, 0}, {1, 0}}), xg::DType::u8).to_vector<Bytef>();
  uLongf size = compressBound(rows.size());
  std::string packed(size, '\0');
  const int status = compress(reinterpret_cast<Bytef*>(packed.data()), &size, rows.data(), rows.size());

  std::ofstream file(path, std::ios::binary);
  file << "\x89PNG\r\n\x1a\n"
       << chunk("IHDR" + big_endian(picture.size(1)) + big_endian(picture.size(0)) +
                std::string{8, 2, 0, 0, 0})
       << chunk("IDAT" + packed.substr(0, size)) << chunk("IEND") << std::flush;
  if (status != Z_OK || !file) xg::fail("png", "cannot write ", path);
}
