#pragma once
#include <list>
#include <mutex>

#include "kernels/cuda/backend.hpp"

namespace xg::kernels::cuda {

/// The GPU's copy of a range of host memory. Once it is filled, only a write in place changes it.
class DeviceCopy {
 public:
  DeviceCopy(std::span<std::byte> host, MemoryHandle memory);
  DeviceCopy(const DeviceCopy&) = delete;
  DeviceCopy& operator=(const DeviceCopy&) = delete;
  ~DeviceCopy();

  const MemoryHandle& memory() const { return memory_; }
  bool was_computed_on_gpu() const { return was_computed_on_gpu_; }

  bool is_host_current();
  /// Call this once a write of the memory is queued, before another thread can read it.
  void invalidate_host();
  /// Downloads the elements if the host's are stale.
  void sync_to_host();

  /// Downloads every stale copy before the GPU is lost, and blocks new copies until one of the next two
  /// calls.
  static void back_up_all();
  /// Marks the backups as current. A copy whose download failed stays stale, so reading it is an Error.
  static void adopt_backups();
  /// Leaves the copies stale, since another thread may have been about to write one.
  static void discard_backups();

 private:
  enum class HostState : std::uint8_t { current, stale, backed_up };

  void download_elements();
  static void finish_backups(HostState state);

  std::span<std::byte> host_;
  MemoryHandle memory_;
  bool was_computed_on_gpu_ = false;
  std::mutex mutex_;
  HostState host_state_ = HostState::current;
  std::list<DeviceCopy*>::iterator registration_;
};

}  // namespace xg::kernels::cuda
