// Device memory, cached because cudaMalloc is slow and cudaFree waits for the whole GPU.
//
// A block knows the streams that have queued work on it since it was last written. Freeing it does not
// wait for that work: whoever writes the block next, as a new owner or not, waits for those streams.
#pragma once
#include <map>
#include <mutex>
#include <shared_mutex>

#include "kernels/cuda/module/handles.hpp"

namespace xg::kernels::cuda {

struct Block : Memory {
  Owned<void*, cudaFree> owner;
  std::mutex mutex;
  std::vector<cudaStream_t> users;  ///< The first wrote it.
};

/// Four sizes per doubling, from `smallest` up, which is a power of two.
inline Index size_step(Index count, Index smallest) {
  return std::max(static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(count))) / 4, smallest);
}

class Allocator {
 public:
  /// Reuses only what `stream` was given before, so that threads do not come to wait for each other.
  std::shared_ptr<Block> take(cudaStream_t stream, Index bytes);
  MemoryUse use();
  void release_cached();

  /// Shared while a stream captures, since cudaFree would end the capture.
  std::shared_mutex capturing;

 private:
  using Kind = std::pair<cudaStream_t, Index>;
  using Shelf = std::multimap<Kind, std::unique_ptr<Block>>;

  Shelf::node_type make(const Kind& kind);
  void give(Shelf::node_type entry) noexcept;

  std::mutex mutex_;
  Shelf free_;
  MemoryUse use_;
};

}  // namespace xg::kernels::cuda
