// Tensors of more than 2^31 elements. All is zero but for a few marks, so the answers are plain arithmetic.
#include "support.hpp"
#include "xgrad/activations.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/conv.hpp"
#include "xgrad/index.hpp"
#include "xgrad/matmul.hpp"
#include "xgrad/pooling.hpp"
#include "xgrad/random.hpp"
#include "xgrad/runtime.hpp"

namespace xg {
namespace {

constexpr Index rows = (1 << 15) + 2;
constexpr Index columns = 1 << 16;
constexpr Index count = rows * columns;
static_assert(count - columns > Index{1} << 31);

/// 1 at the start, 2 at the start of the last row and 4 at the end.
template <class T>
Tensor marked() {
  release_cached_memory();
  std::vector<T> elements(count);
  elements[0] = 1;
  elements[count - columns] = 2;
  elements[count - 1] = 4;
  return adopt(std::move(elements), {rows, columns});
}

/// The first, the last and the sum.
Numbers ends(const Tensor& x) {
  const Tensor flat = flatten(x);
  return {number(flat(0)), number(flat(-1)), number(sum(x))};
}

TEST_CASE("bytes") {
  const Tensor x = marked<std::uint8_t>();
  const Tensor flat = flatten(x);
  CHECK(ends(x) == Numbers{1, 4, 7});
  CHECK(argmax(flat).item<Index>() == count - 1);
  CHECK(ends(max(x, 0)) == Numbers{2, 4, 6});
  CHECK(ends(x + 1) == Numbers{2, 5, count + 7});
  CHECK(ends(where(x > 1, x, 3)) == Numbers{3, 4, (3 * count)});
  CHECK(ends(contiguous(flip(flat))) == Numbers{4, 1, 7});
  CHECK(number(contiguous(transpose(x))(0, -1)) == 2);
  CHECK(ends(concatenate({flat, slice(flat, 0, 0, 1)})) == Numbers{1, 1, 8});
  CHECK(numbers(take(flat, tensor({count - 1, count - columns, Index{1}}))) == Numbers{4, 2, 0});
  CHECK(ends(flat.at(count - 1).set(9)) == Numbers{1, 9, 12});
}

TEST_CASE("floats") {
  const Tensor x = marked<float>();
  CHECK(ends(x) == Numbers{1, 4, 7});
  CHECK(ends(sum(x, 0)) == Numbers{3, 4, 7});
  CHECK(ends(sum(x, 1)) == Numbers{1, 6, 7});
  CHECK(number(mean(x)) * count == doctest::Approx(7));
  CHECK(argmax(x).item<Index>() == count - 1);
  CHECK(ends(x > 1) == Numbers{0, 1, 2});
  CHECK(ends(matmul(x, ones({columns, 3}))) == Numbers{1, 6, 21});
  CHECK(number(compile([](const Tensor& big) { return sum(square(relu(2 * big))); })(x)) == 84);

  const Graph graph;
  const Tensor w = ones({columns});
  CHECK(ends(graph.grad(sum(matmul(x, w)), w)) == Numbers{3, 4, 7});

  const Tensor images = reshape(x, {rows, 1, 256, 256});
  const Tensor filter = ones({1, 1, 8, 8});
  const Tensor patches = conv2d(images, filter, {.stride = 8});
  CHECK(ends(patches) == Numbers{1, 4, 7});
  CHECK(ends(graph.grad(sum(patches), filter)) == Numbers{3, 4, 7});
  CHECK(ends(max_pool2d(images, 8)) == Numbers{1, 4, 7});
}

TEST_CASE("results that are floats") {
  const Tensor bytes = marked<std::uint8_t>();
  CHECK(ends(cast(bytes, DType::f32)) == Numbers{1, 4, 7});
  CHECK(ends(matmul(cast(max(bytes, 1, {.keepdims = true}), DType::f32), ones({1, columns}))) ==
        Numbers{1, 4, 5 * columns});

  // A position that wrapped round would draw the first numbers again.
  const Tensor noise = rand({rows, columns});
  CHECK(number(mean(noise(-1))) == doctest::Approx(0.5).epsilon(0.01));
  CHECK(number(mean(noise(-1) == noise(1))) < 0.001);
}

}  // namespace
}  // namespace xg
