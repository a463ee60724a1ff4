// What goes to the GPU when nobody has said. It depends on shapes and dtypes alone.
#pragma once
#include "compile/program.hpp"

namespace xg::compiler::gpu {

/// In multiply-adds. About here, a GPU makes up for launching its kernels and moving the operands.
inline constexpr Index least_work = Index{1} << 24;

/// The multiply-adds of a product, a convolution, attention or a recurrent layer, and otherwise 0.
Index multiply_adds(const Op& op, detail::Arrays inputs, detail::Arrays outputs);

/// Whether only the GPU can run it.
bool needs_gpu(const Op& op);

/// Whether it is one of the ops that a compiled program binds on each run for the sake of its regions.
bool has_region(const Op& op);

/// For the thread's choice of device. With `must_stay`, only if it cannot run on the CPU.
bool belongs_on_gpu(const Program& program, bool must_stay);

}  // namespace xg::compiler::gpu
