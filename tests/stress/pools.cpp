// Under ASan the engine's pools must step aside, or they would hide errors and leaks from it.
#include "graph/node.hpp"
#include "support.hpp"
#include "xgrad/pointwise.hpp"

// Null unless ASan is linked in.
extern "C" [[gnu::weak]] int __asan_address_is_poisoned(const volatile void* address);  // NOLINT

namespace xg {
namespace {

const bool has_asan = __asan_address_is_poisoned != nullptr;
bool is_guarded(const void* address) { return __asan_address_is_poisoned(address) != 0; }

TEST_CASE("pools: ASan sees the end of a tensor, and its elements and node being freed" *
          doctest::skip(!has_asan)) {
  for (const Index size : {5, 1001, 10'001, 1'000'001}) {
    CAPTURE(size);
    const Graph graph;
    Tensor x = ones({size}) * 2;
    const void* const node = &detail::node_of(x);
    const float* const elements = x.array().as<float>();
    CHECK(!is_guarded(elements + size - 1));
    CHECK(is_guarded(elements + size));
    x = Tensor();
    CHECK(is_guarded(elements));
    CHECK(is_guarded(node));
  }
}

TEST_CASE("pools: and the same of a kernel's scratch memory" * doctest::skip(!has_asan)) {
  for (const Index size : {5, 100'001}) {
    std::optional<kernels::Scratch<float>> scratch(size);
    const float* const elements = scratch->data();
    CHECK(!is_guarded(elements + size - 1));
    CHECK(is_guarded(elements + size));
    scratch.reset();
    CHECK(is_guarded(elements));
  }
}

}  // namespace
}  // namespace xg
