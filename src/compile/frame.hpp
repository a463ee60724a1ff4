#pragma once
#include "graph/node.hpp"

namespace xg::compiler {

using kernels::PoolVector;

/// All that one run of a program is given.
struct Frame {
  PoolVector<void*> inputs, results;
  PoolVector<Index> offsets;
  PoolVector<OpHandle> ops;
  PoolVector<Variable> variables;
  detail::Tensors snapshots;  ///< By Variable, for those that the program reads.
  /// Empty, or by Variable: a value that a write replaced while somebody held it. A later run frees it, so
  /// that its memory comes back to the writing thread's pool and not to the reader's.
  detail::Tensors replaced;
};

}  // namespace xg::compiler
