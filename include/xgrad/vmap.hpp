#pragma once
#include "xgrad/detail/tree.hpp"

namespace xg {

/// An entry of `in_axes` for an argument that all rows share.
inline constexpr std::nullopt_t unbatched = std::nullopt;

struct VmapOptions {
  /// The axis to map over in each argument. By default it is axis 0 of all.
  std::vector<std::optional<Index>> in_axes{};
  Index out_axis = 0;
};

namespace detail {
Leaves vmap(const TensorFunction& f, const Leaves& inputs, std::span<const std::optional<Index>> axes,
            Index out_axis);
}

/// A function that applies `f` to every row at once. `f` is called once, on values that stand for
/// one row: reading or writing those is an Error. Each row draws its own random numbers.
template <class F>
auto vmap(F f, VmapOptions options = {}) {
  return [f = std::move(f), options = std::move(options)](const auto&... args) {
    if (!options.in_axes.empty() && options.in_axes.size() != sizeof...(args)) {
      fail("vmap", "in_axes has ", options.in_axes.size(), " entries, for ", sizeof...(args), " arguments");
    }
    std::vector<std::optional<Index>> axes;
    std::size_t argument = 0;
    const auto add_axes = [&](auto tree) {
      detail::for_each_leaf(tree, [&](const Tensor&) {
        axes.push_back(options.in_axes.empty() ? 0 : options.in_axes[argument]);
      });
      ++argument;
    };
    (add_axes(detail::Held<decltype(args)>(args)), ...);
    auto call = detail::flat_call(f, args...);
    return call.like_result(detail::vmap(call.function(), call.inputs(), axes, options.out_axis));
  };
}

}  // namespace xg
