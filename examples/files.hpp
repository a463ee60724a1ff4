#pragma once
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "xgrad/error.hpp"

/// The bytes of a file, unzipped if it is gzipped.
inline std::vector<std::uint8_t> read_bytes(const std::string& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (file == nullptr) xg::fail("read", "cannot open ", path);

  // Memory grows with what is really there, whatever a header claims.
  constexpr int chunk = 1 << 20;
  std::vector<std::uint8_t> bytes;
  for (int got = chunk; got == chunk;) {
    bytes.resize(bytes.size() + chunk);
    got = std::max(gzread(file.get(), &bytes[bytes.size() - chunk], chunk), 0);
    bytes.resize(bytes.size() - chunk + got);
  }
  int status = Z_OK;
  const char* reason = gzerror(file.get(), &status);
  if (status != Z_OK) xg::fail("read", "cannot read ", reason);
  return bytes;
}
