#pragma once
#include "kernels/cuda/backend.hpp"

namespace xg::kernels::cuda {

/// Compares one generated kernel, one product and one convolution with the CPU. Throws an Error that names
/// the library that failed.
void run_self_check(Stream& stream);

}  // namespace xg::kernels::cuda
