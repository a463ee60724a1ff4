#include "kernels/cuda/module/handles.hpp"

namespace xg::kernels::cuda {

std::string format_message(std::string_view library, std::string_view format, std::format_args arguments) {
  return std::format("[{}] {}", library, std::vformat(format, arguments));
}

std::string describe(cudnnStatus_t status) {
  std::array<char, 2048> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  return std::format("{}. {}", cudnnGetErrorString(status), detail.data());
}

void check(cudaError_t status, std::string_view operation) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Otherwise the next library call would report it again.
  throw_error("cuda", "cannot {}: {}", operation, cudaGetErrorString(status));
}

void check(cudnnStatus_t status, std::string_view operation) {
  if (status != CUDNN_STATUS_SUCCESS) throw_error("cudnn", "cannot {}: {}", operation, describe(status));
}

void check(cublasStatus_t status, std::string_view operation) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw_error("cublas", "cannot {}: {}", operation, cublasLtGetStatusString(status));
}

void check(nvrtcResult status, std::string_view operation) {
  if (status != NVRTC_SUCCESS) throw_error("nvrtc", "cannot {}: {}", operation, nvrtcGetErrorString(status));
}

}  // namespace xg::kernels::cuda
