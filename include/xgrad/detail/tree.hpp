// Transforms take and return "trees": a Tensor, Gradients, or a tuple, pair, array or vector of
// trees. Anything else inside one is passed along untouched. The engine sees only the list of leaves.
#pragma once
#include <functional>
#include <optional>
#include <tuple>
#include <vector>

#include "xgrad/graph.hpp"

namespace xg {

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

namespace detail {

using Leaves = std::vector<Tensor>;

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

template <class T>
inline constexpr bool is_vector = false;
template <class T>
inline constexpr bool is_vector<std::vector<T>> = true;

template <class T>
inline constexpr bool is_tree =
    std::is_same_v<T, Tensor> || std::is_same_v<T, Gradients> || TupleLike<T> || is_vector<T>;

/// Calls `visit` on each Tensor in a tree, and may change it.
template <class Tree, class Visit>
void for_each_leaf(Tree& tree, const Visit& visit) {
  if constexpr (std::is_same_v<Tree, Tensor>) {
    visit(tree);
  } else if constexpr (std::is_same_v<Tree, Gradients>) {
    tree.for_each_gradient(visit);
  } else if constexpr (TupleLike<Tree>) {
    std::apply([&](auto&... branches) { (for_each_leaf(branches, visit), ...); }, tree);
  } else if constexpr (is_vector<Tree>) {
    for (auto&& branch : tree) for_each_leaf(branch, visit);
  }
}

/// Moves the Tensors out of a tree, which keeps its structure.
template <class Tree>
Leaves take_leaves(Tree& tree) {
  Leaves leaves;
  for_each_leaf(tree, [&](Tensor& leaf) { leaves.push_back(std::move(leaf)); });
  return leaves;
}

template <class Tree>
Leaves leaves_of(Tree tree) {
  return take_leaves(tree);
}

/// A tree of this structure, with other Tensors in it.
template <class Tree>
Tree with_leaves(Tree structure, std::span<const Tensor> leaves) {
  auto next = leaves.begin();
  for_each_leaf(structure, [&](Tensor& leaf) { leaf = *next++; });
  return structure;
}

/// How a transform holds an argument: a Variable stands for what it holds now.
template <class T>
using Held =
    std::conditional_t<std::is_same_v<std::remove_cvref_t<T>, Variable>, Tensor, std::decay_t<const T>>;

/// A function from one tree to another, seen as a function from leaves to leaves.
template <class Arguments, class Call>
class FlatCall {
 public:
  using Result = Held<std::invoke_result_t<const Call&, Arguments>>;

  FlatCall(Arguments arguments, Call call)
      : arguments_(std::move(arguments)), call_(std::move(call)), inputs_(take_leaves(arguments_)) {}

  const Leaves& inputs() const { return inputs_; }
  TensorFunction function() {
    return
        [this](const Leaves& leaves) { return take_leaves(result_.emplace(call_(like_arguments(leaves)))); };
  }
  Arguments like_arguments(std::span<const Tensor> leaves) const { return with_leaves(arguments_, leaves); }
  /// Once the function has been called.
  const Result& result_structure() const { return result_.value(); }
  Result like_result(std::span<const Tensor> leaves) const { return with_leaves(result_structure(), leaves); }

 private:
  Arguments arguments_;
  Call call_;
  Leaves inputs_;
  std::optional<Result> result_;
};

/// `f(args...)`, flattened over all of its arguments.
template <class F, class... Args>
auto flat_call(F& f, const Args&... args) {
  using Arguments = std::tuple<Held<Args>...>;
  return FlatCall(Arguments(args...), [&f](Arguments arguments) { return std::apply(f, arguments); });
}

}  // namespace detail
}  // namespace xg
