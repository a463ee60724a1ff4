#pragma once
#include "kernels/cpu/matrix/plan_cache.hpp"
#include "kernels/cpu/matrix/tile.hpp"

namespace xg::kernels {

/// A matrix product inside a fused kernel: on the calling thread, and of operands where they lie.
template <class T>
class StridedProduct {
 public:
  /// `b` and `c` have contiguous rows.
  struct Steps {
    Index a_row, a_depth, b_row, c_row;
  };

  /// For products up to `most`.
  StridedProduct(ProductSize most, Steps steps) : c_row_(steps.c_row) {
    if (most.rows == 0 || most.columns == 0) return;
    PlanKey key;
    for (const Index value :
         {most.rows, most.columns, most.depth, steps.a_row, steps.a_depth, steps.b_row, steps.c_row}) {
      key.add(value);
    }
    const auto make = [&] {
      return std::make_shared<const Tile<T>>(TileShape{.a_rows = evenly_spaced(most.rows, steps.a_row),
                                                       .a_depths = evenly_spaced(most.depth, steps.a_depth),
                                                       .b_depths = evenly_spaced(most.depth, steps.b_row),
                                                       .c_rows = evenly_spaced(most.rows, 1),
                                                       .columns = most.columns,
                                                       .c_stride = steps.c_row});
    };
    PlanCache<Shared>::with(key, make, [&](const Shared& tile) { tile_ = tile; });
  }

  /// `c = a @ b + bias`, or `+=`.
  void operator()(ProductSize size, const T* a, const T* b, T* c, bool accumulate = false,
                  const T* bias = nullptr) const {
    if (size.rows > 0 && size.columns > 0) (*tile_)({size, a, b, c, c_row_, bias, accumulate});
  }

 private:
  using Shared = std::shared_ptr<const Tile<T>>;
  Shared tile_;
  Index c_row_;
};

}  // namespace xg::kernels
