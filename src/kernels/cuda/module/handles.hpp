// Statuses become Errors, and handles get owners.
#pragma once
#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <nvrtc.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <format>
#include <memory>
#include <string>

#include "kernels/cuda/backend.hpp"

namespace xg::kernels::cuda {

/// "[library] " and the formatted text. It is not inline, since std::format takes seconds to compile.
std::string format_message(std::string_view library, std::string_view format, std::format_args arguments);

template <class ErrorType = DeviceError, class... Arguments>
[[noreturn]] void throw_error(std::string_view library, std::format_string<const Arguments&...> format,
                              const Arguments&... arguments) {
  throw ErrorType(format_message(library, format.get(), std::make_format_args(arguments...)));
}

/// The status's name, and cuDNN's detail about this thread's last failure.
std::string describe(cudnnStatus_t status);

// Each throws a DeviceError for a failure. `operation` follows "cannot" in the message.
void check(cudaError_t status, std::string_view operation);
void check(cudnnStatus_t status, std::string_view operation);
void check(cublasStatus_t status, std::string_view operation);
void check(nvrtcResult status, std::string_view operation);

/// Set by `Backend::close`.
inline std::atomic<bool> leaks_handles = false;

template <auto destroy>
struct Destroy {
  void operator()(auto* handle) const {
    if (!leaks_handles) destroy(handle);
  }
};

template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

/// Calls a function whose first argument receives a new handle.
template <class Owner, class Create, class... Arguments>
Owner created(std::string_view operation, const Create& create, Arguments... arguments) {
  typename Owner::pointer handle = nullptr;
  check(create(&handle, arguments...), operation);
  return Owner(handle);
}

}  // namespace xg::kernels::cuda
