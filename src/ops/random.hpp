// A draw is two ops: one takes the next key from a Generator, and the other is a pure function of that
// key. So a derivative, a replay or a checkpoint can make the same numbers again from the key alone.
#pragma once
#include "kernels/cpu/random.hpp"
#include "ops/common.hpp"
#include "xgrad/random.hpp"

namespace xg::ops {

/// A fresh int64 key. Under `vmap` each row gets its own.
Tensor next_key(const Generator& generator);
/// Under `vmap`, a key for each row from this one. Otherwise the same key.
Tensor key_for_row(Tensor key);

/// Whether this is under `vmap`.
bool draws_by_row();

/// The op takes `x` and a key.
OpHandle make_dropout_op(double rate);
Tensor dropout_by_key(const Tensor& x, double rate, const Tensor& key);

/// One draw of `shape`.
Tensor draw(std::string_view op, kernels::Distribution distribution, const Shape& shape, DType dtype,
            const Generator& generator);

}  // namespace xg::ops
