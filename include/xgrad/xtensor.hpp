// Everything that touches xtensor. It is all templates, so the library's binary interface does not
// depend on xtensor's version.
#pragma once
#include "xgrad/op.hpp"

// After xgrad's check of the language standard.
#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xtensor.hpp>
#include <xtensor/views/xstrided_view.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#include <xtensor/xstrided_view.hpp>
#include <xtensor/xtensor.hpp>
// After C++17 these versions take an svector's capacity for its rank, so xt::eval would give a wrong shape.
template <class T, std::size_t N>
struct xt::detail::xtype_for_shape<xt::svector<T, N>> {
  template <class X, layout_type layout>
  using type = xarray<X, layout>;
};
#ifdef __clang__
// Clang finds two of these versions' own cases equally good, and could make no xarray.
template <class X, class T, std::size_t N>
struct xt::rebind_container<X, xt::svector<T, N>> {
  using type = svector<X, N>;
};
#endif
#endif

namespace xg {
namespace detail {

using Extents = xt::svector<std::size_t, 6>;
using Holder = std::shared_ptr<const Tensor>;

/// A dense row-major adaptor whose storage holds a Tensor, so that copies of it do too.
template <class T>
using Adaptor = xt::xarray_adaptor<xt::xbuffer_adaptor<T*, xt::smart_ownership, Holder>,
                                   xt::layout_type::row_major, Extents>;

template <class T>
Adaptor<T> adapt(const Array& array, Holder holder = {}) {
  using Storage = typename Adaptor<T>::storage_type;
  return {Storage(array.as<T>(), static_cast<std::size_t>(array.size), std::move(holder)),
          Extents(array.shape.begin(), array.shape.end())};
}

/// A row-major tensor whose elements the caller is about to write.
Tensor uninitialized(const Shape& shape, DType dtype);
/// The same elements, already computed, with no history.
Tensor share_elements(const Tensor& x);
/// Copies `from` into the writable view `to`. It must have that shape, or no axes.
void assign_view(std::string_view op, const Array& from, const Array& to);

/// An array, a fixed-rank tensor or an adaptor, over one block of memory.
template <class E>
concept Container = std::is_base_of_v<xt::xcontainer<E>, E> &&
                    std::contiguous_iterator<decltype(std::declval<const E&>().storage().begin())>;

/// A container, or a slice or transposition of one, whose elements are at its strides from its data.
template <class E>
concept Strided =
    Container<E> || (requires(const E& view) {
      view.strides();
      view.data() + view.data_offset();
      requires Container<std::remove_cvref_t<decltype(view.expression())>>;
      requires std::is_same_v<typename E::value_type,
                              typename std::remove_cvref_t<decltype(view.expression())>::value_type>;
    });

inline bool overlaps(const void* start, std::size_t bytes, const Array& target) {
  const auto begin = reinterpret_cast<std::uintptr_t>(start);
  const auto target_begin = reinterpret_cast<std::uintptr_t>(target.data);
  return begin < target_begin + static_cast<std::size_t>(target.bytes()) && target_begin < begin + bytes;
}

/// Whether an expression is made of stateless functions, numbers and containers.
template <class E>
inline constexpr bool is_elementwise = Container<E>;
template <class T>
inline constexpr bool is_elementwise<xt::xscalar<T>> = true;
template <class F, class... Operands>
inline constexpr bool is_elementwise<xt::xfunction<F, Operands...>> =
    std::is_empty_v<F> && (is_elementwise<std::remove_cvref_t<Operands>> && ...);

/// Whether element `i` of `target` needs only element `i` of each container, and nothing else of `target`.
template <class E>
[[gnu::always_inline]] inline bool is_aligned_with(const E& expression, const Array& target) {
  using T = typename E::value_type;
  if constexpr (Container<E>) {
    const bool is_target = static_cast<const void*>(expression.data()) == target.data &&
                           Index{sizeof(T)} == size_of(target.dtype);
    const auto& shape = expression.shape();
    bool has_same_shape = std::ssize(shape) == target.rank();
    for (std::size_t axis = 0; has_same_shape && axis < shape.size(); ++axis)
      has_same_shape = static_cast<Index>(shape[axis]) == target.shape[static_cast<Index>(axis)];
    return has_same_shape && expression.layout() == xt::layout_type::row_major &&
           (is_target ||
            !overlaps(expression.data(), static_cast<std::size_t>(target.size) * sizeof(T), target));
  } else if constexpr (requires { expression.arguments(); }) {
    return std::apply([&](const auto&... operands) { return (is_aligned_with(operands, target) && ...); },
                      expression.arguments());
  } else {
    return !overlaps(&expression(), sizeof(T), target);  // A number, which may be held by reference.
  }
}

/// Evaluates into the row-major `target` with one flat loop, or returns false if that would be wrong. It is
/// inlined so that the compiler sees which operands are the same container, and loads each once.
template <class T, class Expression>
[[gnu::always_inline]] inline bool try_assign_flat(const Expression& expression, const Array& target) {
  if constexpr (is_elementwise<Expression>) {
    if (is_aligned_with(expression, target)) {
      T* const elements = target.as<T>();
      const auto count = static_cast<std::size_t>(target.size);
#ifndef __clang__
#pragma GCC ivdep
#pragma GCC unroll 4
#endif
      for (std::size_t i = 0; i < count; ++i) elements[i] = static_cast<T>(expression.data_element(i));
      return true;
    }
  }
  return false;
}

template <class T, class Expression>
Tensor evaluate(const Expression& expression) {
  if constexpr (Strided<Expression> && std::is_same_v<std::remove_cv_t<typename Expression::value_type>, T>) {
    return tensor(Array(const_cast<T*>(expression.data() + expression.data_offset()), dtype_of<T>,
                        Shape(expression.shape()), Strides(expression.strides())));
  } else {
    Tensor result = uninitialized(Shape(expression.shape()), dtype_of<T>);
    if (result.size() == 0 || try_assign_flat<T>(expression, result.array())) return result;
    auto target = adapt<T>(result.array());
    xt::assign_data(target, expression, false);
    return result;
  }
}

/// Runs what is pending. A few bytes of elements live in the node itself, so a view must point into the node
/// that it holds.
template <class T>
Holder hold_elements(const Tensor& x, bool packs) {
  const Array& array = x.array();
  check_view_dtype("view", array.dtype, dtype_of<T>);
  return std::make_shared<Tensor>(share_elements(packs && !array.row_major ? tensor(array) : x));
}

}  // namespace detail

/// A copy of any xtensor expression, in any layout.
template <class Expression>
Tensor tensor(const xt::xexpression<Expression>& expression) {
  return detail::evaluate<std::remove_cv_t<typename Expression::value_type>>(expression.derived_cast());
}

namespace detail {

/// xtensor takes a derived class for an expression only if it has the form `Derived<Base>`.
template <class Base>
class Writable : public Base {
  using T = typename Base::value_type;

 public:
  Writable(std::string_view op, const Array& array)
      : Base((check_view(op, array, dtype_of<T>), adapt<T>(array))), op_(op), array_(&array) {}
  Writable(const Writable&) = default;
  ~Writable() = default;

  /// Takes an expression of the same shape.
  template <class Expression>
  [[gnu::always_inline]] Writable& operator=(const xt::xexpression<Expression>& expression) {
    const Expression& source = expression.derived_cast();
    if (!try_assign_flat<T>(source, *array_)) assign_view(op_, evaluate<T>(source).array(), *array_);
    return *this;
  }
  Writable& operator=(const Writable& other) {
    if (this != &other) assign_view(op_, *other.array_, *array_);
    return *this;
  }
  Writable& operator=(T value) {
    this->fill(value);
    return *this;
  }

  // These take a number, or an expression that broadcasts to the view's shape.
  template <class Operand>
  Writable& operator+=(const Operand& operand) {
    return *this = elements() + checked(operand);
  }
  template <class Operand>
  Writable& operator-=(const Operand& operand) {
    return *this = elements() - checked(operand);
  }
  template <class Operand>
  Writable& operator*=(const Operand& operand) {
    return *this = elements() * checked(operand);
  }
  template <class Operand>
  Writable& operator/=(const Operand& operand) {
    return *this = elements() / checked(operand);
  }

  template <class... Args>
  void resize(Args&&...) = delete;
  template <class... Args>
  void reshape(Args&&...) = delete;

 private:
  const Base& elements() const { return *this; }

  template <class Operand>
  const Operand& checked(const Operand& operand) const {
    if constexpr (requires { operand.shape(); }) {
      if (!xt::broadcastable(operand.shape(), this->shape())) {
        fail(op_, "cannot update a view of shape ", array_->shape, " with shape ", Shape(operand.shape()));
      }
    }
    return operand;
  }

  std::string_view op_;
  const Array* array_;
};

}  // namespace detail

/// A dense, row-major xtensor view that can be written. Unlike a bare adaptor it never changes its
/// shape or its memory, and the right-hand side of an assignment may read the view itself.
template <class T>
using MutableView = detail::Writable<detail::Adaptor<T>>;

template <class T>
auto Tensor::view() const {
  const detail::Holder holder = detail::hold_elements<T>(*this, true);
  return detail::adapt<const T>(holder->array(), holder);
}

template <class T>
auto Tensor::strided_view() const {
  const detail::Holder holder = detail::hold_elements<T>(*this, false);
  const Array& source = holder->array();
  xt::svector<std::ptrdiff_t, 6> strides;
  Index first = 0;
  Index last = 0;
  for (Index axis = 0; axis < source.rank(); ++axis) {
    // xtensor broadcasts along an axis of one element by its stride of zero.
    strides.push_back(source.shape[axis] > 1 && source.size > 0 ? source.strides[axis] : 0);
    (strides.back() < 0 ? first : last) += strides.back() * (source.shape[axis] - 1);
  }
  const Array extent(source.as<T>() + first, source.dtype, {source.size > 0 ? last - first + 1 : 0});
  return xt::strided_view(detail::adapt<const T>(extent, holder),
                          detail::Extents(source.shape.begin(), source.shape.end()), std::move(strides),
                          static_cast<std::size_t>(-first), xt::layout_type::dynamic);
}

template <class T>
auto Tensor::to_xarray() const {
  auto copy = xt::xarray<T>::from_shape(detail::Extents(shape().begin(), shape().end()));
  copy_to(Array(copy.data(), dtype_of<T>, shape(), Shape(copy.strides())));
  return copy;
}

template <class T>
auto ComputeContext::input(Index i) const {
  const Array& packed = pack_input(i);
  detail::check_view(op_.name(), packed, dtype_of<T>);
  return detail::adapt<const T>(packed);
}

template <class T>
auto ComputeContext::input_mut(Index i) const {
  return MutableView<T>(op_.name(), input_mut_array(i));
}

template <class T>
auto ComputeContext::output(Index i) const {
  return MutableView<T>(op_.name(), output_array(i));
}

}  // namespace xg
