// The part of a graph node that Tensor's inline members need. src/graph/node.hpp has the rest.
#pragma once
#include <atomic>
#include <cstdint>

#include "xgrad/array.hpp"

namespace xg::detail {

/// References are counted in `local`, with no atomic operation, by the thread whose open recording
/// owns the value, and in `shared` by everyone else. Only the sum means anything.
struct Value : Array {
  using Array::Array;
  explicit Value(const Array& layout) : Array(layout) {}

  std::atomic<std::uint64_t> recording = 0;
  std::atomic<std::int32_t> shared = 1;
  std::int32_t local = 0;
  std::int32_t blind = 0;  ///< How many of the references are edges that will never read the elements.
};

/// This thread's open recording, or a number that no value has.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local std::uint64_t open_recording;

inline bool is_ours(const Value& value) {
  return value.recording.load(std::memory_order_relaxed) == open_recording;
}

void release_shared(Value* value) noexcept;
/// Frees the value, or only its elements, if nothing needs them any more.
void reclaim(Value* value) noexcept;
[[noreturn]] void fail_undefined();

inline void retain(Value* value) noexcept {
  if (is_ours(*value)) {
    ++value->local;
  } else {
    value->shared.fetch_add(1, std::memory_order_relaxed);
  }
}

inline void release(Value* value) noexcept {
  if (!is_ours(*value)) {
    release_shared(value);
  } else if (--value->local <= value->blind) {
    reclaim(value);
  }
}

/// The engine's way into the public classes.
struct Access;

}  // namespace xg::detail
