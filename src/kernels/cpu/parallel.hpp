// Work is cut into parts by its size and the thread count alone, so results never depend on timing.
// Part `i` runs on thread `i` when that thread is free, which keeps the same rows in the same
// core's cache from op to op. Otherwise, and inside another part, the caller runs it.
#pragma once
#include <algorithm>

#include "kernels/function_ref.hpp"
#include "xgrad/runtime.hpp"
#include "xgrad/shape.hpp"

namespace xg::kernels {

/// Work is estimated in nanoseconds on one core. A part shorter than this is not worth handing over.
inline constexpr Index shortest_part = 1500;

/// The time to stream `bytes` through a core's second-level cache.
constexpr Index streaming_time(Index bytes) { return bytes / 96; }

/// How many parts to cut `count` items into, which together take `nanoseconds`.
inline int parts_for(Index count, Index nanoseconds) {
  if (nanoseconds < 2 * shortest_part || count < 2) return 1;
  return static_cast<int>(std::min({count, nanoseconds / shortest_part, Index{threads()}}));
}

/// Runs `body(part)` for every part, and rethrows an exception once all have ended.
void run_parts(int parts, FunctionRef<void(int)> body);

/// Makes `threads()` 1 on this thread for the length of a scope, so that kernels neither split nor wait.
class OneThread {
 public:
  OneThread();
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread();
};

struct Span {
  Index begin, end;
  Index size() const { return end - begin; }
};

/// The items that `part` takes, out of `count`. It starts at a multiple of `granule`.
inline Span share_of(Index count, int part, int parts, Index granule = 1) {
  const Index granules = (count + granule - 1) / granule;
  return {granules * part / parts * granule, std::min(count, granules * (part + 1) / parts * granule)};
}

/// Covers `count` items, which together take `nanoseconds`, with calls to `body(begin, end)`.
template <class Body>
void parallel_for(Index count, Index nanoseconds, const Body& body, Index granule = 1) {
  const int parts =
      nanoseconds < 2 * shortest_part ? 1 : parts_for((count + granule - 1) / granule, nanoseconds);
  if (parts == 1) {
    if (count > 0) body(Index{0}, count);
    return;
  }
  run_parts(parts, [&](int part) {
    const Span share = share_of(count, part, parts, granule);
    body(share.begin, share.end);
  });
}

}  // namespace xg::kernels
