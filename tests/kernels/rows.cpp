// Kernels that treat short rows, or few columns, apart.
#include "kernels/cpu/gather.hpp"
#include "kernels/cpu/pointwise.hpp"
#include "kernels/cpu/reduce.hpp"
#include "operands.hpp"

namespace xg::kernels::test {
namespace {

TEST_CASE_TEMPLATE("reductions of random blocks", T, float, double) {
  Random random(1);
  for (int round = 0; round < 300; ++round) {
    const Index outer = random.between(1, 3);
    const Index rows = random.between(1, random.pick({9, 70, 700}));
    const Index columns = random.between(1, random.pick({1, 9, 140}));
    INFO(Shape{outer, rows, columns});
    set_threads(static_cast<int>(random.between(1, 3)));
    const Operand<T> in({outer, rows, columns}, {rows * columns, columns, 1}, random);
    for (Index i = 0; i < 2 * outer * columns; ++i)
      in[random.between(0, in.array.size - 1)] = i == 0 && random.one_in(2) ? NAN : static_cast<T>(5 + i);
    std::vector<double> sums(outer * columns);
    std::vector<double> maxima(outer * columns, -9);
    for (Index i = 0; i < in.array.size; ++i) {
      const Index at = (i / columns / rows * columns) + (i % columns);
      sums[at] += in[i];
      if (in[i] > maxima[at] || std::isnan(in[i])) maxima[at] = in[i];
    }
    const Operand<T> out({outer, columns});
    reduce(Reduction::sum, in.array, 0b010, out.array);
    CHECK(out.holds(sums));
    reduce(Reduction::max, in.array, 0b010, out.array);
    CHECK(out.holds(maxima));
  }
}

TEST_CASE_TEMPLATE("formulas over many short rows", T, float, double) {
  Random random(2);
  for (int round = 0; round < 100; ++round) {
    const Shape shape{random.between(1, 2), random.between(200, 900), random.between(2, 9)};
    const auto broadcast = [&] {
      Strides strides = random.strides(shape);
      if (random.one_in(2)) strides[random.between(1, 2)] = 0;
      return strides;
    };
    const Operand<T> a(shape, broadcast(), random), b(shape, broadcast(), random), out(shape);
    INFO(shape, a.array.strides, b.array.strides);
    set_threads(static_cast<int>(random.between(1, 3)));
    std::vector<double> expected = a.values();
    for (Index i = 0; i < out.array.size; ++i) expected[i] -= b[i];
    map(formula_named("subtract"), 100, std::array{&a.array, &b.array}, out.array);
    CHECK(out.holds(expected));
  }
}

TEST_CASE("threads share a scatter along the first axis by columns") {
  Random random(3);
  set_threads(3);
  constexpr Index positions = 5, rows = 60, columns = 200;
  const Operand<float> values({rows, columns / 2, 2}, random);
  const Operand<float> table({positions, columns / 2, 2}, {columns, 2, 1}, random);
  std::vector<Index> indices(rows * columns);
  std::vector<double> expected = table.values();
  for (Index i = 0; i < rows * columns; ++i) {
    indices[i] = random.between(0, positions - 1);
    expected[(indices[i] * columns) + (i % columns)] += values[i];
  }
  scatter({"scatter", 0}, Combine::add, table.array, Array(indices.data(), DType::i64, values.array.shape),
          values.array);
  CHECK(table.holds(expected));
}

}  // namespace
}  // namespace xg::kernels::test
