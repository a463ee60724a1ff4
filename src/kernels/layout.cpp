#include "kernels/layout.hpp"

#include <algorithm>
#include <cstdlib>
#include <ostream>

#include "kernels/memory.hpp"
#include "xgrad/error.hpp"

namespace xg {

void Shape::make_room() {
  if (size_ == max_rank) fail("shape", "a tensor has at most ", max_rank, " axes");
  if (spilled_) return;
  auto* heap = static_cast<Index*>(kernels::allocate(max_rank * sizeof(Index)));
  std::copy_n(local_, size_, heap);
  heap_ = heap;
  spilled_ = true;
}

void Shape::free_heap() {
  kernels::deallocate(heap_, max_rank * sizeof(Index));
  spilled_ = false;
}

void Shape::insert(Index position, Index value) {
  push_back(value);
  std::rotate(begin() + position, end() - 1, end());
}

void Shape::erase(Index position) {
  std::copy(begin() + position + 1, end(), begin() + position);
  pop_back();
}

Shape Shape::sub(Index first, Index last) const {
  Shape part;
  for (Index i = first; i < last; ++i) part.push_back((*this)[i]);
  return part;
}

Shape Shape::joined(const Shape& tail) const {
  Shape whole = *this;
  for (const Index value : tail) whole.push_back(value);
  return whole;
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '(';
  for (Index i = 0; i < shape.size(); ++i) out << (i > 0 ? ", " : "") << shape[i];
  return out << ')';
}

std::ostream& operator<<(std::ostream& out, DType dtype) {
  constexpr std::array names{"bool",  "uint8",  "int32",  "int64",  "float32", "float64", "int8",
                             "int16", "uint16", "uint32", "uint64", "float16", "bfloat16"};
  return out << names.at(static_cast<std::size_t>(dtype));
}

Array::Array(void* start, DType type, const Shape& extents, const Strides& steps)
    : data(start), dtype(type), shape(extents), strides(steps) {
  for (Index axis = rank(); axis-- > 0;) {
    row_major &= shape[axis] == 1 || strides[axis] == size;
    size *= shape[axis];
  }
  row_major |= size == 0;
}

namespace kernels {

Strides row_major_strides(const Shape& shape) { return Array(nullptr, DType::f32, shape).strides; }

Strides strides_in_order(const Shape& shape, const Shape& order) {
  Strides strides = shape;
  Index step = 1;
  for (Index i = order.size(); i-- > 0;) {
    strides[order[i]] = step;
    step *= shape[order[i]];
  }
  return strides;
}

Shape memory_order(const Shape& shape, const Strides& strides) {
  const auto moves = [&](Index axis) { return shape[axis] > 1 && strides[axis] != 0; };
  Shape order;
  for (Index axis = 0; axis < shape.size(); ++axis) {
    order.push_back(axis);
    if (!moves(axis)) continue;
    for (Index at = axis, before = axis - 1; before >= 0; --before) {
      if (!moves(order[before])) continue;
      if (std::abs(strides[order[before]]) >= std::abs(strides[axis])) break;
      std::swap(order[before], order[at]);
      at = before;
    }
  }
  return order;
}

bool is_dense(const Array& array) {
  return array.row_major || permuted(array, memory_order(array.shape, array.strides)).row_major;
}

Strides broadcast_strides(const Array& array, const Shape& shape) {
  Strides strides = Strides::filled(shape.size() - array.rank(), 0);
  for (Index axis = 0; axis < array.rank(); ++axis) {
    strides.push_back(array.shape[axis] == 1 ? 0 : array.strides[axis]);
  }
  return strides;
}

Array permuted(const Array& array, const Shape& order) {
  Shape shape;
  Strides strides;
  for (const Index axis : order) {
    shape.push_back(array.shape[axis]);
    strides.push_back(array.strides[axis]);
  }
  return {array.data, array.dtype, shape, strides};
}

bool same_strides(const Array& a, const Array& b) {
  for (Index axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

}  // namespace kernels
}  // namespace xg
