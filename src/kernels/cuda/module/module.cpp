// The module's entry point, and the pool of streams from which each thread takes one.
#include <list>
#include <utility>

#include "kernels/cuda/module/stream.hpp"

namespace xg::kernels::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  std::string description() const override {
    int driver = 0;
    int runtime = 0;
    check(cudaDriverGetVersion(&driver), "get the driver's version");
    check(cudaRuntimeGetVersion(&runtime), "get the runtime's version");
    return std::format("{}, device {}, sm_{}, {} MiB, driver {}, runtime {}, cuDNN {}, cuBLASLt {}",
                       +device_.properties.name, device_.index, device_.get_architecture(),
                       device_.properties.totalGlobalMem >> 20, driver, runtime, cudnnGetVersion(),
                       cublasLtGetVersion());
  }

  Stream& stream() override {
    if (thread_stream == nullptr) device_.call_with_retry([&] { acquire_stream(); });
    return *thread_stream;
  }

  MemoryUse memory_use() override { return device_.allocator.use(); }
  void release_cached_memory() override {
    const DeviceGuard guard(device_.index);
    device_.allocator.release_cached();
  }
  void close() override { leaks_handles = true; }

 private:
  void acquire_stream() {
    // The libraries need a context, which a new thread has only after this call.
    check(cudaSetDevice(device_.index), "use the GPU");
    const std::scoped_lock lock(mutex_);
    if (idle_streams_.empty()) idle_streams_.emplace_back(device_);
    active_streams_.splice(active_streams_.begin(), idle_streams_, idle_streams_.begin());
    thread_stream = &active_streams_.front();
    using Releaser = decltype([](CudaBackend* backend) { backend->release_stream(); });
    thread_local const std::unique_ptr<CudaBackend, Releaser> release_at_thread_exit(this);
  }

  /// Blocks refer to the streams that used them, so a stream outlives its thread.
  void release_stream() {
    const std::scoped_lock lock(mutex_);
    idle_streams_.splice(idle_streams_.begin(), active_streams_,
                         std::ranges::find(active_streams_, std::exchange(thread_stream, nullptr),
                                           [](CudaStream& stream) { return &stream; }));
  }

  static inline thread_local CudaStream* thread_stream = nullptr;

  CudaDevice device_;
  std::mutex mutex_;
  std::list<CudaStream> idle_streams_, active_streams_;
};

}  // namespace
}  // namespace xg::kernels::cuda

xg::kernels::cuda::Backend* xgrad_open_cuda() { return new xg::kernels::cuda::CudaBackend; }
