#pragma once
#include "compile/program.hpp"

namespace xg::compiler::gpu {

/// Replaces each op that has one fused kernel on the CPU, such as a norm or attention, by plain ops, which
/// fuse again in the GPU's way. It leaves the views in.
void decompose(Program& program);

}  // namespace xg::compiler::gpu
