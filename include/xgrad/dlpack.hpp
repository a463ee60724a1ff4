// Sharing memory with other libraries through DLPack. Include <dlpack/dlpack.h> to look inside its structs.
#pragma once
#include "xgrad/tensor.hpp"

struct DLManagedTensor;

namespace xg {

/// The elements with no copy and no history. They must not be written, and live until `deleter` is called.
[[nodiscard]] DLManagedTensor* to_dlpack(const Tensor& x);

/// A tensor over another library's memory, under the rules of `borrow`. It calls `deleter` once nothing uses
/// the memory. After an Error, `managed` is still the caller's.
Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace xg
