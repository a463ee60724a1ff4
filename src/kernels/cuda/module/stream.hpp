#pragma once
#include "kernels/cuda/module/device.hpp"
#include "kernels/cuda/module/planner.hpp"
#include "kernels/cuda/module/product.hpp"
#include "kernels/cuda/recent.hpp"

namespace xg::kernels::cuda {

/// A CUDA stream, with library handles and plans of its own. stream.cpp has memory, transfers and graphs,
/// and libraries.cpp has the calls of cuDNN and cuBLASLt.
class CudaStream final : public Stream {
 public:
  explicit CudaStream(CudaDevice& device);

  MemoryHandle allocate(Index bytes) override;
  void will_read(Memory& memory) override;
  void will_write(Memory& memory) override;
  void upload(void* to, const void* from, Index bytes) override;
  void download(void* to, const void* from, Index bytes) override;
  void copy(void* to, const void* from, Index bytes) override;
  void synchronize() override;
  Failure& failure() override { return *static_cast<Failure*>(failure_.get()); }
  void load(const std::string& source) override;
  void launch(const Launch& launch) override;
  std::unique_ptr<Graph> capture(std::span<const std::vector<int>> after,
                                 const std::function<void(std::size_t)>& enqueue) override;
  void replay(Graph& graph) override;

  Algorithm select_algorithm(const Product& product) override;
  Algorithm select_algorithm(const Convolution& convolution) override;
  void multiply(const Product& product, const void* a, const void* b, void* out, void* workspace) override;
  void convolve(const Convolution& convolution, std::array<void*, 3> by_role, void* workspace) override;
  void map(PointwiseMode mode, Index count, std::span<void* const> arrays) override;
  Index dropout_state_bytes() override;
  Index dropout_reserve_bytes(const Dropout& dropout) override;
  void seed_dropout(void* states, std::uint64_t seed) override;
  void drop(const Dropout& dropout, const void* x, void* y, void* states, void* reserve) override;

 private:
  struct Captured;
  using Queue = Owned<cudaStream_t, cudaStreamDestroy>;
  using Pinned = Owned<void*, cudaFreeHost>;
  template <class Plan>
  using Plans = Recent<std::vector<Index>, std::shared_ptr<const Plan>>;

  /// Where work goes now.
  cudaStream_t target() const { return (captured_ != nullptr ? capturer_ : queue_).get(); }
  cudnnHandle_t cudnn();
  void wait_for(cudaStream_t other);
  /// Calls a function that uses CUDA. A capture cannot be retried, since freeing memory would end it.
  decltype(auto) call_on_device(const auto& function) {
    return captured_ != nullptr ? function() : device_.call_with_retry(function);
  }
  /// A graph that is being captured keeps the plan, since the plan owns its kernels.
  void retain_in_graph(std::shared_ptr<const void> plan);
  /// Finds or makes a plan, which stays valid until the next call.
  template <class Plan>
  const Plan& find_plan(Plans<Plan>& plans, const std::vector<Index>& key, const auto& make_plan);
  const ProductPlan& find_plan(const Product& product, Index alignment);
  const CudnnPlan& find_plan(const Convolution& convolution, Index alignment);
  Target get_planning_target();
  Index get_max_batch(const Product& product) const;

  CudaDevice& device_;
  // Other threads record events on the queue, which would draw them into a capture there.
  Queue queue_, capturer_;
  Captured* captured_ = nullptr;
  Owned<cudaEvent_t, cudaEventDestroy> event_;
  Pinned failure_, staging_;
  Index staged_ = 0;

  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  Owned<cublasLtHandle_t, cublasLtDestroy> cublas_;
  Plans<CudnnPlan> convolutions_{512}, maps_{512};
  Plans<ProductPlan> products_{1024};
  MemoryHandle idle_states_;
};

}  // namespace xg::kernels::cuda
