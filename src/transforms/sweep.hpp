#pragma once
#include "transforms/path.hpp"

namespace xg::detail {

/// Reverse mode: carries one seed per root back along the path, with the ops' own rules. Gives one
/// gradient per target, which is empty if nothing reached it. An empty seed is zero.
/// Each step is let go once it is done, so whatever only the path held is freed on the way.
Tensors pull_back(Path path, std::span<const Tensor> seeds);

/// Forward mode: carries one tangent per target along the path. Gives one tangent per root, which is
/// empty if nothing reached it. An empty tangent is zero.
Tensors push_forward(const Path& path, std::span<const Tensor> tangents);

/// The gradients of `y`, a float with one element, through the calls made after the time `since`.
/// One that nothing reached is empty. If this was the last handle to `y`, its history is freed on the way.
Tensors gradients_of(Tensor y, std::span<const Target> xs, std::uint64_t since = 0);

/// Checks that a gradient by the target makes sense.
void require_differentiable(std::string_view op, const Target& target);

/// `gradient`, or zeros like the target if it is empty.
Tensor or_zeros(Tensor gradient, const Target& target);

}  // namespace xg::detail
