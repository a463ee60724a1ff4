// cuBLASLt is column-major, so it is asked for the transposed result: transpose(b) @ transpose(a).
#include "kernels/cuda/module/product.hpp"

namespace xg::kernels::cuda {
namespace {

template <class Set, class Handle, class Name, class T>
void set(const Set& setter, const Handle& handle, Name name, T value) {
  check(setter(handle.get(), name, &value, sizeof value), "set an attribute");
}

int get_algorithm_id(const cublasLtMatmulHeuristicResult_t& candidate) {
  int id = 0;
  std::size_t bytes = 0;
  check(
      cublasLtMatmulAlgoConfigGetAttribute(&candidate.algo, CUBLASLT_ALGO_CONFIG_ID, &id, sizeof id, &bytes),
      "get an algorithm's id");
  return id;
}

/// By cuBLAS's release notes, algorithm 66 can give wrong results beside another kernel, as in a graph.
bool is_faulty(int algorithm_id, int architecture) {
  return algorithm_id == 66 && architecture >= 100 && architecture < 120 && cublasLtGetVersion() < 130500;
}

}  // namespace

ProductPlan::ProductPlan(cublasLtHandle_t handle, const Product& product, Index alignment, int architecture)
    : dtype_(product.dtype) {
  const cudaDataType_t type = dtype_ == DType::f64 ? CUDA_R_64F : CUDA_R_32F;
  const cublasComputeType_t single = product.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  operation_ = created<decltype(operation_)>("describe a product", cublasLtMatmulDescCreate,
                                             dtype_ == DType::f64 ? CUBLAS_COMPUTE_64F : single, type);
  set(cublasLtMatmulDescSetAttribute, operation_, CUBLASLT_MATMUL_DESC_TRANSA,
      product.b.row_major ? CUBLAS_OP_N : CUBLAS_OP_T);
  set(cublasLtMatmulDescSetAttribute, operation_, CUBLASLT_MATMUL_DESC_TRANSB,
      product.a.row_major ? CUBLAS_OP_N : CUBLAS_OP_T);

  const auto layout = [&](const Product::Matrix& matrix, Index rows, Index columns) {
    if (matrix.row_major) std::swap(rows, columns);
    auto described =
        created<Layout>("describe a matrix", cublasLtMatrixLayoutCreate, type, rows, columns, matrix.leading);
    set(cublasLtMatrixLayoutSetAttribute, described, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
        static_cast<std::int32_t>(product.batch));
    set(cublasLtMatrixLayoutSetAttribute, described, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
        matrix.batch_step);
    return described;
  };
  a_ = layout(product.a, product.rows, product.depth);
  b_ = layout(product.b, product.depth, product.columns);
  out_ = layout({true, product.columns, product.rows * product.columns}, product.rows, product.columns);

  const auto preference = created<Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>>(
      "describe preferences", cublasLtMatmulPreferenceCreate);
  set(cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
      std::uint64_t{32} << 20);
  // Partial sums then meet in the workspace, in a fixed order.
  set(cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto name :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
    set(cublasLtMatmulPreferenceSetAttribute, preference, name, static_cast<std::uint32_t>(alignment));
  constexpr int max_candidate_count = 4;
  candidates_.resize(max_candidate_count);
  int candidate_count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle, operation_.get(), b_.get(), a_.get(), out_.get(), out_.get(), preference.get(),
      max_candidate_count, candidates_.data(), &candidate_count);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status, "choose an algorithm");
  candidates_.resize(candidate_count);
  std::erase_if(candidates_,
                [&](const auto& candidate) { return is_faulty(get_algorithm_id(candidate), architecture); });
  if (candidates_.empty()) {
    throw_error<UnsupportedError>("cublas", "no algorithm multiplies {0} x {1} by {1} x {2}", product.rows,
                                  product.depth, product.columns);
  }
}

Algorithm ProductPlan::get_algorithm() const {
  const auto largest = std::ranges::max(candidates_, {}, &cublasLtMatmulHeuristicResult_t::workspaceSize);
  return {get_algorithm_id(candidates_.front()), static_cast<Index>(largest.workspaceSize)};
}

void ProductPlan::execute(cublasLtHandle_t handle, const void* a, const void* b, void* out, void* workspace,
                          cudaStream_t stream) const {
  cublasStatus_t status = CUBLAS_STATUS_NOT_SUPPORTED;
  // Some versions offer algorithms that they then reject, for products with one row or one column.
  for (auto candidate = candidates_.begin();
       candidate != candidates_.end() && status == CUBLAS_STATUS_NOT_SUPPORTED; ++candidate) {
    const auto multiply = [&](auto one, auto zero) {
      return cublasLtMatmul(handle, operation_.get(), &one, b, b_.get(), a, a_.get(), &zero, out, out_.get(),
                            out, out_.get(), &candidate->algo, workspace, candidate->workspaceSize, stream);
    };
    status = dtype_ == DType::f64 ? multiply(1.0, 0.0) : multiply(1.0F, 0.0F);
  }
  check(status, "multiply");
}

}  // namespace xg::kernels::cuda
