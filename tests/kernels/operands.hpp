// Random operands with random layouts, and outputs with guards round them.
#pragma once
#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/cpu/matrix/blocks.hpp"
#include "kernels/layout.hpp"
#include "xgrad/runtime.hpp"

namespace xg::kernels::test {

class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  Index between(Index low, Index high) { return low + static_cast<Index>(engine_() % (high - low + 1)); }
  bool one_in(Index count) { return between(1, count) == 1; }
  Index pick(std::initializer_list<Index> values) {
    return values.begin()[between(0, std::ssize(values) - 1)];
  }

  /// Any order of the axes, now and then with gaps, reversed or broadcast.
  Strides strides(const Shape& shape) {
    Shape order = shape;
    std::iota(order.begin(), order.end(), 0);
    if (one_in(2)) std::shuffle(order.begin(), order.end(), engine_);
    const bool dense = !one_in(3);
    Strides strides = shape;
    Index step = dense ? 1 : pick({1, 1, 2});
    for (Index i = order.size(); i-- > 0;) {
      strides[order[i]] = dense ? step : step * pick({1, 1, 1, 1, -1, 0});
      step = (step * shape[order[i]]) + (dense ? 0 : between(0, 3));
    }
    return strides;
  }

 private:
  std::mt19937 engine_;
};

/// Where each element lies, in row-major order.
inline std::vector<Index> offsets_of(const Shape& shape, const Strides& strides) {
  std::vector<Index> offsets{0};
  for (Index axis = 0; axis < shape.size(); ++axis) {
    std::vector<Index> longer;
    for (const Index offset : offsets) {
      for (Index i = 0; i < shape[axis]; ++i) longer.push_back(offset + (i * strides[axis]));
    }
    offsets.swap(longer);
  }
  return offsets;
}

/// An array in memory that is otherwise NaN, so that a stray read or write shows.
template <class T>
class Operand {
 public:
  Operand(const Shape& shape, const Strides& strides) : offsets_(offsets_of(shape, strides)) {
    Index low = 0;
    Index high = 0;
    for (const Index offset : offsets_) {
      low = std::min(low, offset);
      high = std::max(high, offset);
    }
    memory_.assign(high - low + 1 + (2 * guard), std::numeric_limits<T>::quiet_NaN());
    array = Array(&memory_[guard - low], sizeof(T) == 4 ? DType::f32 : DType::f64, shape, strides);
  }
  explicit Operand(const Shape& shape) : Operand(shape, row_major_strides(shape)) {}
  /// Small whole numbers, whose products sum exactly in any order.
  Operand(const Shape& shape, const Strides& strides, Random& random) : Operand(shape, strides) {
    for (const Index offset : offsets_) data()[offset] = static_cast<T>(random.between(-4, 4));
  }
  Operand(const Shape& shape, Random& random) : Operand(shape, random.strides(shape), random) {}
  Operand(const Operand&) = delete;

  T* data() const { return array.as<T>(); }
  T& operator[](Index i) const { return data()[offsets_[i]]; }

  std::vector<double> values() const {
    std::vector<double> values;
    for (const Index offset : offsets_) values.push_back(data()[offset]);
    return values;
  }

  /// Whether it holds `expected`, NaNs included, and nothing else was written.
  bool holds(const std::vector<double>& expected) const {
    const auto is_number = [](double value) { return !std::isnan(value); };
    const auto same = [&](double a, double b) { return a == b || (!is_number(a) && !is_number(b)); };
    return std::ranges::equal(values(), expected, same) &&
           std::ranges::count_if(memory_, is_number) == std::ranges::count_if(expected, is_number);
  }

  Array array;

 private:
  static constexpr Index guard = 33;
  std::vector<Index> offsets_;
  std::vector<T> memory_;
};

/// Checks `run(out, epilogue)` with an epilogue that works in place, and with no output.
template <class T, class Run>
void check_epilogues(const Array& like, Index columns, std::vector<double> expected, const Run& run) {
  for (double& value : expected) value += 1;
  for (const bool in_place : {true, false}) {
    const Operand<T> out(like.shape, like.strides);
    std::atomic<Index> seen = 0;
    const auto add_one = [&](const OutputBlock<T>& block) {
      seen += block.rows * block.columns;
      for (Index i = 0; i < block.rows; ++i) {
        for (Index j = 0; j < block.columns; ++j) {
          T& value = block.data[(i * block.row_stride) + j];
          (in_place ? value : out.data()[((block.first_row + i) * columns) + block.first_column + j]) =
              value + 1;
        }
      }
    };
    run(in_place ? out.data() : nullptr, add_one);
    CHECK(seen == like.size);
    CHECK(out.holds(expected));
  }
}

}  // namespace xg::kernels::test
