// The GPU that xgrad uses, and the state that its streams share.
#pragma once
#include <optional>

#include "kernels/cuda/module/allocator.hpp"
#include "kernels/cuda/module/compiler.hpp"

namespace xg::kernels::cuda {

/// Makes a GPU the calling thread's current device for a scope. The program may use CUDA on another.
class DeviceGuard {
 public:
  explicit DeviceGuard(int index) noexcept;
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  std::optional<int> previous_index_;
};

struct CudaDevice {
  /// Checks the libraries' versions and selects a GPU.
  CudaDevice();

  /// As in sm_90.
  int get_architecture() const { return (10 * properties.major) + properties.minor; }

  /// Calls `function` with this GPU current. CUDA's libraries allocate memory and report its exhaustion under
  /// many statuses, so after any failure the cache is released and the call is repeated once.
  template <class Function>
  decltype(auto) call_with_retry(const Function& function) {
    const DeviceGuard guard(index);
    try {
      return function();
    } catch (const UnsupportedError&) {
      throw;
    } catch (const DeviceError&) {
      if (allocator.use().cached == 0) throw;
    }
    allocator.release_cached();
    return function();
  }

  int index;
  cudaDeviceProp properties;
  Allocator allocator;
  KernelCache kernels;
};

}  // namespace xg::kernels::cuda
