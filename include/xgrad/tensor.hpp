#pragma once
#include <iosfwd>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "xgrad/detail/value.hpp"
#include "xgrad/error.hpp"

namespace xg {

namespace detail {
/// The element type for a std::vector of `T`s. std::vector<bool> packs its bits, so bools go through bytes.
template <class T>
using Storage = std::conditional_t<std::is_same_v<T, bool>, char, T>;
}  // namespace detail

/// An immutable value behind a cheap handle. Slices, transposes and broadcasts share storage.
class Tensor {
 public:
  /// A handle to nothing, to be assigned later. Any other use of it is an Error.
  Tensor() = default;
  Tensor(const Tensor& other) noexcept : value_(other.value_) {
    if (value_ != nullptr) detail::retain(value_);
  }
  Tensor(Tensor&& other) noexcept : value_(std::exchange(other.value_, nullptr)) {}
  /// Rebinds a named handle. `x(0) = v` would change nothing, so it does not compile.
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Tensor() {
    if (value_ != nullptr) detail::release(value_);
  }

  bool defined() const { return value_ != nullptr; }
  DType dtype() const { return value().dtype; }
  const Shape& shape() const& { return value().shape; }
  Shape shape() && { return value().shape; }
  Index rank() const { return value().rank(); }
  /// The number of elements.
  Index size() const { return value().size; }
  /// The length of one axis. A negative axis counts from the last.
  Index size(Index axis) const;

  /// The only element, converted to `T`.
  template <class T>
  T item() const {
    T element{};
    copy_to(Array(&element, dtype_of<T>, {}));
    return element;
  }
  /// The elements in row-major order, converted to `T`.
  template <class T>
  std::vector<T> to_vector() const {
    std::vector<detail::Storage<T>> elements(static_cast<std::size_t>(size()));
    copy_to(Array(elements.data(), dtype_of<T>, shape()));
    if constexpr (std::is_same_v<T, bool>) {
      return {elements.begin(), elements.end()};
    } else {
      return elements;
    }
  }
  /// A read-only xtensor expression that keeps the elements alive. `T` must be the dtype's own type.
  template <class T>
  auto view() const;
  /// The same with the tensor's own strides, so that it never copies. Iterating over it is slower.
  template <class T>
  auto strided_view() const;
  /// A copy, converted to `T`.
  template <class T>
  auto to_xarray() const;

  /// NumPy's indexing: `x(0, range(1, 5), all)`. See index.hpp.
  template <class... Subscripts>
  Tensor operator()(const Subscripts&... subscripts) const;
  /// The same: `x[0, range(1, 5), all]`.
  template <class... Subscripts>
  Tensor operator[](const Subscripts&... subscripts) const {
    return (*this)(subscripts...);
  }
  /// A copy with part replaced or increased: `x.at(0, all).set(1)`. See index.hpp.
  template <class... Subscripts>
  auto at(const Subscripts&... subscripts) const;

  /// The memory behind the tensor, with its strides. It must not be written.
  const Array& array() const;
  /// Converts the elements into the caller's memory, which has the same shape or one element.
  void copy_to(const Array& target) const;

 private:
  friend struct detail::Access;
  explicit Tensor(detail::Value* value) : value_(value) {}

  const detail::Value& value() const {
    if (value_ == nullptr) [[unlikely]]
      detail::fail_undefined();
    return *value_;
  }

  detail::Value* value_ = nullptr;
};

/// Prints the elements, in short if there are many, and the dtype.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

/// A copy of the caller's memory. xtensor.hpp adds `tensor(expression)`, and mdspan.hpp `tensor(mdspan)`.
Tensor tensor(const Array& source);

/// A copy of a list, as a tensor of one axis: `tensor({1.0, 2.0})`.
template <Element T>
Tensor tensor(std::initializer_list<T> elements) {
  return tensor(Array(const_cast<T*>(elements.begin()), dtype_of<T>, {std::ssize(elements)}));
}

/// A copy of a range of numbers, such as a std::vector or a view, as a tensor of one axis. Containers that
/// have a shape of their own are not flattened by accident.
template <std::ranges::input_range Range, class T = std::ranges::range_value_t<Range>>
  requires Element<T> && (!std::is_same_v<T, char>) && (!requires(Range& range) { range.shape(); })
Tensor tensor(Range&& elements) {
  if constexpr (std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range>) {
    return tensor(
        Array(const_cast<T*>(std::ranges::data(elements)), dtype_of<T>, {std::ranges::ssize(elements)}));
  } else {
    std::vector<detail::Storage<T>> values;
    for (const T element : elements) values.push_back(element);
    return tensor(Array(values.data(), dtype_of<T>, {std::ssize(values)}));
  }
}

/// A tensor of no axes, with the dtype of `T`: `scalar(2.0)` is float64.
template <Element T>
Tensor scalar(T value) {
  return tensor(Array(&value, dtype_of<T>, {}));
}

/// A tensor over the caller's memory, with no copy. Nobody may write to that memory or free it while
/// this tensor, a view of it, or history that read it lives. `owner` is dropped after the last of them.
Tensor borrow(const Array& memory, std::shared_ptr<const void> owner = nullptr);

/// Takes over a vector, with no copy.
template <class T>
  requires(!std::is_same_v<T, bool>)
Tensor adopt(std::vector<T>&& elements, const Shape& shape) {
  if (shape.product() != std::ssize(elements)) {
    fail("adopt", "the vector has ", elements.size(), " elements, which do not fill shape ", shape);
  }
  const auto owner = std::make_shared<std::vector<T>>(std::move(elements));
  return borrow(Array(owner->data(), dtype_of<T>, shape), owner);
}

/// The same elements as a constant: no gradient flows through it, and it holds no history.
Tensor stop_gradient(const Tensor& x);

}  // namespace xg
