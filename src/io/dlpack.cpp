#include "xgrad/dlpack.hpp"

#include <dlpack/dlpack.h>

#include "graph/cell.hpp"

namespace xg {
namespace {

constexpr std::uint8_t bool_code = 6;  // kDLBool, which headers before 0.8 lack.
/// In the order of DType.
constexpr std::array<std::uint8_t, 13> type_codes{bool_code, kDLUInt,  kDLInt,   kDLInt,  kDLFloat,
                                                  kDLFloat,  kDLInt,   kDLInt,   kDLUInt, kDLUInt,
                                                  kDLUInt,   kDLFloat, kDLBfloat};

DLDataType dlpack_type(DType dtype) {
  return {type_codes[static_cast<std::size_t>(dtype)], static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_for(DLDataType type) {
  for (std::size_t i = 0; i < type_codes.size(); ++i) {
    const DLDataType known = dlpack_type(static_cast<DType>(i));
    if (type.code == known.code && type.bits == known.bits && type.lanes == 1) return static_cast<DType>(i);
  }
  fail("from_dlpack", "xgrad has no dtype with code ", +type.code, ", ", +type.bits, " bits and ", type.lanes,
       " lanes; convert it first");
}

Array memory_of(const DLTensor& source) {
  if (const auto device = source.device.device_type; device != kDLCPU && device != kDLCUDAHost) {
    fail("from_dlpack", "the memory is on a device of type ", +device, "; move it to the CPU first");
  }
  if (source.ndim < 0 || source.ndim > max_rank)
    fail("from_dlpack", "the tensor has ", source.ndim, " axes, and the limit is ", max_rank);
  if (source.ndim > 0 && source.shape == nullptr) fail("from_dlpack", "the shape is a null pointer");
  const DType dtype = dtype_for(source.dtype);
  const Shape shape = std::span(source.shape, source.ndim);
  detail::check_shape("from_dlpack", shape, dtype);
  void* data = source.data == nullptr ? nullptr : static_cast<char*>(source.data) + source.byte_offset;
  if (source.strides == nullptr) return {data, dtype, shape};
  return {data, dtype, shape, std::span(source.strides, source.ndim)};
}

struct Exported {
  Tensor elements;
  Array memory = elements.array();  // The consumer gets pointers to its shape and strides.
  DLManagedTensor managed{};
};

struct Imported {
  DLManagedTensor* managed = nullptr;
  ~Imported() {
    if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
  }
};

}  // namespace

DLManagedTensor* to_dlpack(const Tensor& x) {
  auto* exported = new Exported{detail::share_elements(x)};
  Array& memory = exported->memory;
  exported->managed = {
      .dl_tensor = {.data = memory.data,
                    .device = {kDLCPU, 0},
                    .ndim = static_cast<int>(memory.rank()),
                    .dtype = dlpack_type(memory.dtype),
                    .shape = memory.shape.begin(),
                    .strides = memory.strides.begin(),
                    .byte_offset = 0},
      .manager_ctx = exported,
      .deleter = [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }};
  return &exported->managed;
}

Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) fail("from_dlpack", "the tensor is a null pointer");
  const auto owner = std::make_shared<Imported>();
  Tensor result = borrow(memory_of(managed->dl_tensor), owner);
  owner->managed = managed;  // Only now that nothing can fail.
  return result;
}

}  // namespace xg
