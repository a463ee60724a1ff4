#include "kernels/cpu/matrix/matmul.hpp"

#include <sys/mman.h>

#include <thread>

#include "kernels/cpu/matrix/matmul_plan.hpp"
#include "operands.hpp"

namespace xg::kernels::test {
namespace {

template <class T>
std::vector<double> reference(const Operand<T>& a, const Operand<T>& b, const Operand<T>* bias,
                              const Shape& out) {
  const Index axes = out.size() - 2;
  const auto starts = [&](const Array& array) {
    return offsets_of(out.sub(0, axes), broadcast_strides(array, out));
  };
  const std::vector<Index> a_starts = starts(a.array);
  const std::vector<Index> b_starts = starts(b.array);
  const Index* a_steps = a.array.strides.end() - 2;
  const Index* b_steps = b.array.strides.end() - 2;
  const Index depth = a.array.shape.back();
  std::vector<double> values;
  for (std::size_t matrix = 0; matrix < a_starts.size(); ++matrix) {
    for (Index i = 0; i < out[axes]; ++i) {
      for (Index j = 0; j < out.back(); ++j) {
        const T* row = a.data() + a_starts[matrix] + (i * a_steps[0]);
        const T* column = b.data() + b_starts[matrix] + (j * b_steps[1]);
        double sum = bias != nullptr ? (*bias)[j] : 0;
        for (Index k = 0; k < depth; ++k) sum += double{row[k * a_steps[1]]} * column[k * b_steps[0]];
        values.push_back(sum);
      }
    }
  }
  return values;
}

template <class T>
void check(const Operand<T>& a, const Operand<T>& b, const Shape& shape, Random& random) {
  INFO(a.array.shape, " by ", a.array.strides, " @ ", b.array.shape, " by ", b.array.strides);
  const Operand<T> some_bias({shape.back()}, random);
  const Operand<T>* bias = random.one_in(2) ? &some_bias : nullptr;
  const Array* bias_array = bias != nullptr ? &bias->array : nullptr;
  const std::vector<double> expected = reference(a, b, bias, shape);
  for (const int count : {1, static_cast<int>(random.between(2, 3))}) {
    set_threads(count);
    const Operand<T> out(shape);
    matmul(a.array, b.array, bias_array, out.array);
    CHECK(out.holds(expected));
  }
  const MatmulPlan<T> plan(a.array, b.array, shape);
  check_epilogues<T>(Array(nullptr, a.array.dtype, shape), shape.back(), expected,
                     [&](T* out, Epilogue<T> epilogue) {
                       plan.run(a.data(), b.data(), Bias<T>(bias_array).data(), out, epilogue);
                     });
}

TEST_CASE_TEMPLATE("matmul of random shapes and strides", T, float, double) {
  Random random(1);
  const auto size = [&] {
    return random.one_in(2) ? random.pick({0, 1, 1, 8, 16, 32, 64}) : random.between(2, 90);
  };
  for (int round = 0; round < 400; ++round) {
    Shape out;
    Shape a_batch;
    Shape b_batch;
    for (Index axes = random.pick({0, 0, 0, 1, 2, 3}); axes > 0; --axes) {
      out.push_back(random.pick({0, 1, 2, 2, 2, 3, 3}));
      a_batch.push_back(random.one_in(4) ? 1 : out.back());
      if (!b_batch.empty() || random.one_in(2)) b_batch.push_back(random.one_in(4) ? 1 : out.back());
    }
    const auto [m, n, k] = ProductSize{size() / (1 + out.size()), size(), size()};
    const Operand<T> a(a_batch.joined({m, k}), random);
    const Operand<T> b(b_batch.joined({k, n}), random);
    check(a, b, out.joined({m, n}), random);
  }
}

TEST_CASE_TEMPLATE("matmul across block boundaries, in each orientation", T, float, double) {
  Random random(2);
  for (const auto [m, n, k] : {ProductSize{541, 33, 70},
                               {7, 1100, 130},
                               {64, 128, 530},
                               {1, 300, 2100},
                               {600, 1, 300},
                               {3, 20, 9001},
                               {30, 600, 140},
                               {256, 32, 256}}) {
    for (int form = 0; form < 4; ++form) {
      const Operand<T> a({m, k}, form % 2 == 0 ? Strides{k, 1} : Strides{1, m}, random);
      const Operand<T> b({k, n}, form / 2 == 0 ? Strides{n, 1} : Strides{1, k}, random);
      check(a, b, {m, n}, random);
    }
  }
}

TEST_CASE_TEMPLATE("matmul of rows that lie far apart", T, float, double) {
  Random random(3);
  const Operand<T> a({70, 60}, {4096, 1}, random);
  const Operand<T> b({60, 270}, {2048, 1}, random);
  check(a, b, {70, 270}, random);
}

TEST_CASE("matmul reaches past 2^32 elements") {
  constexpr Index far = Index{1} << 30;
  constexpr Index side = 8;
  constexpr std::size_t bytes = side * far * sizeof(float);
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return;
  const Array a(memory, DType::f32, {side, side}, {far, 1});
  for (Index i = 0; i < side; ++i) std::fill_n(a.as<float>() + (i * far), side, i);
  const Operand<float> out({side, side});
  matmul(a, a, nullptr, out.array);
  for (Index i = 0; i < side; ++i) CHECK(out[i * side] == i * side * (side - 1) / 2);
  munmap(memory, bytes);
}

TEST_CASE("a NaN reaches only its row or column of a product") {
  Random random(4);
  for (int round = 0; round < 60; ++round) {
    const auto [m, n, k] = ProductSize{random.between(1, 40), random.between(1, 40), random.between(1, 70)};
    const Operand<float> a({m, k}, random);
    const Operand<float> b({k, n}, random);
    a[random.between(0, (m * k) - 1)] = NAN;
    b[random.between(0, (k * n) - 1)] = INFINITY;
    check(a, b, {m, n}, random);
  }
}

TEST_CASE("a long product keeps its precision") {
  float tenth = 0.1F;
  std::vector<float> ones(2'000'000, 1);
  for (const Index columns : {1, 2}) {
    std::array<float, 2> sums{};
    const Index depth = std::ssize(ones) / columns;
    matmul(Array(&tenth, DType::f32, {1, depth}, {0, 0}), Array(ones.data(), DType::f32, {depth, columns}),
           nullptr, Array(sums.data(), DType::f32, {1, columns}));
    CHECK(sums[0] == doctest::Approx(0.1 * depth).epsilon(1e-5));
  }
}

TEST_CASE("matmul works while its thread ends") {
  struct Late {
    float* out;
    void square() const {
      float three = 3;
      const Array a(&three, DType::f32, {1, 1});
      matmul(a, a, nullptr, Array(out, DType::f32, {1, 1}));
    }
    ~Late() { square(); }
  };
  float result = 0;
  std::thread([&] {
    thread_local const Late late{&result};
    late.square();
    result = 0;
  }).join();
  CHECK(result == 9);
}

}  // namespace
}  // namespace xg::kernels::test
