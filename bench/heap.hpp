// Watches the C heap. Linking heap.cpp into a program wraps glibc's allocator for all of its libraries.
#pragma once
#include <cstdint>

namespace heap {

/// How many blocks have been asked for since the program started.
std::int64_t allocations();
std::int64_t live_bytes();

}  // namespace heap
