#pragma once
#include <memory>

#include "kernels/cpu/matrix/loops.hpp"

namespace xg::kernels {

/// A row-major product `c = sum over i of a_i @ b_i`, for which LIBXSMM generates machine code.
struct XsmmShape {
  Index element_bytes;
  Index rows, columns, depth;
  Index a_stride, b_stride, c_stride;
  bool a_transposed;
  auto operator<=>(const XsmmShape&) const = default;
};

/// The offsets of each `a_i` and `b_i` are in bytes.
using XsmmFunction = void(const void* b, const void* a, void* c, const Index* count, const Index* b_offsets,
                          const Index* a_offsets);

/// The code for `shape`, or null: without LIBXSMM or AVX-512, for a shape that LIBXSMM
/// does not take, or where the system forbids executable memory.
std::shared_ptr<void> xsmm_code(const XsmmShape& shape);

}  // namespace xg::kernels
