// A stream's calls of cuDNN and cuBLASLt.
#include "kernels/cuda/module/dropout.hpp"
#include "kernels/cuda/module/stream.hpp"

namespace xg::kernels::cuda {
namespace {

/// Beyond this, alignment changes no choice of kernel.
constexpr Index vector_bytes = 16;

/// Plans assume one of two alignments. `offsets` are the addresses and strides, in bytes.
Index get_alignment(DType dtype, std::ranges::range auto&& offsets) {
  const auto is_aligned = [](auto offset) { return std::bit_cast<Index>(offset) % vector_bytes == 0; };
  return std::ranges::all_of(offsets, is_aligned) ? vector_bytes : size_of(dtype);
}

/// In bytes, for `a`, `b` and the result.
std::array<Index, 3> get_batch_strides(const Product& product) {
  const Index width = size_of(product.dtype);
  return {product.a.batch_step * width, product.b.batch_step * width, product.rows * product.columns * width};
}

Index get_stride_alignment(const Product& product) {
  return product.batch > 1 ? get_alignment(product.dtype, get_batch_strides(product)) : vector_bytes;
}

template <class T>
T* advanced(T* address, Index bytes) {
  return const_cast<std::byte*>(static_cast<const std::byte*>(address)) + bytes;
}

}  // namespace

cudnnHandle_t CudaStream::cudnn() {
  check(cudnnSetStream(cudnn_.get(), target()), "choose a stream");
  return cudnn_.get();
}

Target CudaStream::get_planning_target() {
  return {.handle = cudnn(),
          .architecture = device_.get_architecture(),
          .memory_bytes = static_cast<Index>(device_.properties.totalGlobalMem)};
}

template <class Plan>
const Plan& CudaStream::find_plan(Plans<Plan>& plans, const std::vector<Index>& key, const auto& make_plan) {
  const auto& plan = plans.find_or(key, [&] { return std::make_shared<const Plan>(make_plan()); });
  retain_in_graph(plan);
  return *plan;
}

const ProductPlan& CudaStream::find_plan(const Product& product, Index alignment) {
  std::vector<Index> key{Index(product.dtype), product.batch,       product.rows, product.columns,
                         product.depth,        Index{product.tf32}, alignment};
  for (const Product::Matrix& matrix : {product.a, product.b})
    key.insert(key.end(), {Index{matrix.row_major}, matrix.leading, matrix.batch_step});
  return find_plan(products_, key, [&] {
    return ProductPlan(cublas_.get(), product, alignment, device_.get_architecture());
  });
}

const CudnnPlan& CudaStream::find_plan(const Convolution& convolution, Index alignment) {
  const auto& [result, dtype, batch, channels, filters, groups, window, tf32] = convolution;
  std::vector<Index> key{result, Index(dtype), batch, channels, filters, groups, Index{tf32}, alignment};
  for (const auto& [input, output, taps, stride, dilation, before, after] : window)
    key.insert(key.end(), {input, output, taps, stride, dilation, before, after});
  return find_plan(convolutions_, key,
                   [&] { return plan_convolution(get_planning_target(), convolution, alignment); });
}

/// The most matrices that one call of cuBLASLt may multiply.
Index CudaStream::get_max_batch(const Product& product) const {
  // By cuBLAS's release notes, on sm_120 and sm_121 a broadcast operand is read out of bounds.
  if (device_.properties.major == 12 && (product.a.batch_step == 0 || product.b.batch_step == 0)) return 1;
  return 65520;  // Some kernels count the batch along an axis of the grid that ends at 65,535.
}

Algorithm CudaStream::select_algorithm(const Product& product) {
  return call_on_device([&] {
    Algorithm algorithm{};
    const Index max_batch = get_max_batch(product);
    Product chunk = product;
    for (const Index batch : {((product.batch - 1) % max_batch) + 1, std::min(product.batch, max_batch)}) {
      chunk.batch = batch;
      for (const Index alignment : {size_of(product.dtype), get_stride_alignment(chunk)}) {
        const auto [id, workspace_bytes] = find_plan(chunk, alignment).get_algorithm();
        algorithm = {id, std::max(algorithm.workspace_bytes, workspace_bytes)};
      }
    }
    return algorithm;
  });
}

Algorithm CudaStream::select_algorithm(const Convolution& convolution) {
  return call_on_device([&] {
    const Index unaligned_bytes = find_plan(convolution, size_of(convolution.dtype)).workspace_bytes;
    const CudnnPlan& plan = find_plan(convolution, vector_bytes);
    return Algorithm{plan.engine, std::max(plan.workspace_bytes, unaligned_bytes)};
  });
}

void CudaStream::multiply(const Product& product, const void* a, const void* b, void* out, void* workspace) {
  const std::array strides = get_batch_strides(product);
  const Index max_batch = get_max_batch(product);
  Product chunk = product;
  for (Index first = 0; first < product.batch; first += max_batch) {
    chunk.batch = std::min(product.batch - first, max_batch);
    const void* chunk_a = advanced(a, first * strides[0]);
    const void* chunk_b = advanced(b, first * strides[1]);
    void* chunk_out = advanced(out, first * strides[2]);
    const Index alignment =
        std::min(get_stride_alignment(chunk),
                 get_alignment(chunk.dtype, std::array<const void*, 3>{chunk_a, chunk_b, chunk_out}));
    call_on_device([&] {
      find_plan(chunk, alignment).execute(cublas_.get(), chunk_a, chunk_b, chunk_out, workspace, target());
    });
  }
}

void CudaStream::convolve(const Convolution& convolution, std::array<void*, 3> by_role, void* workspace) {
  call_on_device([&] {
    find_plan(convolution, get_alignment(convolution.dtype, by_role)).execute(cudnn(), by_role, workspace);
  });
}

// cuDNN compiles each plan, which takes a fifth of a second. So plans are made for only a few lengths, and
// any other length is covered by two of them that overlap.
void CudaStream::map(PointwiseMode mode, Index count, std::span<void* const> arrays) {
  const auto run = [&](Index first, Index length) {
    std::vector<void*> starts;
    for (void* array : arrays) starts.push_back(advanced(array, first * size_of(DType::f32)));
    const Index alignment = get_alignment(DType::f32, starts);
    call_on_device([&] {
      find_plan(maps_, {Index(mode), length, alignment}, [&] {
        return plan_pointwise(get_planning_target(), mode, length, alignment);
      }).execute(cudnn(), starts, nullptr);
    });
  };
  const Index step = size_step(count, pointwise_row_length);
  run(0, count / step * step);
  if (count % step != 0) run(count - step, step);
}

Index CudaStream::dropout_state_bytes() {
  return call_on_device([&] { return DropoutConfig::state_bytes(cudnn()); });
}

Index CudaStream::dropout_reserve_bytes(const Dropout& dropout) {
  return DropoutConfig::reserve_bytes(dropout);
}

void CudaStream::seed_dropout(void* states, std::uint64_t seed) {
  call_on_device([&] { DropoutConfig::seed(cudnn(), states, seed); });
}

void CudaStream::drop(const Dropout& dropout, const void* x, void* y, void* states, void* reserve) {
  // The caller's node owns the reserve space.
  const DropoutConfig::ReserveSpace borrowed(DropoutConfig::ReserveSpace(), static_cast<std::byte*>(reserve));
  // The backward pass samples nothing, but its descriptor needs states.
  if (states == nullptr && idle_states_ == nullptr) idle_states_ = allocate(dropout_state_bytes());
  call_on_device([&] {
    if (states != nullptr) return DropoutConfig(cudnn(), dropout, states, borrowed).forward(x, y);
    DropoutConfig(cudnn(), dropout, idle_states_->data, borrowed).backward(x, y);
  });
}

}  // namespace xg::kernels::cuda
