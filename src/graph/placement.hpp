// Which device a call runs on.
#pragma once
#include "graph/residence.hpp"
#include "xgrad/device.hpp"

namespace xg::detail {

/// The thread's choice, with `automatic` as `cpu` if there is no driver or after `fork`. At exit it is `cpu`.
Device chosen_device();

/// False once it is known that every call just runs on the host, so that a machine with no GPU pays nothing.
inline constinit std::atomic<bool> calls_are_placed = true;

/// Runs a call on the GPU if it belongs there, and says whether it did. Its outputs have no memory yet.
/// src/compile/gpu/ defines this, since it takes knowing the ops.
bool runs_on_gpu(const OpHandle& op, Arrays inputs, Arrays outputs, Arrays written);

/// Whether an op that is called on `x` now will run at once, and on the GPU.
bool is_on_gpu(const Tensor& x);

}  // namespace xg::detail
