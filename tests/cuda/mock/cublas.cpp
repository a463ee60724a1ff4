// cuBLASLt's product, by its definition. The descriptors are the real library's.
#include <cublasLt.h>

#include "device.hpp"

namespace gpu_mock {
namespace {

constexpr int first_algorithm_id = 66;

template <class T, class Get, class Handle, class Name>
T read(const Get& get, Handle handle, Name name) {
  T value{};
  std::size_t bytes = 0;
  require(get(handle, name, &value, sizeof value, &bytes) == CUBLAS_STATUS_SUCCESS,
          "an attribute cannot be read");
  return value;
}

/// A stack of column-major matrices, as the product reads them.
struct Matrices {
  Matrices(const void* start, cublasLtMatrixLayout_t layout, bool transposed) : address(start) {
    const auto get = [&]<class T>(T /*type*/, auto name) {
      return static_cast<std::int64_t>(read<T>(cublasLtMatrixLayoutGetAttribute, layout, name));
    };
    rows = get(0UL, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = get(0UL, CUBLASLT_MATRIX_LAYOUT_COLS);
    column_step = get(0L, CUBLASLT_MATRIX_LAYOUT_LD);
    batch = get(0, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    batch_step = get(0L, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    is_double = get(0, CUBLASLT_MATRIX_LAYOUT_TYPE) == CUDA_R_64F;
    require(column_step >= rows && batch_step >= 0, "a leading dimension is too short");
    if (!transposed) return;
    std::swap(rows, columns);
    std::swap(row_step, column_step);
  }
  std::int64_t at(std::int64_t matrix, std::int64_t row, std::int64_t column) const {
    return (matrix * batch_step) + (row * row_step) + (column * column_step);
  }
  template <class T>
  T* elements() const {
    return reinterpret_cast<T*>(resolve(address, (at(batch - 1, rows - 1, columns - 1) + 1) * sizeof(T)));
  }

  const void* address;
  std::int64_t rows, columns, batch, row_step = 1, column_step, batch_step;
  bool is_double;
};

template <class T>
void multiply(const Matrices& a, const Matrices& b, const Matrices& out, T alpha, bool tf32) {
  const T* left = a.elements<T>();
  const T* right = b.elements<T>();
  T* result = out.elements<T>();
  for (std::int64_t i = 0; i < out.batch * out.rows * out.columns; ++i) {
    const std::int64_t row = i % out.rows;
    const std::int64_t column = i / out.rows % out.columns;
    const std::int64_t matrix = i / out.rows / out.columns;
    double sum = 0;
    for (std::int64_t k = 0; k < a.columns; ++k)
      sum += rounded_if(tf32, left[a.at(matrix, row, k)]) * rounded_if(tf32, right[b.at(matrix, k, column)]);
    result[out.at(matrix, row, column)] = alpha * static_cast<T>(sum);
  }
}

}  // namespace
}  // namespace gpu_mock

using namespace gpu_mock;

/// The oldest that xgrad accepts, which has the faults that "sm_100" and "sm_120" inject.
std::size_t cublasLtGetVersion() { return 130100; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  if (has_fault("cublas_handle")) return CUBLAS_STATUS_NOT_INITIALIZED;
  return *handle = reinterpret_cast<cublasLtHandle_t>(handle), CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t /*handle*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/,
                                              cublasLtMatrixLayout_t /*a*/, cublasLtMatrixLayout_t /*b*/,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
                                              cublasLtMatmulPreference_t preference, int capacity,
                                              cublasLtMatmulHeuristicResult_t* results, int* count) {
  *count = has_fault("cublas_plan") ? 0 : std::min(capacity, 2);
  for (int id = 0; id < *count; ++id) {
    results[id] = {};
    results[id].workspaceSize = 1000 * std::size_t(id + 1);
    results[id].algo.data[0] = read<std::uint32_t>(cublasLtMatmulPreferenceGetAttribute, preference,
                                                   CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
    results[id].algo.data[1] = id == 0 ? first_algorithm_id : id;
  }
  return *count > 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t /*name*/, void* id,
                                                    std::size_t bytes, std::size_t* bytes_written) {
  std::memcpy(id, &algorithm->data[1], *bytes_written = bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* /*c*/,
                              cublasLtMatrixLayout_t /*c_layout*/, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t stream) {
  const auto get = [&](auto name) {
    return read<std::int32_t>(cublasLtMatmulDescGetAttribute, operation, name);
  };
  const Matrices left(a, a_layout, get(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T);
  const Matrices right(b, b_layout, get(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T);
  const Matrices out(d, d_layout, false);
  if (left.columns != right.rows || left.rows != out.rows || right.columns != out.columns ||
      left.batch != out.batch || right.batch != out.batch)
    return CUBLAS_STATUS_INVALID_VALUE;
  if (get_status(stream) != cudaSuccess || has_fault("cublas_launch")) return CUBLAS_STATUS_EXECUTION_FAILED;
  // As from cuBLAS 13.5.1, the first algorithm that the heuristic offers may reject a vector.
  if (algorithm->data[1] == first_algorithm_id && (out.rows == 1 || out.columns == 1))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  require(!has_fault("sm_100") || algorithm->data[1] != 66, "algorithm 66 gives wrong results on sm_100");
  for (const Matrices& operand : {left, right, out}) {
    require(!has_fault("sm_120") || operand.batch == 1 || operand.batch_step != 0,
            "a broadcast operand is read out of bounds on sm_120");
    const std::int64_t stride = operand.batch > 1 ? operand.batch_step * (out.is_double ? 8 : 4) : 0;
    require((reinterpret_cast<std::uintptr_t>(operand.address) | stride) % algorithm->data[0] == 0,
            "a matrix is less aligned than was promised");
  }
  const auto scalar = [&](const void* at) {
    return out.is_double ? *static_cast<const double*>(at) : *static_cast<const float*>(at);
  };
  require(scalar(beta) == 0, "only beta = 0 is modelled");
  enqueue_with_workspace(stream, workspace, workspace_bytes,
                         [=, scale = has_fault("cublas_result") ? 2 : scalar(alpha),
                          tf32 = get(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_32F_FAST_TF32] {
                           out.is_double ? multiply(left, right, out, scale, false)
                                         : multiply(left, right, out, static_cast<float>(scale), tf32);
                         });
  return CUBLAS_STATUS_SUCCESS;
}
