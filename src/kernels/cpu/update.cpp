#include "kernels/cpu/update.hpp"

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/isa.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"

namespace xg::kernels {

Index update_time(const UpdateRule& rule, const Array& gradient) {
  return streaming_time(gradient.bytes() * (3 + 2 * rule.moments()));
}

void update(const UpdateRule& rule, const UpdateState& state, const Array& gradient) {
  const Packed packed(gradient);
  const Index time = update_time(rule, gradient);
  with_float(gradient.dtype, [&]<class T> {
    const auto span = [&](Index begin, Index end) {
      loops<UpdateLoops<T>>().update(rule, state, packed.as<T>() + begin, begin, end - begin);
    };
    parallel_for(gradient.size, time, span, cache_line);
  });
}

}  // namespace xg::kernels
