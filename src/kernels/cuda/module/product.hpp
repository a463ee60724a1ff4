// Matrix products through cuBLASLt.
#pragma once
#include "kernels/cuda/module/handles.hpp"

namespace xg::kernels::cuda {

class ProductPlan {
 public:
  /// `alignment` is a promise about the addresses of all of the matrices. `architecture` is as in sm_90.
  ProductPlan(cublasLtHandle_t handle, const Product& product, Index alignment, int architecture);

  /// The first candidate's id, with workspace for any candidate.
  Algorithm get_algorithm() const;
  void execute(cublasLtHandle_t handle, const void* a, const void* b, void* out, void* workspace,
               cudaStream_t stream) const;

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  DType dtype_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Layout a_, b_, out_;
  std::vector<cublasLtMatmulHeuristicResult_t> candidates_;  // The fastest first.
};

}  // namespace xg::kernels::cuda
