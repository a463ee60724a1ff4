#pragma once
#include <cstdint>
#include <memory>

#include "xgrad/tensor.hpp"

namespace xg {

namespace detail {
struct Cell;
}

/// A cell that holds a Tensor and outlives graphs: a weight, a moment, a counter. It is the only
/// thing that can be written, and it keeps its shape and dtype. A copy is the same cell.
class Variable {
 public:
  explicit Variable(const Tensor& initial);
  Variable(const Variable&) = default;
  /// It could mean a write or a rebinding. Use `assign`, or make another Variable.
  Variable& operator=(const Variable&) = delete;
  /// Rebinds this handle, so that containers and their algorithms work. `other` stays valid.
  Variable& operator=(Variable&& other) & noexcept {
    cell_ = other.cell_;
    id_ = other.id_;
    return *this;
  }
  ~Variable() = default;

  /// What it holds now. Later writes do not change that Tensor.
  Tensor value() const;
  operator Tensor() const { return value(); }

  /// Writes a value of the same shape and dtype. No gradient flows through a write.
  void assign(const Tensor& value) const;
  /// Another cell, which starts with the same value.
  Variable clone() const { return Variable(value()); }

  const Shape& shape() const;
  DType dtype() const;
  Index rank() const { return shape().size(); }
  Index size() const { return shape().product(); }
  /// Tells cells apart. It rises in the order in which they were made.
  std::uint64_t id() const { return id_; }

  /// Indexes what it holds now.
  template <class... Subscripts>
  Tensor operator()(const Subscripts&... subscripts) const {
    return value()(subscripts...);
  }
  template <class... Subscripts>
  Tensor operator[](const Subscripts&... subscripts) const {
    return value()(subscripts...);
  }

 private:
  friend struct detail::Access;
  std::shared_ptr<detail::Cell> cell_;
  std::uint64_t id_;
};

}  // namespace xg
