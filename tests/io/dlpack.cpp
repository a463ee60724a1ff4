#include "xgrad/dlpack.hpp"

#include <dlpack/dlpack.h>

#include "support.hpp"

namespace xg {
namespace {

/// Another library's matrix of 2 by 3, which starts one element into its memory.
struct Producer {
  std::array<float, 7> memory{0, 1, 2, 3, 4, 5, 6};
  std::array<std::int64_t, 2> shape{2, 3};
  int deletions = 0;
  DLManagedTensor managed{{memory.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 4},
                          &deletions,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
};

TEST_CASE_FIXTURE(Producer, "imported memory is shared, and given back once after its last view") {
  Tensor x = from_dlpack(&managed);
  CHECK(x.array().data == &memory[1]);
  Tensor view = transpose(x);
  x = {};
  CHECK(numbers(view) == Numbers{1, 4, 2, 5, 3, 6});
  CHECK(deletions == 0);
  view = {};
  CHECK(deletions == 1);
}

TEST_CASE_FIXTURE(Producer, "imported strides may be zero or negative, and the deleter null") {
  std::array<std::int64_t, 2> strides{0, -1};
  managed.dl_tensor.strides = strides.data();
  managed.dl_tensor.byte_offset = 24;
  managed.deleter = nullptr;
  CHECK(numbers(from_dlpack(&managed)) == Numbers{6, 5, 4, 6, 5, 4});
}

TEST_CASE_FIXTURE(Producer, "a refused tensor stays with its producer") {
  const auto changed = [&](void (*change)(DLTensor&)) {
    DLManagedTensor copy = managed;
    change(copy.dl_tensor);
    return from_dlpack(&copy);
  };
  CHECK_FAILS("to the CPU", changed([](DLTensor& t) { t.device.device_type = kDLCUDA; }));
  CHECK_FAILS("no dtype with code 5", changed([](DLTensor& t) { t.dtype = {kDLComplex, 64, 1}; }));
  CHECK_FAILS("4 lanes", changed([](DLTensor& t) { t.dtype.lanes = 4; }));
  CHECK_FAILS("33 axes", changed([](DLTensor& t) { t.ndim = 33; }));
  CHECK_FAILS("not aligned", changed([](DLTensor& t) { t.byte_offset = 1; }));
  CHECK_FAILS("null pointer", changed([](DLTensor& t) { t.data = nullptr; }));
  CHECK_FAILS("negative size", changed([](DLTensor& t) { t.shape[0] = -1; }));
  CHECK_FAILS("null pointer", from_dlpack(nullptr));
  CHECK(deletions == 0);
}

TEST_CASE("an export describes the tensor's own memory, and outlives it") {
  Tensor x = transpose(reshape(tensor({1.0, 2.0, 3.0, 4.0, 5.0, 6.0}), {2, 3}));
  DLManagedTensor* managed = to_dlpack(x);
  const DLTensor& exported = managed->dl_tensor;
  CHECK(exported.data == x.array().data);
  x = {};
  CHECK(exported.dtype.code == kDLFloat);
  CHECK(exported.dtype.bits == 64);
  CHECK(Shape(std::span(exported.shape, exported.ndim)) == Shape{3, 2});
  CHECK(Shape(std::span(exported.strides, exported.ndim)) == Shape{1, 3});
  CHECK(numbers(from_dlpack(managed)) == Numbers{1, 4, 2, 5, 3, 6});
}

TEST_CASE("an exported Variable keeps the value that it had") {
  for (const Index count : {1, 100}) {
    const Variable weight(ones({count}));
    DLManagedTensor* managed = to_dlpack(weight);
    weight.assign(zeros({count}));
    CHECK(numbers(from_dlpack(managed)) == Numbers(count, 1));
  }
}

TEST_CASE("DLPack carries every dtype") {
  for (int i = 0; i <= static_cast<int>(DType::bf16); ++i) {
    const Tensor x = from_dlpack(to_dlpack(cast(scalar(1), static_cast<DType>(i))));
    CHECK(x.dtype() == static_cast<DType>(i));
    CHECK(number(x) == 1);
  }
}

}  // namespace
}  // namespace xg
