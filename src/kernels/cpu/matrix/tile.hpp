// The one product under matmul and all three directions of a convolution:
//
//   c[c_rows[i] * c_stride + j] = sum over k of a[a_rows[i] + a_depths[k]] * b[b_depths[k] + j]
//
// It is a row-major batch-reduce GEMM with its offsets spelled out in tables. So `a` may be a matrix
// with any strides, or the windows of an image, which are read where they lie and never unfolded.
#pragma once
#include <memory>

#include "kernels/cpu/matrix/loops.hpp"
#include "kernels/memory.hpp"

namespace xg::kernels {

using Offsets = PoolVector<Index>;

/// 0, `step`, 2 * `step` and so on.
Offsets evenly_spaced(Index count, Index step);

/// Every sum of one offset from each, with `inner`'s changing fastest.
Offsets nested(const Offsets& outer, const Offsets& inner);

struct TileShape {
  Offsets a_rows, a_depths, b_depths, c_rows;
  Index columns, c_stride;  ///< Those of most calls.
  /// Each column has its own `a`, at `a[... + j]`, as in a depthwise convolution.
  bool lanewise = false;
};

template <class T>
class Tile {
 public:
  Tile() = default;
  explicit Tile(TileShape shape);

  /// A call may use any number of columns, and fewer rows or less depth than the tables hold.
  void operator()(const TileCall<T>& call) const;

  Index rows() const { return std::ssize(shape_.a_rows); }
  Index depth() const { return std::ssize(shape_.a_depths); }

 private:
  /// LIBXSMM's code for a run of evenly spaced rows, with a batch entry for each such run of the depth.
  struct Generated {
    std::shared_ptr<void> code;
    Index rows = 0;
    Offsets a_bytes, b_bytes;
  };

  void generate();

  TileShape shape_;
  Index row_group_ = 1, depth_group_ = 1;
  const TileLoops<T>* loops_ = nullptr;
  Generated generated_;
};

}  // namespace xg::kernels
