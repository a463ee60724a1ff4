#include "kernels/cuda/gpu.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdlib>
#include <utility>

#include "kernels/cuda/device_copy.hpp"
#include "kernels/cuda/self_check.hpp"

namespace xg::kernels::cuda {
namespace {

struct OpenResult {
  Backend* backend = nullptr;
  std::string unavailable_reason{};
};

OpenResult& get_open_result();

/// The GPU's values have been copied to the host, which takes over.
void close_gpu(State state, std::string_view reason) {
  process_state = state;
  DeviceCopy::adopt_backups();
  get_open_result().unavailable_reason = reason;
  std::exchange(get_open_result().backend, nullptr)->close();
}

void install_process_handlers() {
  // Handlers run in reverse order, so this one runs before CUDA's.
  std::atexit([] {
    if (!is_open()) return;
    DeviceCopy::back_up_all();
    close_gpu(State::exiting, "the process is exiting");
  });
  pthread_atfork(
      [] {
        if (is_open()) DeviceCopy::back_up_all();
      },
      [] {
        if (is_open()) DeviceCopy::discard_backups();
      },
      [] {
        if (is_open()) close_gpu(State::forked, "CUDA does not work in a child after fork");
      });
}

OpenResult open_gpu() {
  if (!has_driver()) return {.unavailable_reason = "there is no NVIDIA driver: libcuda.so.1 does not load"};
  void* module = dlopen(XGRAD_CUDA_MODULE, RTLD_NOW);
  if (module == nullptr) {
    return {.unavailable_reason = std::string("xgrad's CUDA module does not load (") + dlerror() +
                                  "); build with -Dcuda=enabled"};
  }
  try {
    Backend* opened = reinterpret_cast<decltype(&xgrad_open_cuda)>(dlsym(module, "xgrad_open_cuda"))();
    run_self_check(opened->stream());
    was_opened = true;
    install_process_handlers();
    return {opened};
  } catch (const Error& error) {
    return {.unavailable_reason = error.what()};
  }
}

OpenResult& get_open_result() {
  static OpenResult& result =
      *new OpenResult(open_gpu());  // Never destroyed: static destructors may call ops.
  return result;
}

}  // namespace

bool has_driver() {
  static const bool found = dlopen("libcuda.so.1", RTLD_LAZY) != nullptr;
  return found;
}

Backend* backend() { return get_open_result().backend; }

const std::string& get_unavailable_reason() { return get_open_result().unavailable_reason; }

Stream& stream() {
  if (backend() == nullptr) throw DeviceError("[device] no GPU can be used: " + get_unavailable_reason());
  return backend()->stream();
}

Tally*& tally() {
  static constinit thread_local Tally* innermost = nullptr;
  return innermost;
}

void upload(void* to, const void* from, Index bytes) {
  stream().upload(to, from, bytes);
  count([&](Tally& open) { open.uploaded += bytes; });
}

void download(void* to, const void* from, Index bytes) {
  stream().download(to, from, bytes);
  count([&](Tally& open) { open.downloaded += bytes; });
}

}  // namespace xg::kernels::cuda
