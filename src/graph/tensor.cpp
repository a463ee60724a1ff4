#include "xgrad/tensor.hpp"

#include "graph/cell.hpp"
#include "graph/deferral.hpp"
#include "graph/residence.hpp"
#include "kernels/cpu/cast.hpp"
#include "kernels/cpu/copy.hpp"

namespace xg {
namespace detail {

void fail_undefined() { fail("tensor", "this Tensor is empty: it was never assigned, or was moved from"); }

Tensor uninitialized(const Shape& shape, DType dtype) {
  check_shape("tensor", shape, dtype);
  Tensor result = new_node(dtype, shape);
  node_of(result).allocate();
  return result;
}

Tensor repeated_zero(const Shape& shape, DType dtype) {
  Tensor zeros = new_node(dtype, shape, Strides::filled(shape.size(), 0));
  node_of(zeros).data = &node_of(zeros).payload;
  return zeros;
}

Tensor share_elements(const Tensor& x) {
  const Node& base = node_of(x);
  require_elements("view", base);
  Tensor result = new_shared_node(base.dtype, base.shape, base.strides);
  node_of(result).share(base, 0);
  return result;
}

void check_view(std::string_view op, const Array& array, DType expected_dtype) {
  check_view_dtype(op, array.dtype, expected_dtype);
  if (!array.row_major) fail(op, "an output with its own strides is written through output_array");
}

void check_view_dtype(std::string_view op, DType actual, DType expected) {
  if (actual != expected)
    fail(op, "asked for a view of ", expected, ", but the elements are ", actual,
         "; name that type, or cast first");
}

void assign_view(std::string_view op, const Array& from, const Array& to) {
  if (from.rank() > 0 && from.shape != to.shape) {
    fail(op, "cannot assign shape ", from.shape, " to a view of shape ", to.shape,
         "; declare the right shape in infer, or use xt::broadcast");
  }
  if (from.data != to.data) kernels::copy(from, to);
}

namespace {

void check_memory(std::string_view op, const Array& memory) {
  check_shape(op, memory.shape, memory.dtype);
  if (memory.data == nullptr && memory.size > 0)
    fail(op, "the memory for shape ", memory.shape, " is a null pointer");
}

}  // namespace
}  // namespace detail

Index Tensor::size(Index axis) const {
  if (axis < -rank() || axis >= rank()) fail("size", "shape ", shape(), " has no axis ", axis);
  return shape()[axis < 0 ? axis + rank() : axis];
}

const Array& Tensor::array() const {
  detail::require_elements("read", detail::node_of(*this));
  detail::will_read_on_host(detail::node_of(*this));
  return *value_;
}

void Tensor::copy_to(const Array& target) const {
  if (target.rank() == 0 && size() != 1)
    fail("item", "shape ", shape(), " has ", size(), " elements, not one; index or reduce it first");
  if (target.rank() != 0 && target.shape != shape())
    fail("copy_to", "cannot copy shape ", shape(), " to shape ", target.shape);
  detail::check_memory("copy_to", target);
  const Array& source = array();
  kernels::cast(target.rank() == 0 ? Array(source.data, source.dtype, {}) : source, target);
}

Tensor tensor(const Array& source) {
  detail::check_memory("tensor", source);
  Tensor result = detail::uninitialized(source.shape, source.dtype);
  kernels::copy(source, detail::node_of(result));
  return result;
}

Tensor borrow(const Array& memory, std::shared_ptr<const void> owner) {
  detail::check_memory("borrow", memory);
  if (reinterpret_cast<std::uintptr_t>(memory.data) % size_of(memory.dtype) != 0) {
    fail("borrow", "the memory is not aligned for ", memory.dtype, "; copy it with tensor()");
  }
  Tensor result = detail::new_node(memory.dtype, memory.shape, memory.strides);
  const kernels::Extent extent = kernels::extent_of(memory);
  detail::node_of(result).buffer =
      detail::Buffer::holding(std::move(owner), memory.as<std::byte>() + extent.begin, extent.bytes());
  detail::node_of(result).data = memory.data;
  return result;
}

}  // namespace xg
