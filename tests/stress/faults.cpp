#include "stress/faults.hpp"

#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace faults {
namespace {

constinit std::atomic<bool> armed = false, lasts = false;
constinit std::atomic<Source> failing = Source::op;
constinit std::atomic<std::int64_t> points_to_go = 0;

}  // namespace

Plan::Plan(Source source, std::int64_t first, bool lasting) {
  failing = source;
  points_to_go = first;
  lasts = lasting;
  armed = true;
}

Plan::~Plan() { armed = false; }

bool strikes(Source source) {
  if (!armed || source != failing) return false;
  const std::int64_t left = points_to_go--;
  return left == 0 || (left < 0 && lasts);
}

bool struck() { return points_to_go < 0; }

}  // namespace faults

// These go through functions that are not replaced, so a sanitizer still sees every block.
extern "C" int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  *block = faults::strikes(faults::Source::allocation) ? nullptr : memalign(alignment, size);
  return *block != nullptr ? 0 : ENOMEM;
}

void* operator new(std::size_t size, std::align_val_t alignment) {
  void* block = nullptr;
  if (posix_memalign(&block, static_cast<std::size_t>(alignment), size) != 0) throw std::bad_alloc();
  return block;
}
void* operator new(std::size_t size) {
  return operator new(size, std::align_val_t{alignof(std::max_align_t)});
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return faults::strikes(faults::Source::allocation) ? nullptr : std::malloc(size);
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}
