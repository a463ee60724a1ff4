#include "kernels/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "kernels/cuda/gpu.hpp"
#include "xgrad/error.hpp"
#include "xgrad/runtime.hpp"

namespace xg::kernels {

[[gnu::tls_model(
    "initial-exec")]] constinit thread_local FreeList free_lists[size_class(largest_small_block) + 1]{};

namespace {

// A cached block would hide a use after free from the sanitizer, and a rounded one an overrun.
#ifdef __SANITIZE_ADDRESS__
constexpr bool caching = false;
#elif defined(__has_feature)
constexpr bool caching = __has_feature(address_sanitizer) == 0;
#else
constexpr bool caching = true;
#endif

constexpr std::size_t largest_block = std::size_t{1} << 46;
constexpr std::size_t huge_page = 2 << 20;

constexpr std::size_t class_bytes(unsigned index) {
  return index < 8 ? (index + 1) * cache_line : std::size_t{(index % 4) + 5} << ((index / 4) + 5);
}
static_assert(class_bytes(size_class(513)) == 640 && class_bytes(size_class(1024)) == 1024);
static_assert(class_bytes(size_class(largest_small_block)) == largest_small_block);

[[noreturn]] void out_of_memory(std::size_t bytes) {
  fail("allocate", "out of memory: cannot get ", bytes, " bytes");
}

void* system_allocate(std::size_t bytes) {
  // Huge pages spare a large tensor most of its page faults and TLB misses.
  const bool huge = bytes >= huge_page;
  void* block = nullptr;
  if (posix_memalign(&block, huge ? huge_page : cache_line, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  if (huge) madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

void empty_free_lists() {
  for (FreeList& list : free_lists) {
    for (; list.first != nullptr; ++list.room) {
      std::free(std::exchange(list.first, *static_cast<void**>(list.first)));
    }
  }
}

/// Gives this thread's free lists room, and closes them when it ends.
struct OpenFreeLists {
  OpenFreeLists() {
    for (unsigned index = 0; index < std::size(free_lists); ++index) {
      // Graph nodes are among the smallest blocks, and by far the most numerous.
      const std::size_t budget = class_bytes(index) <= 256 ? 16 << 20 : 4 << 20;
      free_lists[index].room = caching ? static_cast<Index>(budget / class_bytes(index)) : 0;
    }
  }
  ~OpenFreeLists() {
    empty_free_lists();
    for (FreeList& list : free_lists) list.room = 0;
  }
};

/// Large blocks. Live and cached bytes together stay near the most that was ever live.
class LargeCache {
 public:
  void* take(std::size_t wanted) {
    const unsigned index = size_class(wanted);
    const std::size_t bytes = class_bytes(index);
    const std::scoped_lock lock(mutex_);
    Block* block = newest_[index];
    if (block != nullptr) {
      newest_[index] = block->next;
      use_.cached -= bytes;
    } else {
      block = static_cast<Block*>(grow(caching ? bytes : wanted));
    }
    use_.live += bytes;
    use_.peak = std::max(use_.peak, use_.live);
    return block;
  }

  void give(void* block, unsigned index) {
    const std::scoped_lock lock(mutex_);
    newest_[index] = new (block) Block{newest_[index], ++clock_};
    use_.live -= class_bytes(index);
    use_.cached += class_bytes(index);
    if (!caching) shrink_to(0);
  }

  MemoryUse use() {
    const std::scoped_lock lock(mutex_);
    return use_;
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    shrink_to(0);
    use_.peak = use_.live;
  }

 private:
  struct Block {
    Block* next;
    std::uint64_t freed_at;
  };

  void* grow(std::size_t bytes) {
    const std::size_t live = use_.live + bytes;
    const std::size_t allowed = (std::max(use_.peak, live) * 3 / 2) + (std::size_t{64} << 20);
    shrink_to(allowed - live);
    if (void* block = system_allocate(bytes)) return block;
    shrink_to(0);
    if (void* block = system_allocate(bytes)) return block;
    out_of_memory(bytes);
  }

  /// Frees from the size that has gone unused for longest.
  void shrink_to(std::size_t bytes) {
    while (use_.cached > bytes) {
      auto* const stalest = std::ranges::min_element(
          newest_, {}, [](const Block* block) { return block != nullptr ? block->freed_at : UINT64_MAX; });
      std::free(std::exchange(*stalest, (*stalest)->next));
      use_.cached -= class_bytes(static_cast<unsigned>(stalest - newest_));
    }
  }

  std::mutex mutex_;
  Block* newest_[size_class(largest_block) + 1]{};
  std::uint64_t clock_ = 0;
  MemoryUse use_;
};

constinit LargeCache large_cache;

struct ScratchStack {
  static constexpr std::size_t capacity = caching ? 2 * huge_page : 0;
  std::byte* start;
  std::size_t top, blocks;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local ScratchStack scratch_stack{};

/// Gives this thread's stack its memory, and takes it back when the thread ends.
struct OpenScratchStack {
  OpenScratchStack() {
    scratch_stack.start = static_cast<std::byte*>(std::aligned_alloc(cache_line, ScratchStack::capacity));
  }
  ~OpenScratchStack() { std::free(std::exchange(scratch_stack.start, nullptr)); }
};

constexpr std::size_t whole_lines(std::size_t bytes) {
  return (bytes + cache_line - 1) / cache_line * cache_line;
}

}  // namespace

void* push_scratch(std::size_t bytes) noexcept {
  ScratchStack& stack = scratch_stack;
  if (bytes > ScratchStack::capacity - stack.top) return nullptr;
  thread_local const OpenScratchStack open;
  if (stack.start == nullptr) return nullptr;
  ++stack.blocks;
  return stack.start + std::exchange(stack.top, stack.top + whole_lines(bytes));
}

void pop_scratch(void* start, std::size_t bytes) noexcept {
  // A block that ends out of turn leaves a hole, until the stack is next empty.
  ScratchStack& stack = scratch_stack;
  if (start == stack.start + stack.top - whole_lines(bytes)) stack.top -= whole_lines(bytes);
  if (--stack.blocks == 0) stack.top = 0;
}

void* allocate_uncached(std::size_t bytes) {
  if (bytes > largest_block) out_of_memory(bytes);
  if (bytes > largest_small_block) return large_cache.take(bytes);
  thread_local const OpenFreeLists open;
  if (void* block = system_allocate(caching ? class_bytes(size_class(bytes)) : bytes)) return block;
  out_of_memory(bytes);
}

void deallocate_uncached(void* block, std::size_t bytes) noexcept {
  if (bytes > largest_small_block) {
    large_cache.give(block, size_class(bytes));
  } else {
    std::free(block);
  }
}

}  // namespace xg::kernels

namespace xg {

MemoryUse memory_use() { return kernels::large_cache.use(); }

void release_cached_memory() {
  kernels::large_cache.clear();
  kernels::empty_free_lists();
  if (kernels::cuda::is_open()) kernels::cuda::backend()->release_cached_memory();
}

}  // namespace xg
