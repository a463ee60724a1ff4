#include <iomanip>

#include "support.hpp"
#include "xgrad/builder.hpp"
#include "xgrad/matmul.hpp"

namespace xg {
namespace {

using enum DType;

TEST_CASE("types: a C++ number raises only the category") {
  CHECK((ones({2}) * 2.0).dtype() == f32);
  CHECK((ones({2}, f64) * 2.0F).dtype() == f64);
  CHECK((ones({2}, u8) + 1).dtype() == u8);
  CHECK((ones({2}, i32) + Index{1}).dtype() == i32);
  CHECK((ones({2}, boolean) + 1).dtype() == i64);
  CHECK((ones({2}, i64) * 0.5).dtype() == f32);
  CHECK(number(scalar(1.0) * 0.1) == 0.1);
}

TEST_CASE("types: tensors promote whatever their rank, and / is true division") {
  CHECK((ones({2}) + scalar(1.0)).dtype() == f64);
  CHECK((ones({2}, u8) + scalar(1)).dtype() == i32);
  CHECK((ones({2}, i64) + scalar(1.0F)).dtype() == f32);
  CHECK((tensor({1, 2}) > 1.5).to_vector<bool>() == std::vector{false, true});
  CHECK(numbers(tensor({-7, 1}) / 2) == Numbers{-3.5, 0.5});
}

TEST_CASE("types: other widths cast and do not compute") {
  for (const DType dtype : {i8, i16, u16, u32, u64, f16, bf16}) {
    const Tensor stored = cast(tensor({1, 100}), dtype);
    CHECK(numbers(stored) == Numbers{1, 100});
    CHECK_FAILS("cast", stored + stored);
  }
}

TEST_CASE("errors: they name the op and the values, and leave the Graph whole") {
  const Graph g;
  const Tensor x = ones({2, 3});
  const Tensor y = sum(x * 2);
  CHECK_FAILS("[add]", x + ones({4}));
  CHECK_FAILS("(2, 3)", matmul(x, x));
  CHECK_FAILS("axis 2", sum(x, 2));
  CHECK_FAILS("axis -3", x.size(-3));
  CHECK_FAILS("[item] shape (2, 3)", x.item<float>());
  CHECK_FAILS("[reshape]", reshape(x, {4}));
  CHECK(numbers(g.grad(y, x)) == Numbers(6, 2));
}

TEST_CASE("errors: sizes that cannot be") {
  constexpr Index huge = Index{1} << 40;
  CHECK_FAILS("negative", zeros({2, -1}));
  CHECK_FAILS("overflows", zeros({huge, huge}));
  CHECK_FAILS("overflows", zeros({0, huge, huge}));
  CHECK_FAILS("overflows", broadcast_to(ones({1}), {huge, 1}) + broadcast_to(ones({1}), {huge}));
  CHECK_FAILS("out of memory", contiguous(broadcast_to(ones({1}), {huge, 1 << 10})));
  CHECK_FAILS("32", Shape::filled(max_rank + 1, 1));
}

TEST_CASE("errors: a Tensor that was never assigned") {
  const Tensor empty;
  CHECK(!empty.defined());
  CHECK_FAILS("never assigned", empty.shape());
  CHECK_FAILS("never assigned", empty + 1);
  CHECK_FAILS("never assigned", Variable(empty));
}

TEST_CASE("memory: tensor copies, and borrow and adopt do not") {
  Numbers memory{1, 2, 3, 4};
  const Array every_other_backwards(&memory[3], f64, {2}, {-2});
  const Tensor copied = tensor(every_other_backwards);
  CHECK(numbers(borrow(every_other_backwards) * 2) == Numbers{8, 4});
  CHECK(borrow(every_other_backwards).array().data == &memory[3]);
  memory[3] = 0;
  CHECK(numbers(copied) == Numbers{4, 2});

  const double* start = memory.data();
  CHECK(adopt(std::move(memory), {2, 2}).array().data == start);
  CHECK_FAILS("3 elements", adopt(Numbers(3), {2, 2}));
  CHECK_FAILS("null", borrow(Array(nullptr, f32, {2})));
}

TEST_CASE("printing: tensors") {
  CHECK(printed(scalar(2.5)) == "tensor(2.5, float64)");
  CHECK(printed(tensor({1, 2}) > 1) == "tensor([false,  true], bool)");
  CHECK(printed(tensor({std::uint8_t{65}})) == "tensor([65], uint8)");
  CHECK(printed(transpose(reshape(tensor({1, -20, 3, 4}), {2, 2}))) ==
        "tensor([[  1,   3],\n"
        "        [-20,   4]], int32)");
  CHECK(printed(zeros({0, 3})) == "tensor([], shape (0, 3), float32)");
  CHECK(printed(reshape(arange(2000), {1, -1})) ==
        "tensor([[   0,    1,    2, ..., 1997, 1998, 1999]], shape (1, 2000), int64)");
  CHECK(printed(Tensor()) == "tensor(undefined)");
  CHECK(printed(Variable(scalar(1))) == "tensor(1, int32)");

  std::ostringstream out;
  out << std::setprecision(3) << scalar(1.0) / 3;
  CHECK(out.str() == "tensor(0.333, float64)");
}

TEST_CASE("printing: Inputs") {
  const Variable w(ones({2, 3}));
  CHECK(printed(Input(w)) == "Input(float32 (2, 3))");
  CHECK(printed(Input::mut(w)) == "Input(mut float32 (2, 3))");
}

}  // namespace
}  // namespace xg
