#pragma once
#include <optional>

#include "kernels/cuda/backend.hpp"

namespace xg::kernels::cuda {

std::optional<PointwiseMode> mode_named(std::string_view formula);

/// Whether cuDNN gives what the CPU gives, on infinities, NaN and a spread of ordinary numbers. It promises
/// neither, so each mode is tried once before its first use, and a generated kernel replaces one that fails.
bool agrees_with_cpu(PointwiseMode mode);

}  // namespace xg::kernels::cuda
