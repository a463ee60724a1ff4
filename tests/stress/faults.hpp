// Counts the points at which something could fail, over all threads, and makes chosen ones fail.
#pragma once
#include <cstdint>

namespace faults {

enum class Source : std::uint8_t {
  allocation,  ///< Linking faults.cpp makes each `new`, and each block that the engine asks for, a point.
  op,
};

/// For the length of a scope: point number `first` fails, and with `lasting` so do all after it.
class Plan {
 public:
  Plan(Source source, std::int64_t first, bool lasting);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan();
};

/// Passes a point, and says whether it fails.
bool strikes(Source source);
/// Whether the last Plan's first failure came about.
bool struck();

}  // namespace faults
