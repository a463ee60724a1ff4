#include "graph/residence.hpp"

#include <cstring>

namespace xg::detail {

namespace cuda = kernels::cuda;

void Buffer::drop_device_copy() noexcept { delete device_copy_.exchange(nullptr, std::memory_order_relaxed); }

DeviceCopy& Buffer::offer_device_copy(std::unique_ptr<DeviceCopy> new_copy) {
  DeviceCopy* first = nullptr;
  return device_copy_.compare_exchange_strong(first, new_copy.get(), std::memory_order_acq_rel)
             ? *new_copy.release()
             : *first;
}

namespace {

cuda::MemoryHandle uploaded(const std::byte* start, Index bytes) {
  cuda::MemoryHandle memory = cuda::stream().allocate(bytes);
  cuda::upload(memory->data, start, bytes);
  return memory;
}

DeviceCopy& ensure_device_copy(Buffer& buffer, bool with_elements) {
  if (DeviceCopy* copy = buffer.device_copy()) return *copy;
  return buffer.offer_device_copy(std::make_unique<DeviceCopy>(
      std::span(buffer.start(), buffer.bytes()),
      with_elements ? uploaded(buffer.start(), buffer.bytes()) : cuda::stream().allocate(buffer.bytes())));
}

}  // namespace

bool is_from_gpu(const Node& node) {
  const DeviceCopy* copy = get_device_copy(node);
  return copy != nullptr && copy->was_computed_on_gpu();
}

OnGpu will_read_on_gpu(const Node& node, const kernels::Extent& extent) {
  // A data set may be larger than the GPU, so its batches go one at a time.
  constexpr Index largest_kept_for_slices = 256 << 20;
  Buffer& buffer = *node.buffer;
  const std::byte* first = node.as<std::byte>() + extent.begin;
  if (buffer.device_copy() == nullptr &&
      buffer.bytes() > std::max(largest_kept_for_slices, 4 * extent.bytes())) {
    const cuda::MemoryHandle part = uploaded(first, extent.bytes());
    return {part, part->data};
  }
  const cuda::MemoryHandle& memory = ensure_device_copy(buffer, true).memory();
  cuda::stream().will_read(*memory);
  return {memory, memory->data + (first - buffer.start())};
}

OnGpu will_write_on_gpu(Node& node, bool keeps_old) {
  if (node.buffer == nullptr) {
    node.buffer = Buffer::allocate(node.bytes());
    if (keeps_old) std::memcpy(node.buffer->elements(), node.data, node.bytes());
    node.data = node.buffer->elements();
  }
  DeviceCopy& copy = ensure_device_copy(*node.buffer, keeps_old);
  cuda::stream().will_write(*copy.memory());
  return {copy.memory(), copy.memory()->data};
}

}  // namespace xg::detail
