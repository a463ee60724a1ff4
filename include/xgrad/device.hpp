// Where ops run. A program needs none of this to use a GPU; see docs/gpu.md.
#pragma once
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "xgrad/runtime.hpp"
#include "xgrad/shape.hpp"

namespace xg {

namespace kernels::cuda {
struct Tally;
}

enum class Device : std::uint8_t {
  automatic,  ///< Large work goes to a GPU if there is one, and other ops follow their operands.
  cpu,
  cuda,
};

/// Chooses the device for this thread while it lives. Otherwise XGRAD_DEVICE does: auto, cpu or cuda.
class OnDevice {
 public:
  /// `cuda` with no GPU is an Error.
  explicit OnDevice(Device device);
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice();

 private:
  int outer_;
};

bool has_gpu();
/// The GPU and its libraries' versions, or why none can be used.
std::string describe_gpu();

/// Lets float32 convolutions and products on the GPU round their operands to 10 bits. It is off by default.
void allow_tf32(bool allowed);
/// Waits for the GPU to finish what this thread has given it. Only timing needs this.
void synchronize();
/// `release_cached_memory` hands back the GPU's too.
MemoryUse gpu_memory_use();

/// Counts where this thread's ops run while it lives.
class DeviceReport {
 public:
  struct Row {
    std::string op;
    std::string runner;  ///< "CPU", "cuDNN", "cuBLASLt" or "generated kernel".
    Index calls;
  };

  DeviceReport();
  ~DeviceReport();

  std::vector<Row> rows() const;
  Index bytes_to_gpu() const;
  Index bytes_to_host() const;
  Index graph_launches() const;

 private:
  std::unique_ptr<kernels::cuda::Tally> tally_;
};
std::ostream& operator<<(std::ostream& out, const DeviceReport& report);

}  // namespace xg
