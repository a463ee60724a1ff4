#include "kernels/cuda/module/device.hpp"

#include <dlfcn.h>

#include <cstdlib>

namespace xg::kernels::cuda {
namespace {

void check_library_versions() {
  // Earlier versions are known to give wrong convolutions with no error.
  constexpr std::size_t min_cudnn_version = 91900;
  if (cudnnGetVersion() < min_cudnn_version || cudnnGetVersion() / 10000 != CUDNN_MAJOR) {
    throw_error("cudnn", "the version must be {} or a later {}.x, got {}", min_cudnn_version, CUDNN_MAJOR,
                cudnnGetVersion());
  }
  // cuDNN has one soname for all versions of CUDA.
  if (cudnnGetCudartVersion() / 1000 != CUDART_VERSION / 1000) {
    throw_error("cudnn", "the library must be built for CUDA {}, got one for CUDA {}", CUDART_VERSION / 1000,
                cudnnGetCudartVersion() / 1000);
  }
}

/// The runtime reports device 0 for a thread that has selected none. Only the driver knows the difference.
bool has_selected_device(int current_index) {
  static const auto get_context =
      reinterpret_cast<int (*)(void**)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuCtxGetCurrent"));
  void* context = nullptr;
  return current_index != 0 || (get_context(&context) == 0 && context != nullptr);
}

/// This process's index among the ranks of its machine, as an MPI launcher or Slurm sets it.
int get_local_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const char* value = std::getenv(name)) return std::max(std::atoi(value), 0);
  }
  return 0;
}

int select_gpu() {
  int gpu_count = 0;
  check(cudaGetDeviceCount(&gpu_count), "count the GPUs");
  if (gpu_count == 0) throw_error("cuda", "the driver reports no GPU");
  check_library_versions();
  int index = 0;
  check(cudaGetDevice(&index), "get the current GPU");
  return has_selected_device(index) ? index : get_local_rank() % gpu_count;
}

cudaDeviceProp get_properties(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "get the GPU's properties");
  return properties;
}

}  // namespace

// A failure here makes the guarded call fail too, so statuses are not checked.
DeviceGuard::DeviceGuard(int index) noexcept {
  int current_index = index;
  cudaGetDevice(&current_index);
  if (current_index == index) return;
  // Restoring a device that the thread never selected would create a context on it.
  if (has_selected_device(current_index)) previous_index_ = current_index;
  cudaSetDevice(index);
}

DeviceGuard::~DeviceGuard() {
  if (previous_index_) cudaSetDevice(*previous_index_);
}

CudaDevice::CudaDevice()
    : index(select_gpu()), properties(get_properties(index)), kernels(get_architecture()) {}

}  // namespace xg::kernels::cuda
