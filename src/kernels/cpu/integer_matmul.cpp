#include "kernels/cpu/integer_matmul.hpp"

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/layout.hpp"

namespace xg::kernels {

void integer_matmul(const Array& a, const Array& b, const Array& out) {
  if (out.size == 0) return;
  const Shape leading = out.shape.sub(0, out.rank() - 2);
  const Index m = out.shape[out.rank() - 2];
  const Index n = out.shape.back();
  const Index k = a.shape.back();
  const auto broadcast = [](const Array& x, const Shape& shape) {
    return Array(x.data, x.dtype, shape, broadcast_strides(x, shape));
  };
  const Packed left(broadcast(a, leading.joined({m, k})));
  const Packed right(broadcast(b, leading.joined({k, n})));
  fill_zero(out);
  with_bits(out.dtype, [&]<class T> {
    parallel_for(out.size / n, out.size * k / 8, [&](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        T* const sums = out.as<T>() + (row * n);
        for (Index i = 0; i < k; ++i) {
          const T factor = left.as<T>()[(row * k) + i];
          const T* const terms = right.as<T>() + (((row / m * k) + i) * n);
          for (Index j = 0; j < n; ++j) sums[j] += factor * terms[j];
        }
      }
    });
  });
}

}  // namespace xg::kernels
