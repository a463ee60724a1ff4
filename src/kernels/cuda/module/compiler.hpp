// Kernels from source, through NVRTC.
#pragma once
#include <mutex>
#include <unordered_map>

#include "kernels/cuda/module/handles.hpp"

namespace xg::kernels::cuda {

/// Machine code for an architecture such as 90. This needs no GPU.
std::vector<char> compile_kernel(const std::string& source, int architecture);

/// Sources hold no sizes, so there are few of them, and none is ever dropped.
class KernelCache {
 public:
  /// An Error if NVRTC does not know the architecture.
  explicit KernelCache(int architecture);
  /// The source follows prelude.cuh.
  cudaKernel_t find(const std::string& source);

 private:
  struct Entry {
    std::vector<char> code;
    Owned<cudaLibrary_t, cudaLibraryUnload> library;
    cudaKernel_t kernel = nullptr;
  };

  int architecture_;
  std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace xg::kernels::cuda
