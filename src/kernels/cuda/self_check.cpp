// Each library computes the same matrix product of small integers, which float32 represents exactly.
#include "kernels/cuda/self_check.hpp"

#include "kernels/cuda/kernel.hpp"

namespace xg::kernels::cuda {
namespace {

constexpr Index side = 8;
using Matrix = std::array<float, side * side>;
constexpr Index matrix_bytes = sizeof(Matrix);

/// `x @ transpose(x)`, from the first matrix in `memory` to the second.
Source generate_product() {
  const auto describe_matrix = [](Index index, const Strides& strides) {
    return Place{Array(nullptr, DType::f32, {side, side, side}, strides), 0, index * matrix_bytes};
  };
  Kernel kernel({side, side, side}, AxisSet{1} << 2);
  const Symbol left = kernel.load(describe_matrix(0, {side, 0, 1}));
  const Symbol right = kernel.load(describe_matrix(0, {0, side, 1}));
  kernel.store(describe_matrix(1, {side, 1, 0}), Kernel::reduce(Reduction::sum, left * right));
  return Source(kernel);
}

}  // namespace

void run_self_check(Stream& stream) {
  std::array<Matrix, 2> initial{};
  Matrix expected{};
  for (Index i = 0; i < side * side; ++i) initial[0][i] = static_cast<float>((i * i % 11) - 5);
  for (Index i = 0; i < side * side; ++i) {
    for (Index k = 0; k < side; ++k)
      expected[i] += initial[0][(i / side * side) + k] * initial[0][(i % side * side) + k];
  }

  const MemoryHandle memory = stream.allocate(sizeof initial);
  std::byte* const x = memory->data;
  std::byte* const y = x + matrix_bytes;
  const auto check_result = [&](std::string_view library, Index workspace_bytes, const auto& compute) {
    const MemoryHandle workspace = stream.allocate(workspace_bytes);
    stream.upload(x, initial.data(), sizeof initial);
    compute(workspace->data);
    Matrix actual{};
    stream.download(actual.data(), y, matrix_bytes);
    if (actual != expected) fail(library, "the self-check's result differs from the CPU's");
  };

  const Source source = generate_product();
  check_result("nvrtc", 0, [&](void* /*workspace*/) {
    stream.launch({source.text(), source.blocks, source.threads, source.bind_words(std::array{x})});
  });
  const Product product{DType::f32, 1, side, side, side, {true, side, 0}, {false, side, 0}};
  check_result("cublas", stream.select_algorithm(product).workspace_bytes,
               [&](void* workspace) { stream.multiply(product, x, x, y, workspace); });
  const Convolution convolution{Convolution::y, DType::f32, side, side, side, 1, {}};
  check_result("cudnn", stream.select_algorithm(convolution).workspace_bytes,
               [&](void* workspace) { stream.convolve(convolution, {x, y, x}, workspace); });
}

}  // namespace xg::kernels::cuda
