// Execution plans through cuDNN's backend API.
#pragma once
#include "kernels/cuda/module/handles.hpp"

namespace xg::kernels::cuda {

class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);
  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  Descriptor& set(Name name, Type type, Index count, const void* values);
  template <class T>
  Descriptor& set(Name name, Type type, const T& value) {
    return set(name, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& set(Name name, std::span<const Index> values) {
    return set(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
  }
  Descriptor& set(Name name, const Descriptor& other) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.get());
  }
  Descriptor& finalize();

  /// Returns how many it wrote.
  Index read(Name name, Type type, Index room, void* values) const;

 private:
  // cuDNN holds the addresses of the descriptors that a plan was made from, so copies share one.
  std::shared_ptr<void> handle_;
};

/// The GPU to plan for: one that is present, or one that `properties` describes.
struct Target {
  cudnnHandle_t handle = nullptr;
  const Descriptor* properties = nullptr;
  int architecture;  ///< As in sm_90.
  Index memory_bytes;
};

struct CudnnPlan {
  std::vector<Descriptor> parts;  ///< The last is the plan itself.
  Index engine = 0, workspace_bytes = 0;

  /// The arrays are in the order in which the planning function lists them.
  void execute(cudnnHandle_t handle, std::span<void* const> arrays, void* workspace) const;
};

/// Takes x, y and w. The engine is deterministic, and rounds no operand unless TF32 is allowed.
/// `alignment` is a promise about all of the addresses.
CudnnPlan plan_convolution(const Target& target, const Convolution& convolution, Index alignment);

/// Takes the operands, and then the result. `count` is a multiple of `pointwise_row_length`. The plan needs
/// no workspace.
CudnnPlan plan_pointwise(const Target& target, PointwiseMode mode, Index count, Index alignment);

cudnnDataType_t cudnn_type(DType dtype);

}  // namespace xg::kernels::cuda
