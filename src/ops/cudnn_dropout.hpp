// Dropout whose mask cuDNN draws. Only the GPU can run these ops, or read their masks.
#pragma once
#include "ops/common.hpp"

namespace xg::ops {

/// Under `vmap` each row draws from a key of its own, which cuDNN cannot do.
bool suits_cudnn(const Tensor& x, double rate);

/// The call keeps its reserve space, and every derivative applies that again.
Tensor cudnn_dropout(const Tensor& x, double rate, const Variable& states);

Tensor seeded_cudnn_states(std::uint64_t seed);

}  // namespace xg::ops
