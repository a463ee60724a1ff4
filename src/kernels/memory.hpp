// All of the engine's memory comes from here, so that a warm training step never calls malloc.
// Small blocks wait in per-thread free lists, and large ones in one bounded cache for the process.
// Large scratch memory comes from a stack of the thread's own first.
#pragma once
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "xgrad/shape.hpp"

namespace xg::kernels {

inline constexpr std::size_t cache_line = 64;
inline constexpr std::size_t largest_small_block = 28 << 10;

/// Sizes go up by cache lines to 512 bytes, and then in four steps per doubling.
constexpr unsigned size_class(std::size_t bytes) {
  const std::size_t last = bytes == 0 ? 0 : bytes - 1;
  if (last < 512) return static_cast<unsigned>(last / cache_line);
  const auto shift = static_cast<unsigned>(std::bit_width(last)) - 3;
  return static_cast<unsigned>(last >> shift) + (4 * (shift - 6));
}

struct FreeList {
  void* first;  // Each free block starts with a pointer to the next.
  Index room;   // How many more blocks it may take. Zero until the thread first needs a block.
};
[[gnu::tls_model(
    "initial-exec")]] extern constinit thread_local FreeList free_lists[size_class(largest_small_block) + 1];

inline void prefetch(const void* start, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += cache_line)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(start) + at));
}

void* allocate_uncached(std::size_t bytes);
void deallocate_uncached(void* block, std::size_t bytes) noexcept;

/// Returns a block aligned to a cache line, or throws an Error.
inline void* allocate(std::size_t bytes) {
  if (bytes <= largest_small_block) {
    FreeList& list = free_lists[size_class(bytes)];
    if (void* block = list.first) [[likely]] {
      list.first = *static_cast<void**>(block);
      ++list.room;
      return block;
    }
  }
  return allocate_uncached(bytes);
}

/// Any thread may free a block. `bytes` is what was asked for.
inline void deallocate(void* block, std::size_t bytes) noexcept {
  if (bytes <= largest_small_block) {
    FreeList& list = free_lists[size_class(bytes)];
    if (list.room > 0) [[likely]] {
      *static_cast<void**>(block) = list.first;
      list.first = block;
      --list.room;
      return;
    }
  }
  deallocate_uncached(block, bytes);
}

/// Uninitialised memory that any thread may free.
class Block {
 public:
  explicit Block(Index bytes)
      : bytes_(static_cast<std::size_t>(bytes)), data_(bytes == 0 ? nullptr : allocate(bytes_)) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() {
    if (data_ != nullptr) deallocate(data_, bytes_);
  }

  std::byte* data() const { return static_cast<std::byte*>(data_); }
  /// Leaves the memory to the caller.
  void* release() { return std::exchange(data_, nullptr); }

 private:
  std::size_t bytes_;
  void* data_;
};

// Unlike the shared cache, a thread's stack takes no lock, and has no lines that another core wrote last.
/// Returns null if there is no room.
void* push_scratch(std::size_t bytes) noexcept;
void pop_scratch(void* start, std::size_t bytes) noexcept;

/// Uninitialised working memory for the length of a scope.
template <class T>
class Scratch {
 public:
  explicit Scratch(Index count)
      : bytes_(static_cast<std::size_t>(count) * sizeof(T)),
        stacked_(bytes_ > largest_small_block ? push_scratch(bytes_) : nullptr),
        pooled_(stacked_ != nullptr ? 0 : static_cast<Index>(bytes_)) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (stacked_ != nullptr) pop_scratch(stacked_, bytes_);
  }

  T* data() const { return static_cast<T*>(stacked_ != nullptr ? stacked_ : pooled_.data()); }
  T& operator[](Index i) const { return data()[i]; }

 private:
  std::size_t bytes_;
  void* stacked_;
  Block pooled_;
};

/// For standard containers on the per-op path.
template <class T>
struct PoolAllocator {
  using value_type = T;
  PoolAllocator() = default;
  template <class U>
  PoolAllocator(const PoolAllocator<U>& /*other*/) {}
  T* allocate(std::size_t count) { return static_cast<T*>(kernels::allocate(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) { kernels::deallocate(block, count * sizeof(T)); }
  bool operator==(const PoolAllocator&) const = default;
};

template <class T>
using PoolVector = std::vector<T, PoolAllocator<T>>;

/// An empty vector that can grow to `count` items with no move.
template <class T>
PoolVector<T> reserved(std::size_t count) {
  PoolVector<T> items;
  items.reserve(count);
  return items;
}

}  // namespace xg::kernels
