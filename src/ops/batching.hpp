// What batching rules are written with. common.hpp declares the two that most rules need.
#pragma once
#include "ops/common.hpp"

namespace xg::ops {

/// The shape of a whole batch, from that of one row.
inline Shape with_batch(const BatchContext& ctx, const Shape& row) {
  return Shape{ctx.batch_size()}.joined(row);
}

/// Every input, with a batch axis whether or not it had one.
std::vector<Tensor> batched_inputs(const BatchContext& ctx);

/// Between (rows, samples, ...) and (rows * samples, ...).
Tensor merge_batch(const Tensor& x);
Tensor split_batch(const BatchContext& ctx, const Tensor& x);

/// The batching rule of an op that treats the samples of its operands alike, and whose outputs have one
/// shape.
std::vector<Tensor> call_on_merged_batch(const BatchContext& ctx);

}  // namespace xg::ops
