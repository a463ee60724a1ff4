// Choosing elements by position. A negative index counts from the end, and one out of range is an Error.
#pragma once
#include <array>
#include <optional>
#include <span>
#include <variant>

#include "xgrad/pointwise.hpp"
#include "xgrad/reductions.hpp"

namespace xg {

/// `axis` is replaced by the axes of `indices`. With no axis, `x` is flattened first.
Tensor take(const Tensor& x, const Tensor& indices, std::optional<Index> axis = {});
/// `indices` has the rank of `x`, and the two broadcast along the other axes.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, Index axis = -1);
/// A copy of `x` with `values` added where `take_along_axis` would read. Repeated indices add up.
Tensor scatter_add(const Tensor& x, Index axis, const Tensor& indices, const Operand& values);

/// Adds a last axis of length `classes`. The labels are from 0 to `classes - 1`.
Tensor one_hot(const Tensor& labels, Index classes, DType dtype = DType::i64);

// The size of these results depends on the elements, so they read them, as `item` does.

/// For each axis, the positions of the elements that are not zero.
std::vector<Tensor> nonzero(const Tensor& x);
/// The distinct elements of `a` that are not in `b`, sorted.
Tensor setdiff1d(const Tensor& a, const Tensor& b);

/// Python's `start:stop:step`. `{}` leaves an end out: `range({}, {}, -1)` reverses.
struct Range {
  std::optional<Index> start, stop;
  Index step = 1;
};
inline Range range(std::optional<Index> start, std::optional<Index> stop, Index step = 1) {
  return {start, stop, step};
}

inline constexpr struct NewAxis {
} newaxis;
inline constexpr struct Ellipsis {
} ellipsis;

/// An integer, `range(...)`, `all`, `newaxis`, `ellipsis`, a tensor of indices, or a bool tensor.
struct Subscript : std::variant<Index, Range, NewAxis, Ellipsis, Tensor> {
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Subscript(Integer position) : variant(static_cast<Index>(position)) {}
  Subscript(const Range& part) : variant(part) {}
  Subscript(All /*all*/) : variant(Range{}) {}
  Subscript(NewAxis axis) : variant(axis) {}
  Subscript(Ellipsis rest) : variant(rest) {}
  Subscript(const Tensor& indices) : variant(indices) {}
};

/// `x(subscripts...)`, for a list that is made at run time.
Tensor index(const Tensor& x, std::span<const Subscript> subscripts);

/// What `x.at(subscripts...)` gives. `values` broadcast to the shape of `x(subscripts...)`.
class At {
 public:
  At(Tensor x, std::vector<Subscript> subscripts) : x_(std::move(x)), subscripts_(std::move(subscripts)) {}
  /// Of repeated indices, the last wins.
  [[nodiscard]] Tensor set(const Operand& values) const;
  /// Repeated indices add up.
  [[nodiscard]] Tensor add(const Operand& values) const;

 private:
  Tensor x_;
  std::vector<Subscript> subscripts_;
};

template <class... Subscripts>
Tensor Tensor::operator()(const Subscripts&... subscripts) const {
  return index(*this, std::array<Subscript, sizeof...(subscripts)>{Subscript(subscripts)...});
}

template <class... Subscripts>
auto Tensor::at(const Subscripts&... subscripts) const {
  return At(*this, {Subscript(subscripts)...});
}

}  // namespace xg
