#include "kernels/cuda/module/stream.hpp"

#include <cstring>
#include <utility>

namespace xg::kernels::cuda {
namespace {

constexpr Index staging_bytes = 8 << 20;

using Nodes = std::vector<cudaGraphNode_t>;

/// What the next captured work would come after.
Nodes last_nodes(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count),
        "follow a capture");
  if (status != cudaStreamCaptureStatusActive)
    throw_error("cuda", "a library call ended the capture of a graph");
  return {nodes, nodes + count};
}

void continue_after(cudaStream_t stream, Nodes nodes) {
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  check(cudaStreamUpdateCaptureDependencies(stream, nodes.data(), nullptr, nodes.size(),
                                            cudaStreamSetCaptureDependencies),
        "order a capture");
}

void capture_pieces(cudaStream_t stream, std::span<const std::vector<int>> after,
                    const std::function<void(std::size_t)>& enqueue) {
  std::vector<Nodes> ends(after.size());
  std::vector<bool> is_followed(after.size());
  for (std::size_t i = 0; i < after.size(); ++i) {
    Nodes before;
    for (const int earlier : after[i]) {
      before.insert(before.end(), ends[earlier].begin(), ends[earlier].end());
      is_followed[earlier] = true;
    }
    continue_after(stream, std::move(before));
    enqueue(i);
    ends[i] = last_nodes(stream);
  }
  Nodes leaves;
  for (std::size_t i = 0; i < after.size(); ++i) {
    if (!is_followed[i]) leaves.insert(leaves.end(), ends[i].begin(), ends[i].end());
  }
  continue_after(stream, std::move(leaves));
}

}  // namespace

struct CudaStream::Captured : Graph {
  std::vector<std::shared_ptr<const void>> plans;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
  cudaStream_t last_queue = nullptr;

  Captured() = default;
  Captured(const Captured&) = delete;
  Captured& operator=(const Captured&) = delete;
  /// A plan's kernels are unloaded with it, so it must outlast the last replay.
  ~Captured() override {
    if (last_queue != nullptr && !leaks_handles) cudaStreamSynchronize(last_queue);
  }
};

CudaStream::CudaStream(CudaDevice& device)
    : device_(device),
      queue_(created<Queue>("create a stream", cudaStreamCreateWithFlags, cudaStreamNonBlocking)),
      capturer_(created<Queue>("create a stream", cudaStreamCreateWithFlags, cudaStreamNonBlocking)),
      event_(created<decltype(event_)>("create an event", cudaEventCreateWithFlags, cudaEventDisableTiming)),
      failure_(created<Pinned>("pin memory", cudaHostAlloc, sizeof(Failure), cudaHostAllocMapped)),
      staging_(created<Pinned>("pin memory", cudaHostAlloc, staging_bytes, cudaHostAllocDefault)),
      cudnn_(created<decltype(cudnn_)>("start cuDNN", cudnnCreate)),
      cublas_(created<decltype(cublas_)>("start cuBLASLt", cublasLtCreate)) {
  failure() = {};
}

MemoryHandle CudaStream::allocate(Index bytes) {
  MemoryHandle block = call_on_device([&] { return device_.allocator.take(queue_.get(), bytes); });
  will_write(*block);
  return block;
}

void CudaStream::wait_for(cudaStream_t other) {
  if (other == queue_.get()) return;
  const DeviceGuard guard(device_.index);
  check(cudaEventRecord(event_.get(), other), "record an event");
  check(cudaStreamWaitEvent(queue_.get(), event_.get(), 0), "wait for an event");
}

void CudaStream::will_read(Memory& memory) {
  auto& block = static_cast<Block&>(memory);
  const std::scoped_lock lock(block.mutex);
  if (std::ranges::count(block.users, queue_.get()) > 0) return;
  wait_for(block.users.front());
  block.users.push_back(queue_.get());
}

void CudaStream::will_write(Memory& memory) {
  auto& block = static_cast<Block&>(memory);
  const std::scoped_lock lock(block.mutex);
  for (cudaStream_t user : block.users) wait_for(user);
  block.users.assign(1, queue_.get());
}

// Small uploads go through pinned memory, and so wait for nothing until that is used up.
void CudaStream::upload(void* to, const void* from, Index bytes) {
  const DeviceGuard guard(device_.index);
  const bool is_staged = bytes <= staging_bytes / 2;
  if (is_staged) {
    if (staged_ + bytes > staging_bytes) synchronize();
    from = std::memcpy(static_cast<std::byte*>(staging_.get()) + staged_, from, bytes);
    staged_ += (bytes + 255) / 256 * 256;
  }
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, queue_.get()), "copy to the GPU");
  if (!is_staged) synchronize();
}

void CudaStream::download(void* to, const void* from, Index bytes) {
  const DeviceGuard guard(device_.index);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, queue_.get()), "copy from the GPU");
  synchronize();
}

void CudaStream::copy(void* to, const void* from, Index bytes) {
  const DeviceGuard guard(device_.index);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, target()), "copy within the GPU");
}

void CudaStream::synchronize() {
  const DeviceGuard guard(device_.index);
  check(cudaStreamSynchronize(queue_.get()), "finish the GPU's work");
  staged_ = 0;
}

void CudaStream::load(const std::string& source) {
  call_on_device([&] { device_.kernels.find(source); });
}

void CudaStream::launch(const Launch& launch) {
  void* words = const_cast<Index*>(launch.words.data());
  call_on_device([&] {
    check(cudaLaunchKernel(static_cast<const void*>(device_.kernels.find(launch.source)),
                           dim3(static_cast<unsigned>(launch.blocks)),
                           dim3(static_cast<unsigned>(launch.threads)), &words, 0, target()),
          "launch a kernel");
  });
}

void CudaStream::retain_in_graph(std::shared_ptr<const void> plan) {
  if (captured_ != nullptr) captured_->plans.push_back(std::move(plan));
}

std::unique_ptr<Graph> CudaStream::capture(std::span<const std::vector<int>> after,
                                           const std::function<void(std::size_t)>& enqueue) {
  auto captured = std::make_unique<Captured>();
  const DeviceGuard guard(device_.index);
  const std::shared_lock no_freeing(device_.allocator.capturing);
  // The relaxed mode lets libraries load kernels, and leaves other threads alone.
  check(cudaStreamBeginCapture(capturer_.get(), cudaStreamCaptureModeRelaxed), "begin a capture");
  captured_ = captured.get();
  std::exception_ptr error;
  try {
    capture_pieces(capturer_.get(), after, enqueue);
  } catch (...) {
    error = std::current_exception();
  }
  captured_ = nullptr;
  cudaGraph_t handle = nullptr;
  const cudaError_t status = cudaStreamEndCapture(capturer_.get(), &handle);
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(handle);
  if (error != nullptr) {
    cudaGetLastError();
    std::rethrow_exception(error);
  }
  check(status, "end a capture");
  captured->executable =
      created<decltype(captured->executable)>("instantiate a graph", cudaGraphInstantiate, handle, 0ULL);
  return captured;
}

void CudaStream::replay(Graph& graph) {
  auto& captured = static_cast<Captured&>(graph);
  if (cudaStream_t last = std::exchange(captured.last_queue, queue_.get())) wait_for(last);
  call_on_device([&] { check(cudaGraphLaunch(captured.executable.get(), queue_.get()), "launch a graph"); });
}

}  // namespace xg::kernels::cuda
