// Ops whose results have a size that depends on the elements, and so read them at once.
#include <algorithm>

#include "ops/common.hpp"
#include "xgrad/index.hpp"

namespace xg {

using namespace ops;

std::vector<Tensor> nonzero(const Tensor& x) {
  if (x.rank() == 0) fail("nonzero", "shape () has no axes to give positions along; reshape it to (1)");
  const auto chosen = as_dtype(x, DType::boolean).to_vector<std::uint8_t>();
  const Index count = std::ranges::count(chosen, 1);
  std::vector<Index> flat(count + 1);
  for (Index i = 0, found = 0; i < x.size(); found += chosen[i++]) flat[found] = i;
  flat.pop_back();
  std::vector<Tensor> positions(x.rank());
  for (Index axis = x.rank() - 1; axis > 0; --axis) {
    const Index length = x.shape()[axis];
    std::vector<Index> along_axis(count);
    for (Index i = 0; i < count; ++i) along_axis[i] = std::exchange(flat[i], flat[i] / length) % length;
    positions[axis] = adopt(std::move(along_axis), {count});
  }
  positions[0] = adopt(std::move(flat), {count});
  return positions;
}

Tensor setdiff1d(const Tensor& a, const Tensor& b) {
  const DType dtype = common_dtype("setdiff1d", a, b);
  // A stable sort puts each element of `b` before its equals in `a`, so those never start a run.
  const Tensor both = concatenate({flatten(as_dtype(b, dtype)), flatten(as_dtype(a, dtype))});
  if (a.size() == 0) return flatten(a);
  const Tensor order = argsort(both);
  const Tensor sorted = take(both, order);
  const Tensor before = slice(sorted, 0, {}, -1);
  // NaNs come last, and count as one.
  const Tensor starts_run =
      concatenate({tensor({true}), (slice(sorted, 0, 1, {}) != before) * (before == before)});
  return take(a, take(order, nonzero(starts_run * (order >= b.size()))[0]) - b.size());
}

}  // namespace xg
