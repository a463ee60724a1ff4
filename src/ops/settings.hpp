// The settings of built-in ops, for code that translates them: the GPU's lowerings and the ONNX
// exporter. Those that a kernel takes as they are, such as `kernels::Pool`, are in that kernel's header.
#pragma once
#include "kernels/cpu/gather.hpp"
#include "kernels/cpu/random.hpp"
#include "ops/reductions.hpp"

namespace xg::ops {

struct SliceSettings {
  Shape shape;
  Region region;
  Index overshoot = 0;  ///< See `Stretch`.
  bool operator==(const SliceSettings&) const = default;
};

/// Of "concatenate" and "embed", which put each input in its region of a tensor of zeros.
struct EmbedSettings {
  Shape shape;
  kernels::PoolVector<Region> regions;
  bool tiles;     ///< The regions cover the result exactly once.
  Shape order{};  ///< Of the axes in memory. Empty for row-major.
  bool operator==(const EmbedSettings&) const = default;
};

struct ScatterSettings {
  kernels::Lookup lookup;
  kernels::Combine combine;
  bool onto_zeros = false;  ///< The table is all zeros, so the pieces of a cut call add up.
  bool operator==(const ScatterSettings&) const = default;
};

struct SumSettings {
  Reduced over;
  std::optional<Index> count{};  ///< For a mean. A piece of a cut call cannot tell it from its own shape.
  bool operator==(const SumSettings&) const = default;
};

/// Of "max", "min", "argmax" and "argmin".
struct ExtremeSettings {
  Reduced over;
  kernels::Reduction kind;
  bool operator==(const ExtremeSettings&) const = default;
};

struct OrderSettings {
  Index kept;
  bool descending;
  bool operator==(const OrderSettings&) const = default;
};

struct DrawSettings {
  kernels::Distribution distribution;
  Shape shape;
  DType dtype;
  bool operator==(const DrawSettings&) const = default;
};

/// With `draws` the op takes x and mutable generator states, and gives y and its reserve space. Without, it
/// takes x and a reserve space.
struct CudnnDropout {
  double rate;
  bool draws;
  bool operator==(const CudnnDropout&) const = default;
};

/// Of the op that passes input 0 on, and fails unless input 1 is true everywhere.
struct Demand {
  std::string_view op, text;
  bool operator==(const Demand&) const = default;

  [[noreturn]] void refuse(auto element) const { fail(op, text, ", but one is ", element); }
};

/// Of "batch_norm_update".
struct RunningSettings {
  double momentum;
  double correction;  ///< From the batch's variance to an unbiased one.
  bool operator==(const RunningSettings&) const = default;
};

/// Attention takes the query, key and value, then an additive mask if `masked`, then dropout's factors
/// if `dropped`.
struct AttentionForm {
  double scale;
  bool causal, masked, dropped;
  bool operator==(const AttentionForm&) const = default;
};

}  // namespace xg::ops
