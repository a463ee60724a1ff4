#pragma once
#include <array>
#include <concepts>
#include <span>
#include <vector>

#include "xgrad/variable.hpp"

namespace xg {

/// Gradients keyed by Variable. It iterates in the order in which the Variables were made.
class Gradients {
 public:
  struct Entry {
    Variable variable;
    Tensor gradient;
  };

  /// The gradient of a Variable that is present; otherwise an Error.
  const Tensor& operator[](const Variable& variable) const;
  /// The gradient, or null.
  const Tensor* find(const Variable& variable) const;
  bool contains(const Variable& variable) const { return find(variable) != nullptr; }
  /// Adds or replaces a gradient, which has its Variable's shape and dtype.
  void set(const Variable& variable, Tensor gradient);

  Index size() const { return std::ssize(entries_); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  Gradients() = default;
  Gradients(const Gradients&) = default;
  Gradients(Gradients&&) = default;
  Gradients& operator=(Gradients other) {
    entries_.swap(other.entries_);
    return *this;
  }
  ~Gradients() = default;

  /// For transforms, whose gradients may have more axes than their Variables.
  template <class Visit>
  void for_each_gradient(const Visit& visit) {
    for (Entry& entry : entries_) visit(entry.gradient);
  }
  /// An empty gradient for each Variable, for `for_each_gradient` to fill.
  static Gradients keyed_by(std::span<const Variable> variables);

 private:
  std::vector<Entry> entries_;
};

namespace detail {
/// What a gradient is taken with respect to: one Tensor, or every read of one Variable.
struct Target {
  Target(const Tensor& x) : tensor(&x) {}
  Target(const Variable& x) : variable(&x) {}
  const Shape& shape() const { return tensor != nullptr ? tensor->shape() : variable->shape(); }
  DType dtype() const { return tensor != nullptr ? tensor->dtype() : variable->dtype(); }

  const Tensor* tensor = nullptr;
  const Variable* variable = nullptr;
};

template <class T>
concept Differentiand = std::same_as<T, Tensor> || std::same_as<T, Variable>;
}  // namespace detail

/// While a Graph is open on a thread, each op runs at once and is recorded. Graphs nest, and the
/// outermost one drops the recording. Tensors stay valid after that.
class Graph {
 public:
  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  /// The gradient of `y`, which has one element, by a Tensor or Variable; or an array of them, by
  /// several. It is recorded, so it can be differentiated again.
  template <detail::Differentiand... Xs>
    requires(sizeof...(Xs) > 0)
  auto grad(const Tensor& y, const Xs&... xs) const {
    std::array<Tensor, sizeof...(Xs)> gradients;
    grad_into(y, std::array{detail::Target(xs)...}, gradients);
    if constexpr (sizeof...(Xs) == 1) {
      return std::move(gradients[0]);
    } else {
      return gradients;
    }
  }

  /// An unused Variable gets zeros, but a list with none used is an Error.
  Gradients grad(const Tensor& y, std::span<const Variable> variables) const;
  Gradients grad(const Tensor& y, std::initializer_list<Variable> variables) const {
    return grad(y, std::span(variables.begin(), variables.size()));
  }
  std::vector<Tensor> grad(const Tensor& y, std::span<const Tensor> xs) const;

 private:
  void grad_into(const Tensor& y, std::span<const detail::Target> xs, std::span<Tensor> gradients) const;

  std::uint64_t recording_;
};

}  // namespace xg
