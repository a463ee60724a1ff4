#pragma once
#include <optional>

#include "xgrad/tensor.hpp"

namespace xg {

/// One axis, a list of them, or by default all. A negative axis counts from the last.
class Axes {
 public:
  Axes() = default;
  Axes(Index axis) : list_(Shape{axis}) {}
  Axes(std::initializer_list<Index> axes) : list_(axes) {}
  Axes(const Shape& axes) : list_(axes) {}
  Axes(const std::vector<Index>& axes) : list_(axes) {}

  /// Nothing, for all axes.
  const std::optional<Shape>& list() const { return list_; }

 private:
  std::optional<Shape> list_;
};

struct ReduceOptions {
  bool keepdims = false;
};

/// Floats are summed in float64. Integers and bools give int64.
Tensor sum(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
Tensor mean(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
Tensor prod(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
/// `log(sum(exp(x)))`, which does not overflow.
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

struct VarianceOptions {
  double ddof = 0;  ///< The divisor is the count less this: 1 gives the unbiased estimate.
  bool keepdims = false;
};
Tensor var(const Tensor& x, const Axes& axes = {}, const VarianceOptions& options = {});
Tensor std(const Tensor& x, const Axes& axes = {}, const VarianceOptions& options = {});

struct NormOptions {
  double ord = 2;  ///< Any number. Infinity gives the largest magnitude, and 0 counts what is not zero.
  bool keepdims = false;
};
/// The vector norm over the axes. It overflows only if the result does, and its gradient at zero is zero.
Tensor norm(const Tensor& x, const Axes& axes = {}, const NormOptions& options = {});

Tensor any(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
/// An object rather than a function, since it is also the subscript for a whole axis: `x(all, 0)`.
inline constexpr struct All {
  Tensor operator()(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {}) const;
} all;

/// NaN wins. Equal extremes share the gradient.
Tensor max(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});
Tensor min(const Tensor& x, const Axes& axes = {}, const ReduceOptions& options = {});

/// The first position of the extreme, as int64. With no axis, the position in row-major order.
Tensor argmax(const Tensor& x, std::optional<Index> axis = {}, const ReduceOptions& options = {});
Tensor argmin(const Tensor& x, std::optional<Index> axis = {}, const ReduceOptions& options = {});

/// With no axis, `x` is flattened first. They accumulate as `sum` does.
Tensor cumsum(const Tensor& x, std::optional<Index> axis = {});
Tensor cumprod(const Tensor& x, std::optional<Index> axis = {});

struct SortOptions {
  bool descending = false;
};
/// Equal elements keep their order, and NaN counts as the largest.
Tensor sort(const Tensor& x, Index axis = -1, const SortOptions& options = {});
Tensor argsort(const Tensor& x, Index axis = -1, const SortOptions& options = {});

struct TopkOptions {
  bool largest = true;
};
struct Topk {
  Tensor values, indices;
};
/// The first `k` of a sort.
Topk topk(const Tensor& x, Index k, Index axis = -1, const TopkOptions& options = {});

}  // namespace xg
