// A mock of the GPU. Preloaded as libcuda.so.1, it replaces the calls of CUDA, NVRTC, cuDNN and cuBLASLt that
// need one, so the real module and engine run above it. It is as strict as a GPU may be:
//
// - The host cannot read device addresses. New memory is all NaN, and ends at a guard page.
// - A stream runs nothing until it is synchronized, so a missing wait gives a wrong result.
// - A graph's nodes run in a different order each time, and library calls overlap in their workspaces.
// - There are two devices, and each thread has a current one.
// - Every call fails at exit, in a forked child, and after an illegal address.
// - Grids have their limits, loads must be aligned, and cuDNN's tanh is approximate.
//
// XGRAD_MOCK_FAULT names one fault to inject.
#pragma once
#include <cuda_runtime_api.h>

#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string_view>

namespace gpu_mock {

/// For what a real GPU might let pass, and then get wrong.
void require(bool condition, std::string_view message);

/// Where a device address really is. At least `bytes` must be allocated from there on.
std::byte* resolve(const void* address, std::size_t bytes);
/// The same, for a word that may or may not be an address.
std::int64_t resolve_word(std::int64_t word);

inline bool has_fault(std::string_view name) {
  const char* selected = std::getenv("XGRAD_MOCK_FAULT");
  return selected != nullptr && name == selected;
}

/// The error of any call in this process now, and of a launch to `stream` from this thread.
cudaError_t get_status(cudaStream_t stream = nullptr);

void enqueue(cudaStream_t stream, std::function<void()> work);
/// Enqueues a library call as two nodes, and requires that nothing writes its workspace between them.
void enqueue_with_workspace(cudaStream_t stream, void* workspace, std::size_t bytes,
                            std::function<void()> work);

/// To TF32's ten bits.
inline double rounded_if(bool tf32, double x) {
  return tf32 ? std::bit_cast<double>(std::bit_cast<std::uint64_t>(x) >> 42 << 42) : x;
}

}  // namespace gpu_mock
