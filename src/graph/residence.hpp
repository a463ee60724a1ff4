// Where a buffer's elements are: on the host, on the GPU or on both. Every buffer has host memory, which
// is not touched while its elements are only on the GPU.
#pragma once
#include "graph/node.hpp"
#include "kernels/cuda/device_copy.hpp"
#include "kernels/cuda/gpu.hpp"
#include "kernels/extent.hpp"

namespace xg::detail {

inline DeviceCopy* get_device_copy(const Node& node) {
  return kernels::cuda::was_opened.load(std::memory_order_relaxed) && node.buffer != nullptr
             ? node.buffer->device_copy()
             : nullptr;
}

/// Whether the GPU computed it. Reading it on either side does not change that.
bool is_from_gpu(const Node& node);

inline void will_read_on_host(const Node& node) {
  if (DeviceCopy* copy = get_device_copy(node)) [[unlikely]]
    copy->sync_to_host();
}

/// For a node that nobody else can see.
inline void will_write_on_host(const Node& node) {
  will_read_on_host(node);
  if (get_device_copy(node) != nullptr) [[unlikely]]
    node.buffer->drop_device_copy();
}

/// Where some bytes are on the GPU, for as long as this lives.
struct OnGpu {
  kernels::cuda::MemoryHandle memory;
  std::byte* start;
};

/// For this thread's stream to read `extent`, which counts from the node's `data`. The node has a buffer.
OnGpu will_read_on_gpu(const Node& node, const kernels::Extent& extent);

/// For a dense node that nobody else can see. With `keeps_old`, its elements last until they are written.
OnGpu will_write_on_gpu(Node& node, bool keeps_old);
/// Follows that, once the write is queued. Until then the host's elements stay valid, in case the GPU fails.
inline void did_write_on_gpu(const Node& node) { node.buffer->device_copy()->invalidate_host(); }

}  // namespace xg::detail
