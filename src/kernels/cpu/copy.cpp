#include "kernels/cpu/copy.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/isa.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/loop_nest.hpp"

namespace xg::kernels {
namespace {

using Nest = LoopNest<2>;  // Operand 0 is written and operand 1 is read.

void copy_rows(const Nest& nest, const Array& from, const Array& to) {
  const CopyRows loop = rows_copier(to.dtype);
  const Index bytes = size_of(to.dtype);
  const auto block = [&](Nest::Offsets at, Index rows, Index length) {
    loop({from.as<std::byte>() + (at[1] * bytes), nest.row_step(1), nest.step(1)},
         {to.as<std::byte>() + (at[0] * bytes), nest.row_step(0), nest.step(0)}, rows, length);
  };
  const Index size = to.size;
  const Index time = nest.step(0) == 1 && nest.step(1) <= 1 ? streaming_time(2 * size * bytes) : size / 3;
  parallel_for(
      size, time, [&](Index begin, Index end) { nest.for_each_block(begin, end, block); }, cache_line);
}

/// The source is contiguous along `axis` and the target along the last one.
template <class T>
void copy_transposed(Nest nest, Index axis, const T* from, T* to, Index size) {
  // With `axis` next to last, every block of rows is one matrix to transpose.
  for (Shape* list : {&nest.shape, nest.strides.data(), &nest.strides[1]}) {
    std::rotate(list->begin() + axis, list->begin() + axis + 1, list->end() - 1);
  }
  const Transpose<T> transpose = loops<TransposeLoops<T>>().transpose;
  const auto block = [&](Nest::Offsets at, Index rows, Index length) {
    transpose(from + at[1], nest.step(1), to + at[0], nest.row_step(0), length, rows);
  };
  parallel_for(
      size, streaming_time(3 * size * Index{sizeof(T)}),
      [&](Index begin, Index end) { nest.for_each_block(begin, end, block); }, 16 * nest.length());
}

}  // namespace

CopyRows rows_copier(DType dtype) { return loops<CopyLoops>().for_dtype(dtype); }

void copy(const Array& from, const Array& to) {
  if (to.size == 0) return;
  if (from.row_major && to.row_major && from.size == to.size && streaming_time(to.bytes()) < shortest_part) {
    std::memcpy(to.data, from.data, to.bytes());
    return;
  }
  const Nest nest(to.shape, {to.strides, broadcast_strides(from, to.shape)});
  const Index axis = std::ranges::find(nest.strides[1], 1) - nest.strides[1].begin();
  const bool transposes = nest.step(0) == 1 && nest.step(1) != 0 && axis < nest.shape.size() - 1 &&
                          nest.step(1) != 1 && nest.shape[axis] * nest.length() >= 32;
  if (transposes && size_of(to.dtype) >= 4) {
    // Shuffles keep every bit, so the float loops move integers too.
    with_float(size_of(to.dtype) == 4 ? DType::f32 : DType::f64,
               [&]<class T> { copy_transposed(nest, axis, from.as<T>(), to.as<T>(), to.size); });
  } else {
    copy_rows(nest, from, to);
  }
}

void fill_zero(const Array& to) {
  if (!is_dense(to)) {
    Index zero = 0;
    copy(Array(&zero, to.dtype, {}), to);
    return;
  }
  const auto clear = [&](Index begin, Index end) { std::memset(to.as<std::byte>() + begin, 0, end - begin); };
  parallel_for(to.bytes(), streaming_time(to.bytes()), clear, cache_line);
}

Packed::Packed(const Array& source)
    : copy_(source.row_major ? 0 : source.bytes()), data_(source.row_major ? source.data : copy_.data()) {
  if (!source.row_major) copy(source, Array(copy_.data(), source.dtype, source.shape));
}

Packed::Packed(const Array& source, const Strides& strides)
    : copy_(same_strides(source, Array(nullptr, source.dtype, source.shape, strides)) ? 0 : source.bytes()),
      data_(copy_.data() != nullptr ? copy_.data() : source.data) {
  if (copy_.data() != nullptr) copy(source, Array(copy_.data(), source.dtype, source.shape, strides));
}

}  // namespace xg::kernels
