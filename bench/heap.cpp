#include "heap.hpp"

#include <malloc.h>

#include <atomic>
#include <cerrno>

namespace {

constinit std::atomic<std::int64_t> allocation_count = 0;
constinit std::atomic<std::int64_t> live = 0;

std::int64_t size_of(void* block) { return static_cast<std::int64_t>(malloc_usable_size(block)); }

void* counted(void* block) {
  ++allocation_count;
  live += size_of(block);
  return block;
}

}  // namespace

std::int64_t heap::allocations() { return allocation_count; }
std::int64_t heap::live_bytes() { return live; }

extern "C" {

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* block);

void* malloc(size_t size) noexcept { return counted(__libc_malloc(size)); }
void* calloc(size_t count, size_t size) noexcept { return counted(__libc_calloc(count, size)); }
void* memalign(size_t alignment, size_t size) noexcept { return counted(__libc_memalign(alignment, size)); }
void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  *block = memalign(alignment, size);
  return *block != nullptr ? 0 : ENOMEM;
}

void* realloc(void* block, size_t size) noexcept {
  live -= size_of(block);
  return counted(__libc_realloc(block, size));
}

void free(void* block) noexcept {
  live -= size_of(block);
  __libc_free(block);
}

}  // extern "C"
