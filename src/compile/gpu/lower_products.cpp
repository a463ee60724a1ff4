// Matrix products on cuBLASLt, and convolutions on cuDNN. A bias is added by a kernel, which fuses with
// whatever follows.
#include <algorithm>

#include "compile/gpu/lowering.hpp"
#include "ops/matmul.hpp"
#include "ops/nn/conv.hpp"

namespace xg::compiler::gpu {
namespace {

/// Calls `compute` with a place for the result before its bias, which broadcasts along the axes `shared`.
void with_bias(const Lowering& call, const Strides& strides, AxisSet shared, const auto& compute) {
  const Place& out = call.out[0];
  const Array layout(nullptr, out.dtype, out.shape, strides);
  if (call.in.size() == 2 && kernels::same_strides(out, layout)) return compute(out);
  const Place plain = call.planner.scratch(layout);
  compute(plain);
  Kernel kernel(out.shape);
  const Symbol value = kernel.load(plain);
  kernel.store(out,
               call.in.size() == 2 ? value : value + kernel.load(call.in[2].with_axes(shared, out.rank())));
  call.planner.add(std::move(kernel));
}

/// Adds a call of cuBLASLt or cuDNN. Its workspace is scratch, so calls that are ordered share the memory.
void add_library_call(const Lowering& call, std::string_view library, const auto& problem,
                      const std::vector<Place>& operands, const Place& result, const auto& enqueue) {
  const Algorithm algorithm = stream().select_algorithm(problem);
  const Place workspace = call.planner.scratch({std::max<Index>(algorithm.workspace_bytes, 1)}, DType::u8);
  call.planner.add(
      library, operands, {result, workspace}, [=](const Addresses& at) { enqueue(at, at.of(workspace)); },
      algorithm.id);
}

/// Nothing if cuBLASLt cannot read the stack as it lies.
std::optional<Product::Matrix> as_matrices(const Place& x) {
  const Index stack = x.rank() - 2;
  Index batch_step = 0;
  for (Index axis = stack, inner = 1; axis-- > 0; inner *= x.shape[axis]) {
    if (inner == 1) batch_step = x.shape[axis] > 1 ? x.strides[axis] : 0;
    if (batch_step < 0 || (x.shape[axis] > 1 && x.strides[axis] != batch_step * inner)) return std::nullopt;
  }
  for (const bool row_major : {true, false}) {
    const Index fast = stack + (row_major ? 1 : 0);
    const Index slow = stack + (row_major ? 0 : 1);
    const Index leading = x.shape[slow] > 1 ? x.strides[slow] : x.shape[fast];
    if ((x.shape[fast] == 1 || x.strides[fast] == 1) && leading >= x.shape[fast] && leading <= INT32_MAX)
      return Product::Matrix{row_major, leading, batch_step};
  }
  return std::nullopt;
}

bool matmul(const Lowering& call, const ops::MatMul& op) {
  const Place& out = call.out[0];
  const Shape stack = ops::leading_axes(out.shape);
  const Array left = op.left(call.in[0]);
  const Index depth = left.shape.back();
  if (!is_differentiable(out.dtype) ||
      std::max({depth, out.shape[stack.size()], out.shape.back()}) > INT32_MAX)
    return false;
  const auto readable = [&](const Place& given, const Array& layout) {
    const Shape shape = stack.joined(layout.shape.sub(layout.rank() - 2, layout.rank()));
    const Place x = given.viewed(shape, kernels::broadcast_strides(layout, shape));
    return as_matrices(x) ? x : call.laid_out(x, kernels::row_major_strides(shape));
  };
  const Place a = readable(call.in[0], left);
  const Place b = readable(call.in[1], op.right(call.in[1]));
  const auto described = [](const Place& x) { return as_matrices(x).value_or(Product::Matrix()); };
  const Product product{out.dtype,    stack.product(), out.shape[stack.size()], out.shape.back(), depth,
                        described(a), described(b),    tf32_is_allowed};
  with_bias(call, kernels::row_major_strides(out.shape), 0, [&](const Place& result) {
    add_library_call(call, by::cublas, product, {a, b}, result, [=](const Addresses& at, void* workspace) {
      stream().multiply(product, at.of(a), at.of(b), at.of(result), workspace);
    });
  });
  return true;
}

/// Whether paddings that cuDNN takes give the same output. It prefers equal ones.
bool fit_padding(kernels::WindowAxis& axis) {
  const Index reach = ((axis.output - 1) * axis.stride) + ((axis.taps - 1) * axis.dilation) + 1;
  const Index least = reach - axis.input - axis.pad_before;
  const auto fits = [&](Index after) { return after >= least && after < least + axis.stride; };
  axis.pad_after = fits(axis.pad_before) ? axis.pad_before : std::max<Index>(least, 0);
  return axis.pad_before >= 0 && fits(axis.pad_after);
}

bool conv(const Lowering& call, const ops::ConvSettings& settings) {
  const std::optional<Convolution> described = convolution_for(settings, call.in[0], call.in[1], call.out[0]);
  if (!described) return false;
  const Convolution convolution = *described;
  std::vector<Place> operands;
  for (const Place& operand : std::span(call.in).first(2))
    operands.push_back(call.laid_out(operand, ops::channels_last(operand.shape)));
  with_bias(call, ops::channels_last(call.out[0].shape), ~AxisSet{2}, [&](const Place& target) {
    std::vector<Place> all = operands;
    all.insert(all.begin() + convolution.result, target);
    add_library_call(
        call, by::cudnn, convolution, operands, target, [=](const Addresses& at, void* workspace) {
          stream().convolve(convolution, {at.of(all[0]), at.of(all[1]), at.of(all[2])}, workspace);
        });
  });
  return true;
}

}  // namespace

std::optional<Convolution> convolution_for(const ops::ConvSettings& settings, const Array& first,
                                           const Array& second, const Array& out) {
  using enum Convolution::Role;
  std::vector by_role{&first, &second};
  by_role.insert(by_role.begin() + settings.result, &out);
  Convolution convolution{static_cast<Convolution::Role>(settings.result),
                          out.dtype,
                          by_role[x]->shape[0],
                          by_role[x]->shape[1],
                          by_role[y]->shape[1],
                          settings.geometry.groups,
                          settings.geometry.window,
                          tf32_is_allowed};
  const bool fits = std::ranges::all_of(convolution.window, fit_padding) &&
                    std::max({first.size, second.size, out.size}) <= INT32_MAX;
  return fits ? std::optional(convolution) : std::nullopt;
}

bool lower_products(const Lowering& call) {
  if (const auto* product = dynamic_cast<const ops::MatMul*>(&call.op)) return matmul(call, *product);
  const auto* settings = call.settings<ops::ConvSettings>();
  return settings != nullptr && conv(call, *settings);
}

}  // namespace xg::compiler::gpu
