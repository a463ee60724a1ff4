// std::mdspan, as a way in and as an op's view of its operands.
#pragma once
#include "xgrad/op.hpp"

// After xgrad's check of the language standard.
#include <mdspan>

namespace xg {

/// A copy of an mdspan, in any strided layout.
template <Element T, class Extents, class Layout>
  requires(Layout::template mapping<Extents>::is_always_strided())
Tensor tensor(const std::mdspan<T, Extents, Layout>& source) {
  Shape shape;
  Strides strides;
  if constexpr (Extents::rank() > 0) {
    for (std::size_t axis = 0; axis < Extents::rank(); ++axis) {
      shape.push_back(static_cast<Index>(source.extent(axis)));
      strides.push_back(static_cast<Index>(source.stride(axis)));
    }
  }
  const T* first = source.empty() ? nullptr : &source[std::array<Index, Extents::rank()>{}];
  return tensor(Array(const_cast<std::remove_const_t<T>*>(first), dtype_of<T>, shape, strides));
}

namespace detail {

template <class T, std::size_t rank>
std::mdspan<T, std::dextents<Index, rank>> make_mdspan(std::string_view op, const Array& array) {
  check_view(op, array, dtype_of<T>);
  if (array.rank() != rank)
    fail(op, "asked for an mdspan of rank ", rank, ", but the operand has shape ", array.shape);
  return {array.as<T>(), std::dextents<Index, rank>(std::span<const Index, rank>(array.shape.begin(), rank))};
}

}  // namespace detail

template <class T, std::size_t rank>
auto ComputeContext::input_span(Index i) const {
  return detail::make_mdspan<const T, rank>(op_.name(), pack_input(i));
}

template <class T, std::size_t rank>
auto ComputeContext::input_mut_span(Index i) const {
  return detail::make_mdspan<T, rank>(op_.name(), input_mut_array(i));
}

template <class T, std::size_t rank>
auto ComputeContext::output_span(Index i) const {
  return detail::make_mdspan<T, rank>(op_.name(), output_array(i));
}

}  // namespace xg
