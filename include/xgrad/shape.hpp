#pragma once
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iosfwd>
#include <iterator>
#include <type_traits>

#include "xgrad/detail/language.hpp"

namespace xg {

/// Sizes, strides, axes and positions are all signed, so that differences need no care.
using Index = std::int64_t;

inline constexpr Index max_rank = 32;

/// A list of at most `max_rank` integers, one per axis. Up to five are held with no allocation.
class Shape {
 public:
  using value_type = Index;
  using const_iterator = const Index*;

  Shape() = default;
  Shape(std::initializer_list<Index> values) : Shape() {
    for (const Index value : values) push_back(value);
  }
  /// From any range of integers, such as a std::vector or an xtensor shape.
  template <class Range>
    requires std::integral<std::remove_cvref_t<decltype(*std::begin(std::declval<const Range&>()))>>
  Shape(const Range& values) : Shape() {
    for (const auto value : values) push_back(static_cast<Index>(value));
  }
  static Shape filled(Index count, Index value) {
    Shape shape;
    for (Index i = 0; i < count; ++i) shape.push_back(value);
    return shape;
  }

  Shape(const Shape& other) { copy(other); }
  Shape& operator=(const Shape& other) {
    if (this == &other) return *this;
    clear();
    copy(other);
    return *this;
  }
  ~Shape() { clear(); }

  Index size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Index* begin() { return spilled_ ? heap_ : local_; }
  Index* end() { return begin() + size_; }
  const Index* begin() const { return spilled_ ? heap_ : local_; }
  const Index* end() const { return begin() + size_; }
  Index& operator[](Index i) { return begin()[i]; }
  Index operator[](Index i) const { return begin()[i]; }
  Index& back() { return begin()[size_ - 1]; }
  Index back() const { return begin()[size_ - 1]; }

  void push_back(Index value) {
    if (size_ >= local_capacity) [[unlikely]]
      make_room();
    begin()[size_++] = value;
  }
  void pop_back() { --size_; }
  void insert(Index position, Index value);
  void erase(Index position);
  void clear() {
    if (spilled_) [[unlikely]]
      free_heap();
    size_ = 0;
  }

  /// The entries from `first` up to, not including, `last`.
  Shape sub(Index first, Index last) const;
  /// These entries followed by `tail`'s.
  Shape joined(const Shape& tail) const;
  /// The number of elements of a tensor of this shape.
  Index product() const {
    Index count = 1;
    for (const Index extent : *this) count *= extent;
    return count;
  }

  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.size_ != b.size_) return false;
    for (Index i = 0; i < a.size_; ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  static constexpr int local_capacity = 5;

  void copy(const Shape& other) {
    if (other.spilled_) [[unlikely]] {
      for (const Index value : other) push_back(value);
      return;
    }
    size_ = other.size_;
    if (size_ != 0) std::memcpy(local_, other.local_, sizeof local_);
  }
  void make_room();
  void free_heap();

  std::int32_t size_ = 0;
  bool spilled_ = false;
  union {
    Index local_[local_capacity];
    Index* heap_;
  };
};

/// Steps between neighbours along each axis, in elements. They may be zero or negative.
using Strides = Shape;

/// Prints as "(2, 3)".
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace xg
