#include "kernels/cpu/cast.hpp"

#include "kernels/cpu/convert.hpp"
#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/isa.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/layout.hpp"

namespace xg::kernels {
namespace {

template <class F>
void with_any(DType dtype, const F& f) {
  switch (dtype) {
    case DType::i8: return f.template operator()<std::int8_t>();
    case DType::i16: return f.template operator()<std::int16_t>();
    case DType::u16: return f.template operator()<std::uint16_t>();
    case DType::u32: return f.template operator()<std::uint32_t>();
    case DType::u64: return f.template operator()<std::uint64_t>();
    case DType::f16: return f.template operator()<Float16>();
    case DType::bf16: return f.template operator()<BFloat16>();
    default: return with_number(dtype, f);
  }
}

/// Storage types are rare, so their loops are compiled once.
CastLoops::Loop loop_for(DType from, DType to) {
  CastLoops::Loop loop = loops<CastLoops>().common_loop(from, to);
  if (loop == nullptr)
    with_any(from, [&]<class From> { with_any(to, [&]<class To> { loop = convert_span<To, From>; }); });
  return loop;
}

}  // namespace

void cast(const Array& from, const Array& to) {
  if (from.dtype == to.dtype) {
    copy(from, to);
    return;
  }
  if (!is_dense(to)) {
    const Scratch<std::byte> memory(to.bytes());
    const Array dense(memory.data(), to.dtype, to.shape);
    cast(from, dense);
    copy(dense, to);
    return;
  }
  const CastLoops::Loop loop = loop_for(from.dtype, to.dtype);
  const Packed source(from, to.strides);
  parallel_for(
      to.size, streaming_time(2 * (from.bytes() + to.bytes())),
      [&](Index begin, Index end) { loop(source.as<void>(), to.data, begin, end); }, cache_line);
}

}  // namespace xg::kernels
