// A driver that accepts every kernel, runs none, and counts the launches. cuDNN offers no pointwise engine
// unless a driver loads.
#include "stub_driver.hpp"

#include <array>
#include <cstdint>

namespace {

constexpr int success = 0;
constexpr int stub_library = 34;
constinit LaunchCounts launch_counts;

int return_handle(void** handle) { return *handle = &launch_counts, success; }

}  // namespace

extern "C" {

LaunchCounts* get_launch_counts() { return &launch_counts; }

/// The limits are those of "Technical Specifications per Compute Capability" in CUDA's Programming Guide.
int cuLaunchKernel(void* /*function*/, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z) {
  const auto is_within = [](std::uint64_t count, std::uint64_t limit) { return count > 0 && count <= limit; };
  const bool is_legal = is_within(grid_x, INT32_MAX) && is_within(grid_y, 65535) &&
                        is_within(grid_z, 65535) &&
                        is_within(std::uint64_t{block_x} * block_y * block_z, 1024) && block_z <= 64;
  ++(is_legal ? launch_counts.legal : launch_counts.illegal);
  return success;
}

/// A CUlaunchConfig starts with the six dimensions.
int cuLaunchKernelEx(const std::array<unsigned, 6>* config) {
  const auto& [grid_x, grid_y, grid_z, block_x, block_y, block_z] = *config;
  return cuLaunchKernel(nullptr, grid_x, grid_y, grid_z, block_x, block_y, block_z);
}

int cuDriverGetVersion(int* version) { return *version = 13000, success; }

// clang-format off
#define RETURNS_HANDLE(name) int name(void** handle) { return return_handle(handle); }
#define SUCCEEDS(name) int name() { return success; }
#define FAILS(name) int name() { return stub_library; }

RETURNS_HANDLE(cuCtxGetCurrent) RETURNS_HANDLE(cuKernelGetFunction) RETURNS_HANDLE(cuLibraryGetKernel)
RETURNS_HANDLE(cuLibraryLoadData)
SUCCEEDS(cuCtxGetLimit) SUCCEEDS(cuCtxPopCurrent) SUCCEEDS(cuCtxPushCurrent) SUCCEEDS(cuKernelGetAttribute)
SUCCEEDS(cuKernelSetAttribute) SUCCEEDS(cuLibraryUnload) SUCCEEDS(cuStreamGetCtx)
FAILS(cuInit) FAILS(cuDeviceGet) FAILS(cuDeviceGetCount) FAILS(cuGetErrorName) FAILS(cuGetErrorString)
FAILS(cuLaunchCooperativeKernel) FAILS(cuLibraryLoadFromFile) FAILS(cuLinkAddData) FAILS(cuLinkComplete)
FAILS(cuLinkCreate) FAILS(cuLinkDestroy) FAILS(cuOccupancyMaxPotentialClusterSize)

}
