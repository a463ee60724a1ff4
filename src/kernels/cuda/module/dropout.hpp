#pragma once
#include "kernels/cuda/module/handles.hpp"

namespace xg::kernels::cuda {

/// One forward call of cuDNN's dropout and its derivatives. The reserve space is the mask, so no two
/// forward calls may share one.
class DropoutConfig {
 public:
  using ReserveSpace = std::shared_ptr<std::byte>;

  /// `states` were seeded before, and are not seeded again. `reserve` holds `reserve_bytes(dropout)`.
  DropoutConfig(cudnnHandle_t handle, const Dropout& dropout, void* states, ReserveSpace reserve);

  static Index state_bytes(cudnnHandle_t handle);
  static Index reserve_bytes(const Dropout& dropout);
  /// Slow, and so done once for a seed.
  static void seed(cudnnHandle_t handle, void* states, std::uint64_t seed);

  cudnnDropoutDescriptor_t descriptor() const { return descriptor_.get(); }
  const ReserveSpace& reserve_space() const { return reserve_; }
  ReserveSpace release_reserve_space() { return std::move(reserve_); }

  /// Draws the mask, and applies it.
  void forward(const void* x, void* y) const;
  /// Applies the mask again. It is linear and its own transpose, so this gives every derivative.
  void backward(const void* g, void* dx) const;

 private:
  cudnnHandle_t handle_;
  Owned<cudnnDropoutDescriptor_t, cudnnDestroyDropoutDescriptor> descriptor_;
  Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> row_;
  ReserveSpace reserve_;
  Index reserve_bytes_;
};

}  // namespace xg::kernels::cuda
