#pragma once
#include <atomic>
#include <memory>
#include <new>

#include "kernels/memory.hpp"

namespace xg::kernels::cuda {
class DeviceCopy;
}

namespace xg::detail {

using kernels::cuda::DeviceCopy;

/// The storage that a tensor and its views share: this header and then the elements, or a hold on
/// somebody else's memory.
class alignas(kernels::cache_line) Buffer {
 public:
  static Buffer* allocate(Index bytes) {
    const std::size_t total = sizeof(Buffer) + static_cast<std::size_t>(bytes);
    return new (kernels::allocate(total)) Buffer(total);
  }
  static Buffer* holding(std::shared_ptr<const void> owner, std::byte* start = nullptr, Index bytes = 0) {
    Buffer* buffer = allocate(0);
    buffer->start_ = start;
    buffer->bytes_ = bytes;
    buffer->owner_ = std::move(owner);
    return buffer;
  }

  void* elements() { return this + 1; }
  /// All of the elements, whoever owns them.
  std::byte* start() const { return start_; }
  Index bytes() const { return bytes_; }
  const void* owner() const { return owner_.get(); }
  bool is_shared() const { return references_.load(std::memory_order_acquire) != 1; }

  // The copy on the GPU. See residence.hpp.
  DeviceCopy* device_copy() const { return device_copy_.load(std::memory_order_acquire); }
  /// Returns the one that it keeps, since another thread may have been first.
  DeviceCopy& offer_device_copy(std::unique_ptr<DeviceCopy> new_copy);
  void drop_device_copy() noexcept;

  Buffer* retain() {
    references_.fetch_add(1, std::memory_order_relaxed);
    return this;
  }
  void release() noexcept {
    if (is_shared() && references_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
    if (device_copy() != nullptr) [[unlikely]]
      drop_device_copy();
    const std::size_t total = total_;
    this->~Buffer();
    kernels::deallocate(this, total);
  }

 private:
  explicit Buffer(std::size_t total)
      : total_(total),
        start_(static_cast<std::byte*>(elements())),
        bytes_(static_cast<Index>(total - sizeof(Buffer))) {}

  std::atomic<Index> references_ = 1;
  std::size_t total_;
  std::byte* start_;
  Index bytes_;
  std::atomic<DeviceCopy*> device_copy_ = nullptr;
  std::shared_ptr<const void> owner_;
};
static_assert(sizeof(Buffer) == kernels::cache_line);

}  // namespace xg::detail
