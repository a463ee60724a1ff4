#include "kernels/cuda/module/dropout.hpp"

#include "kernels/cuda/module/planner.hpp"

namespace xg::kernels::cuda {
namespace {

auto new_descriptor() {
  return created<Owned<cudnnDropoutDescriptor_t, cudnnDestroyDropoutDescriptor>>(
      "describe dropout", cudnnCreateDropoutDescriptor);
}

auto row_of(const Dropout& dropout) {
  auto row = created<Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>>(
      "describe a tensor", cudnnCreateTensorDescriptor);
  check(cudnnSetTensor4dDescriptor(row.get(), CUDNN_TENSOR_NCHW, cudnn_type(dropout.dtype), 1, 1, 1,
                                   static_cast<int>(dropout.count)),
        "describe a tensor");
  return row;
}

}  // namespace

DropoutConfig::DropoutConfig(cudnnHandle_t handle, const Dropout& dropout, void* states, ReserveSpace reserve)
    : handle_(handle),
      descriptor_(new_descriptor()),
      row_(row_of(dropout)),
      reserve_(std::move(reserve)),
      reserve_bytes_(reserve_bytes(dropout)) {
  check(cudnnRestoreDropoutDescriptor(descriptor(), handle, static_cast<float>(dropout.rate), states,
                                      state_bytes(handle), 0),
        "attach dropout's states");
}

Index DropoutConfig::state_bytes(cudnnHandle_t handle) {
  std::size_t bytes = 0;
  check(cudnnDropoutGetStatesSize(handle, &bytes), "size dropout's states");
  return static_cast<Index>(bytes);
}

Index DropoutConfig::reserve_bytes(const Dropout& dropout) {
  std::size_t bytes = 0;
  check(cudnnDropoutGetReserveSpaceSize(row_of(dropout).get(), &bytes), "size dropout's reserve space");
  return static_cast<Index>(bytes);
}

void DropoutConfig::seed(cudnnHandle_t handle, void* states, std::uint64_t seed) {
  check(cudnnSetDropoutDescriptor(new_descriptor().get(), handle, 0.5F, states, state_bytes(handle), seed),
        "seed dropout's states");
}

void DropoutConfig::forward(const void* x, void* y) const {
  check(cudnnDropoutForward(handle_, descriptor(), row_.get(), x, row_.get(), y, reserve_.get(),
                            reserve_bytes_),
        "run dropout");
}

void DropoutConfig::backward(const void* g, void* dx) const {
  check(cudnnDropoutBackward(handle_, descriptor(), row_.get(), g, row_.get(), dx, reserve_.get(),
                             reserve_bytes_),
        "run dropout backwards");
}

}  // namespace xg::kernels::cuda
