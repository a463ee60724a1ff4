// These tests run with XGRAD_DEVICE=auto, on a GPU or on its mock. The CPU gives the expected values.
#pragma once
#include <algorithm>

#include "ops/compare.hpp"
#include "support.hpp"
#include "xgrad/compile.hpp"
#include "xgrad/device.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/ops.hpp"

namespace xg {

using table::check_close;
using Tensors = std::vector<Tensor>;

inline bool is_mock() { return describe_gpu().starts_with("mock"); }

/// Injects a fault into the mock while it lives.
struct MockFault {
  explicit MockFault(const char* name) { setenv("XGRAD_MOCK_FAULT", name, 1); }
  ~MockFault() { unsetenv("XGRAD_MOCK_FAULT"); }
};

auto on(Device device, const auto& f) {
  const OnDevice chosen(device);
  return f();
}

inline Tensor on_gpu(const Tensor& x) {
  return on(Device::cuda, [&] { return contiguous(x); });
}

/// How often an op ran there. An empty name stands for every op.
inline Index calls(const DeviceReport& report, std::string_view op, std::string_view runner) {
  Index count = 0;
  for (const DeviceReport::Row& row : report.rows())
    count += (op.empty() || row.op == op) && row.runner == runner ? row.calls : 0;
  return count;
}

inline void check_same_on_both(const std::function<Tensors()>& f, double tolerance) {
  const Tensors actual = on(Device::cuda, f);
  const OnDevice compared(Device::cpu);
  check_close(actual, f(), tolerance);
}

/// The result, and the gradients of a weighted sum of it.
inline Tensors with_gradients(const Tensors& inputs, const std::function<Tensor(const Tensors&)>& f) {
  const Graph graph;
  Tensors results{f(inputs)};
  const Tensor weights =
      reshape(cos(arange(0, results[0].size(), 1, results[0].dtype())), results[0].shape());
  std::ranges::copy(graph.grad(sum(results[0] * weights), inputs), std::back_inserter(results));
  return results;
}

}  // namespace xg
