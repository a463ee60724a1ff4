#pragma once
#include <cstdlib>
#include <filesystem>

namespace xg {

/// The root of the checkout. XGRAD_SOURCE_DIR overrides it for an executable that was built elsewhere.
inline std::filesystem::path get_source_directory() {
  const char* override_path = std::getenv("XGRAD_SOURCE_DIR");
  return override_path != nullptr ? override_path : SOURCE_DIR;
}

}  // namespace xg
