#include "kernels/cpu/cast.hpp"

#include <cstring>

#include "kernels/cpu/convert.hpp"
#include "kernels/cpu/vector/simd.hpp"
#include "kernels/dispatch.hpp"

namespace xg::kernels {
namespace {

template <class From>
void to_float16(const void* from, void* to, Index begin, Index end) {
#ifdef __F16C__
  for (; begin + lanes<float> <= end; begin += lanes<float>) {
    std::array<float, lanes<float>> floats;
    for (Index i = 0; i < lanes<float>; ++i) floats[i] = narrowed(static_cast<const From*>(from)[begin + i]);
#ifdef __AVX512F__
    const auto halves = _mm512_maskz_cvtps_ph(0xFFFF, load(floats.data()), _MM_FROUND_TO_NEAREST_INT);
#else
    const auto halves = _mm256_cvtps_ph(load(floats.data()), _MM_FROUND_TO_NEAREST_INT);
#endif
    std::memcpy(static_cast<Float16*>(to) + begin, &halves, sizeof halves);
  }
#endif
  convert_span<Float16, From>(from, to, begin, end);
}

CastLoops::Loop common_loop(DType from, DType to) {
  if (from == DType::f16 && to == DType::f32) return convert_span<float, Float16>;
  if (from == DType::bf16 && to == DType::f32) return convert_span<float, BFloat16>;
  if (is_differentiable(from) && (to == DType::f16 || to == DType::bf16)) {
    return with_float(
        from, [&]<class From> { return to == DType::f16 ? to_float16<From> : convert_span<BFloat16, From>; });
  }
  if (!computes(from) || !computes(to)) return nullptr;
  return with_number(from, [&]<class From> {
    return with_number(to, []<class To> { return CastLoops::Loop{convert_span<To, From>}; });
  });
}

}  // namespace

template <>
CastLoops make_loops<this_isa>() {
  return {common_loop};
}

}  // namespace xg::kernels
