#pragma once
#include <cstddef>
#include <string_view>

#include "xgrad/detail/language.hpp"

namespace xg {

/// Sets how many threads an op may use, the caller's included. The default is XGRAD_THREADS if
/// that is set, and otherwise the number of CPUs that the process may run on.
void set_threads(int count);
int threads();

/// The vector instructions in use: "avx512", "avx2", "neon" or "baseline".
/// XGRAD_ISA names the highest that may be chosen.
std::string_view instruction_set();

/// Bytes in blocks of 32 KiB or more, over all threads.
struct MemoryUse {
  std::size_t live = 0;
  std::size_t peak = 0;    ///< The most that was live since the start, or since `release_cached_memory`.
  std::size_t cached = 0;  ///< Free, and kept for the next op.
};
MemoryUse memory_use();

/// Hands cached memory back to the system and restarts the peak.
void release_cached_memory();

}  // namespace xg
