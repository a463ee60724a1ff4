#include "kernels/cpu/copy.hpp"

#include "operands.hpp"

namespace xg::kernels::test {
namespace {

TEST_CASE_TEMPLATE("copy between random layouts", T, float, double) {
  Random random(1);
  for (int round = 0; round < 300; ++round) {
    Shape shape;
    const Index rank = random.between(0, 4);
    for (Index axis = 0; axis < rank; ++axis) shape.push_back(random.between(0, rank < 3 ? 200 : 20));
    Strides strides = random.strides(shape);
    while (shape.product() > 0 && std::ranges::count(strides, 0) > 0) strides = random.strides(shape);
    const Operand<T> from(shape, random);
    const Operand<T> to(shape, strides);
    INFO(shape, " from ", from.array.strides, " to ", strides);
    set_threads(static_cast<int>(random.between(1, 3)));
    copy(from.array, to.array);
    CHECK(to.holds(from.values()));
    fill_zero(to.array);
    CHECK(to.holds(std::vector<double>(to.array.size)));
  }
}

TEST_CASE_TEMPLATE("transposes of every small size", T, float, double) {
  Random random(2);
  for (Index rows = 0; rows <= 34; ++rows) {
    for (Index columns = 0; columns <= 34; ++columns) {
      const Index gap = random.between(0, 1);
      const Operand<T> from({rows, columns}, {columns + gap, 1}, random);
      const Operand<T> to({rows, columns}, {1, rows + (2 * gap)});
      copy_matrix<T>({from.data(), columns + gap}, {to.data(), 1, rows + (2 * gap)}, rows, columns);
      CHECK(to.holds(from.values()));
    }
  }
}

}  // namespace
}  // namespace xg::kernels::test
