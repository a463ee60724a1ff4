// What one scalar op costs, and how often it calls malloc once warm.
#include <cstdio>

#include "heap.hpp"
#include "timing.hpp"
#include "xgrad/graph.hpp"
#include "xgrad/pointwise.hpp"

namespace {

constexpr int ops = 3000;

xg::Tensor chain(const xg::Tensor& x) {
  xg::Tensor y = x;
  for (int i = 0; i < ops / 3; ++i) y = (y * x + x) * 0.5;
  return y;
}

void report(const char* what, const auto& run) {
  const double seconds = bench::median_seconds(run);
  const std::int64_t before = heap::allocations();
  run();
  const auto mallocs = static_cast<long long>(heap::allocations() - before);
  std::printf("%-28s %6.1f ns per op, %lld malloc calls in %d ops\n", what, seconds / ops * 1e9, mallocs,
              ops);
}

}  // namespace

int main() {
  const xg::Tensor x = xg::scalar(0.7);
  report("with no Graph", [&] { chain(x); });
  report("recorded and freed", [&] {
    const xg::Graph graph;
    chain(x);
  });
  report("recorded and differentiated", [&] {
    const xg::Graph graph;
    graph.grad(chain(x), x);
  });
}
