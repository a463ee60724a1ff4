// Descriptions of GPUs, for which cuDNN plans with no device.
#pragma once
#include "kernels/cuda/module/planner.hpp"

namespace xg::kernels::cuda {

struct Card {
  std::string_view name;
  int architecture, multiprocessor_count, blocks_per_multiprocessor, threads_per_multiprocessor;
  Index shared_bytes, memory_bytes, cache_bytes;

  Descriptor make_descriptor() const {
    const std::string json = std::format(
        R"({{"deviceName": "{}", "deviceVer": {}, "multiProcessorCount": {}, "maxCtasPerSM": {},
        "maxThreadsPerSM": {}, "maxSharedMemoryPerBlockOptin": {}, "reservedSharedMemoryPerBlock": {},
        "totalGlobalMem": {}, "l2CacheSize": {}, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0,
        "warpSize": 32, "maxThreadsPerBlock": 1024, "maxSharedMemoryPerBlock": 49152,
        "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "smClockRateKHz": 1980000,
        "memClockRateKHz": 2619000, "memoryBusWidth": 5120, "supportCoopLaunch": 1, "isTccDriver": 0,
        "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535]}})",
        name, 10 * architecture, multiprocessor_count, blocks_per_multiprocessor, threads_per_multiprocessor,
        shared_bytes, architecture < 80 ? 0 : 1024, memory_bytes, cache_bytes);
    return Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
        .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(json), json.data())
        .finalize();
  }

  /// `properties` outlives the result.
  Target make_target(const Descriptor& properties) const {
    return {.properties = &properties, .architecture = architecture, .memory_bytes = memory_bytes};
  }
};

inline constexpr Card h100{"NVIDIA H100 80GB HBM3", 90, 132, 32, 2048, 232448, 84942979072, 52428800};

inline constexpr std::array cards{
    Card{"Tesla T4", 75, 40, 16, 1024, 65536, 15835660288, 4194304},
    Card{"NVIDIA A100-SXM4-80GB", 80, 108, 32, 2048, 166912, 85097971712, 41943040},
    Card{"NVIDIA GeForce RTX 3090", 86, 82, 16, 1536, 101376, 25447170048, 6291456},
    Card{"NVIDIA GeForce RTX 4090", 89, 128, 24, 1536, 101376, 25393692672, 75497472},
    h100,
    Card{"NVIDIA B200", 100, 148, 32, 2048, 232448, 191503007744, 132644864},
    Card{"NVIDIA GeForce RTX 5090", 120, 170, 24, 1536, 101376, 33669513216, 100663296}};

}  // namespace xg::kernels::cuda
