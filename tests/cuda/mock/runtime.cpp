// Memory, streams, events and graphs.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <vector>

#include "device.hpp"

struct CUgraphNode_st {
  std::function<void()> work;
  std::vector<cudaGraphNode_t> after;
  std::vector<cudaGraphNode_t> before{};
};

struct CUgraph_st {
  std::shared_ptr<std::list<CUgraphNode_st>> nodes = std::make_shared<std::list<CUgraphNode_st>>();
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  int device_index = 0;
  std::deque<std::function<void()>> pending;
  std::size_t started = 0;
  std::unique_ptr<CUgraph_st> capture;
  std::vector<cudaGraphNode_t> last;

  void run_until(std::size_t count) {
    while (started < count) {
      const std::function<void()> work = std::move(pending.front());
      pending.pop_front();
      ++started;
      work();
    }
  }
  std::size_t queued() const { return started + pending.size(); }
};

struct CUevent_st {
  cudaStream_t stream = nullptr;
  std::size_t count = 0;
};

namespace gpu_mock {
namespace {

constexpr std::uintptr_t tag = std::uintptr_t{0x7E5D} << 48;
constexpr std::size_t capacity = std::size_t{1} << 30;
constexpr std::size_t page_bytes = 1 << 16;
constexpr int device_count = 2;

thread_local std::optional<int> selected_device;
std::atomic<cudaError_t> sticky_error = cudaSuccess;

/// The pages that end with a block, before its guard page.
std::size_t count_mapped_bytes(std::size_t bytes) {
  return (bytes + page_bytes - 1) / page_bytes * page_bytes;
}

struct Device {
  std::recursive_mutex mutex;
  std::map<std::byte*, std::size_t> blocks;
  std::size_t allocated = 0;
  std::set<cudaStream_t> streams;
  std::mt19937 random{1};
};

Device& device() {
  static Device& only = *new Device;
  return only;
}

struct Locked {
  std::scoped_lock<std::recursive_mutex> lock{device().mutex};
};

void run_graph(std::list<CUgraphNode_st>& nodes) {
  std::map<cudaGraphNode_t, std::size_t> waiting;
  std::vector<cudaGraphNode_t> ready;
  for (CUgraphNode_st& node : nodes) {
    waiting[&node] = node.after.size();
    if (node.after.empty()) ready.push_back(&node);
  }
  // Taking the newest first runs late work, such as an update, as early as it can go.
  const bool newest_first = device().random() % 2 == 0;
  while (!ready.empty()) {
    if (!newest_first) std::swap(ready.back(), ready[device().random() % ready.size()]);
    cudaGraphNode_t node = ready.back();
    ready.pop_back();
    node->work();
    std::ranges::copy_if(node->before, std::back_inserter(ready),
                         [&](cudaGraphNode_t next) { return --waiting[next] == 0; });
  }
}

}  // namespace

void require(bool condition, std::string_view message) {
  if (condition) return;
  std::fprintf(stderr, "mock GPU: %.*s\n", static_cast<int>(message.size()), message.data());
  std::abort();
}

cudaError_t get_status(cudaStream_t stream) {
  static const pid_t initialized_by =
      (std::atexit([] { sticky_error = cudaErrorCudartUnloading; }), getpid());
  if (getpid() != initialized_by) return cudaErrorInitializationError;
  if (stream == nullptr) return sticky_error;
  if (has_fault("illegal_address")) sticky_error = cudaErrorIllegalAddress;
  return stream->device_index != selected_device.value_or(0) ? cudaErrorInvalidResourceHandle
                                                             : sticky_error.load();
}

std::byte* resolve(const void* address, std::size_t bytes) {
  const Locked locked;
  auto* start = reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(address) ^ tag);
  const auto after = device().blocks.upper_bound(start);
  require(
      after != device().blocks.begin() && start + bytes <= std::prev(after)->first + std::prev(after)->second,
      "this is not device memory");
  return start;
}

std::int64_t resolve_word(std::int64_t word) {
  return word >> 48 == tag >> 48 ? reinterpret_cast<std::int64_t>(resolve(reinterpret_cast<void*>(word), 1))
                                 : word;
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
  const Locked locked;
  require(stream != nullptr, "work went to the default stream");
  if (stream->capture == nullptr) return stream->pending.push_back(std::move(work));
  CUgraphNode_st& node = stream->capture->nodes->emplace_back(CUgraphNode_st{std::move(work), stream->last});
  for (cudaGraphNode_t earlier : node.after) earlier->before.push_back(&node);
  stream->last = {&node};
}

void enqueue_with_workspace(cudaStream_t stream, void* workspace, std::size_t bytes,
                            std::function<void()> work) {
  if (bytes == 0) return enqueue(stream, std::move(work));
  static std::atomic<std::uint8_t> call_count = 0;
  const auto token = static_cast<std::byte>(0x80 | call_count++);
  require(reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0, "a workspace is not aligned");
  enqueue(stream, [=] { std::memset(resolve(workspace, bytes), static_cast<int>(token), bytes); });
  enqueue(stream, [=] {
    const std::byte* start = resolve(workspace, bytes);
    require(start[0] == token && start[bytes - 1] == token, "two calls used a workspace at once");
    work();
    require(start[0] == token && start[bytes - 1] == token, "a result overlaps its workspace");
  });
}

}  // namespace gpu_mock

using namespace gpu_mock;

#define RETURN_IF_FAILED(...) \
  if (const cudaError_t status = get_status(__VA_ARGS__)) return status

extern "C" int cuCtxGetCurrent(void** context) {
  return *context = selected_device ? &selected_device : nullptr, 0;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return has_fault("driver") ? cudaErrorInsufficientDriver : (*count = device_count, get_status());
}
cudaError_t cudaGetDevice(int* index) { return *index = selected_device.value_or(0), get_status(); }
cudaError_t cudaSetDevice(int index) {
  return index < 0 || index >= device_count ? cudaErrorInvalidDevice
                                            : (selected_device = index, get_status());
}
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* version) { return cudaDriverGetVersion(version); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {};
  std::ranges::copy("mock", properties->name);
  properties->major = has_fault("sm_100") ? 10 : has_fault("sm_120") ? 12 : 9;
  properties->totalGlobalMem = capacity;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, std::size_t bytes) {
  RETURN_IF_FAILED();
  const Locked locked;
  for (cudaStream_t stream : device().streams)
    require(stream->device_index == selected_device.value_or(0), "memory was allocated on another device");
  bytes = (bytes + 255) / 256 * 256;
  if (has_fault("allocation") || bytes > capacity - device().allocated) return cudaErrorMemoryAllocation;
  const std::size_t mapped_bytes = count_mapped_bytes(bytes);
  void* pages = mmap(nullptr, mapped_bytes + page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages, mapped_bytes, PROT_READ | PROT_WRITE);
  std::byte* block = static_cast<std::byte*>(std::memset(pages, 0xFF, mapped_bytes)) + mapped_bytes - bytes;
  device().blocks[block] = bytes;
  device().allocated += bytes;
  *address = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(block) | tag);
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  RETURN_IF_FAILED();
  const Locked locked;
  cudaDeviceSynchronize();
  const auto block = device().blocks.extract(resolve(address, 0));
  const std::size_t mapped_bytes = count_mapped_bytes(block.mapped());
  device().allocated -= block.mapped();
  munmap(block.key() + block.mapped() - mapped_bytes, mapped_bytes + page_bytes);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** address, std::size_t bytes, unsigned /*flags*/) {
  return *address = std::malloc(bytes), cudaSuccess;
}
cudaError_t cudaFreeHost(void* address) { return std::free(address), cudaSuccess; }

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  RETURN_IF_FAILED();
  enqueue(stream, [=] {
    std::memcpy(kind == cudaMemcpyDeviceToHost ? to : resolve(to, bytes),
                kind == cudaMemcpyHostToDevice ? from : resolve(from, bytes), bytes);
  });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const Locked locked;
  device().streams.insert(*stream = new CUstream_st);
  (*stream)->device_index = selected_device.value_or(0);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  RETURN_IF_FAILED();
  const Locked locked;
  require(stream->capture == nullptr, "somebody waited for a stream that is capturing");
  stream->run_until(stream->queued());
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  RETURN_IF_FAILED();
  const Locked locked;
  std::ranges::for_each(device().streams, cudaStreamSynchronize);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return *event = new CUevent_st, cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Locked locked;
  require(stream->capture == nullptr, "an event was drawn into a capture");
  *event = {stream, stream->queued()};
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  enqueue(stream, [recorded = *event] { recorded.stream->run_until(recorded.count); });
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  RETURN_IF_FAILED(stream);
  const Locked locked;
  if (stream->capture != nullptr) return cudaErrorIllegalState;
  stream->capture = std::make_unique<CUgraph_st>();
  stream->last.clear();
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* /*id*/, cudaGraph_t* /*graph*/,
                                     const cudaGraphNode_t** nodes, const cudaGraphEdgeData** /*edges*/,
                                     std::size_t* count) {
  *status = stream->capture != nullptr ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  *nodes = stream->last.data();
  *count = stream->last.size();
  return cudaSuccess;
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* nodes,
                                                const cudaGraphEdgeData* /*edges*/, std::size_t count,
                                                unsigned flags) {
  if (stream->capture == nullptr || flags != cudaStreamSetCaptureDependencies ||
      std::set(nodes, nodes + count).size() != count)
    return cudaErrorInvalidValue;
  stream->last.assign(nodes, nodes + count);
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const Locked locked;
  *graph = stream->capture.release();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  if (has_fault("graph")) return cudaErrorMemoryAllocation;
  return *executable = new CUgraphExec_st{*graph}, cudaSuccess;
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return delete executable, cudaSuccess; }

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  RETURN_IF_FAILED(stream);
  enqueue(stream, [nodes = executable->nodes] { run_graph(*nodes); });
  return cudaSuccess;
}
