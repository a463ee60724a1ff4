#include <thread>

#include "models.hpp"
#include "xgrad/dot.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/optimizers.hpp"
#include "xgrad/transforms.hpp"

namespace xg {
namespace {

/// Flattens by arithmetic on its input's shape, as PyTorch's exporters do.
const std::string affine = R"((float[batch, 2, 1] x) => (float[batch, 1] y)
  <float[2, 1] w = {2, 3}, float[1] b = {1}, float half = {0.5}, int64 zero = {0}, int64[1] first = {0}, int64[1] rest = {-1}> {
    shape = Shape(x)
    rows = Gather(shape, zero)
    list = Unsqueeze(rows, first)
    flat_shape = Concat<axis = 0>(list, rest)
    flat = Reshape(x, flat_shape)
    product = MatMul(flat, w)
    sum = Add(product, b)
    y = Mul(sum, half)
  })";

Tensor rows(Index count) { return reshape(arange(0.0, 2.0 * static_cast<double>(count)), {count, 2, 1}); }

std::string names_of(const OnnxModel& model, nn::Scope::Role role) {
  std::string names;
  for (const auto& entry : model.scope().entries()) names += entry.role == role ? entry.name + ' ' : "";
  return names;
}

TEST_CASE_FIXTURE(OnnxFiles, "R9: Softmax flattens from its axis on before opset 13") {
  const std::string graph = "(float[1, 2, 3] x) => (float[1, 2, 3] y) { y = Softmax(x) }";
  CHECK(distance(load(12, graph)(zeros({1, 2, 3})), full({1, 2, 3}, 1.0 / 6)) < 1e-7);
  CHECK(distance(load(13, graph)(zeros({1, 2, 3})), full({1, 2, 3}, 1.0 / 3)) < 1e-7);
}

TEST_CASE_FIXTURE(OnnxFiles, "corners of the standard come out as in ONNX Runtime") {
  const auto result = [&](int opset, const std::string& stored, const std::string& node) {
    return load(opset, "(float[1, 1, 10] x) => (float[] y) <" + stored + "> { y = " + node +
                           " }")(reshape(arange(0.0, 10.0), {1, 1, 10}));
  };
  CHECK(numbers(result(
            13, "float[3] s = {1, 1, 0.33333334}",
            R"(Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , s))")) ==
        Numbers{0, 3, 6});
  CHECK(numbers(result(10, "float[3] s = {1, 1, 0.4}", "Resize(x, s)")) == Numbers{0, 3, 5, 8});
  CHECK(
      numbers(result(13, "int64[1] a = {-20}, int64[1] b = {-30}, int64[1] axes = {2}, int64[1] back = {-1}",
                     "Slice(x, a, b, axes, back)")) == Numbers{0});
}

TEST_CASE_FIXTURE(OnnxFiles, "a setting that passes through other nodes is not trained, and can be traced") {
  const OnnxModel model = load(17, R"((float[1, 1, 2] x) => (float[1, 1, 4] y)
    <float[2] same = {1, 1}, float[1] twice = {2}, float[2] w = {3, 5}, int64 two = {2}, float zero = {0}, float one = {1}> {
      scales = Concat<axis = 0>(same, twice)
      limit = CastLike(two, x)
      steps = Range(zero, limit, one)
      weighted = Mul(x, w)
      sum = Add(weighted, steps)
      y = Resize(sum, , scales)
    })");
  CHECK(names_of(model, nn::Scope::Role::parameter) == "w ");
  const Tensor x = ones({1, 1, 2});
  CHECK(numbers(trace([&](const Tensor& y) { return model(y); }, x)(x)) == Numbers{3, 3, 6, 6});
}

TEST_CASE_FIXTURE(OnnxFiles, "a model is a function of any batch, under every transform") {
  const OnnxModel model = load(17, affine);
  CHECK(printed(model.inputs()[0]) == "x: float32 (batch, 2, 1)");
  CHECK(numbers(model(rows(1))) == Numbers{2});
  CHECK(numbers(model(rows(3))) == Numbers{2, 7, 12});
  CHECK(numbers(model.run_by_name({{"x", rows(2)}}).at("y")) == Numbers{2, 7});

  const auto f = [&](const Tensor& x) { return model(x); };
  CHECK(numbers(grad([&](const Tensor& x) { return sum(f(x)); })(rows(1))) == Numbers{1, 1.5});
  CHECK(numbers(vmap(f)(reshape(rows(4), {2, 2, 2, 1}))) == Numbers{2, 7, 12, 17});
  CHECK(numbers(trace(f, rows(2))(rows(2) + 1)) == Numbers{4.5, 9.5});  // A host read would be an Error.
  const auto compiled = compile(f);
  for (int call = 0; call < 3; ++call) CHECK(numbers(compiled(rows(2))) == Numbers{2, 7});
  CHECK(compiled.report().programs == 1);

  Numbers from_thread;
  std::thread other([&] { from_thread = numbers(model(rows(2))); });
  CHECK(numbers(model(rows(1))) == Numbers{2});
  other.join();
  CHECK(from_thread == Numbers{2, 7});
}

TEST_CASE_FIXTURE(OnnxFiles, "an optimizer trains a model, and it is saved with its varying axes") {
  const OnnxModel model = load(17, affine);
  const Sgd sgd(model.parameters(), {.learning_rate = 1});
  compile([&] {
    const Graph graph;
    sgd.step(graph.grad(sum(model(rows(2))), sgd.parameters()));
  })();
  model.save(*this / "trained.onnx");
  const OnnxModel again = load_onnx(*this / "trained.onnx");
  CHECK(numbers(again.state()["w"]) == Numbers{1, 1});
  CHECK(numbers(again.state()["b"]) == Numbers{0});
  CHECK(numbers(again(rows(3))) == Numbers{0.5, 2.5, 4.5});
}

TEST_CASE_FIXTURE(OnnxFiles, "which stored tensors are trained") {
  const auto path = model(17, R"((float[1, 1, 2] x) => (float[1, 1, 4] y)
    <float[1] scale = {2}, float[1] bias = {0}, float[1] centre = {1}, float[1] spread = {4}, float gain = {3}, float[1] val_7 = {1},
     float[3] factors = {1, 1, 2}, float[4] mask = {0, 0, 0, -1000000000}> {
      copy = Identity(spread)
      normal = BatchNormalization<epsilon = 0.0>(x, scale, bias, centre, copy)
      wide = Resize(normal, , factors)
      scaled = Mul(wide, gain)
      same = Div(scaled, val_7)
      y = Add(same, mask)
    })");
  const OnnxModel guessed = load_onnx(path);
  CHECK(numbers(guessed(reshape(tensor({2.0F, 3.0F}), {1, 1, 2}))) == Numbers{3, 3, 6, -1e9});
  CHECK(names_of(guessed, nn::Scope::Role::parameter) == "scale bias ");
  CHECK(names_of(guessed, nn::Scope::Role::buffer) == "centre spread ");
  const OnnxModel told = load_onnx(path, {.parameters = {"gain"}, .constants = {"bias"}});
  CHECK(names_of(told, nn::Scope::Role::parameter) == "scale gain ");
  CHECK_FAILS("\"gian\"", load_onnx(path, {.parameters = {"gian"}}));
}

TEST_CASE_FIXTURE(OnnxFiles, "a float16 model trains in float32, and is saved as float16") {
  const OnnxModel model =
      load(17, "(float[1] x) => (float16[1] y) { half = Cast<to = 10>(x)  y = Mul(half, w) }",
           "initializer { name: 'w' data_type: 10 dims: 1 int32_data: 0x4000 }");
  const Tensor x = tensor({2049.0F});
  const Graph graph;
  const Tensor y = model(x);
  CHECK(number(y) == 4096);
  CHECK(number(graph.grad(y, x)) == 2);
  CHECK(number(graph.grad(y, model.state()["w"])) == 2048);
  model.state()["w"].assign(x);
  model.save(*this / "half.onnx");
  CHECK(number(load_onnx(*this / "half.onnx").state()["w"]) == 2048);
}

TEST_CASE_FIXTURE(OnnxFiles, "integers divide towards zero, and narrow ones wrap") {
  CHECK(numbers(load(14, "(int32[4] a, int32[4] b) => (int32[4] y) { y = Div(a, b) }")(
            tensor({-7, 7, -7, 6}), tensor({2, -2, -2, -2}))) == Numbers{-3, -3, 3, -3});
  const Tensor sum = load(14, "(int8[1] a) => (int8[1] y) { y = Add(a, a) }")(tensor<std::int8_t>({100}));
  CHECK((sum.dtype() == DType::i8 && number(sum) == -56));
  CHECK_FAILS("uint64", load(14, "(uint64[1] a) => (uint64[1] y) { y = Max(a, a) }")(tensor({UINT64_MAX})));
}

TEST_CASE_FIXTURE(OnnxFiles, "layers that are spelled out run fused, with the same results and gradients") {
  const std::string body = R"(
    <float[2] w = {2, 3}, float[2] b = {1, -1}, float[2, 2] m = {1, 2, -3, 4}, float two = {2}, float eps = {0.5},
     float one = {1}, float half = {0.5}, float root = {1.4142135}> {
      mean = ReduceMean<axes = [-1]>(x)
      d = Sub(x, mean)
      squares = Pow(d, two)
      variance = ReduceMean<axes = [-1]>(squares)
      padded = Add(variance, eps)
      deviation = Sqrt(padded)
      standard = Div(d, deviation)
      scaled = Mul(standard, w)
      normal = Add(scaled, b)
      product = MatMul(normal, m)
      h = Add(b, product)
      narrow = Div(h, root)
      error = Erf(narrow)
      share = Add(error, one)
      twice = Mul(h, share)
      q = Mul(twice, half)
      k = Transpose<perm = [0, 2, 1]>(x)
      scores = MatMul(q, k)
      cooled = Div(scores, two)
      masked = Add(cooled, mask)
      weights = Softmax<axis = 2>(masked)
      y = MatMul(weights, x)
    })";
  const OnnxModel fused = load(11, "(float[2, 3, 2] x, float[] mask) => (float[] y)" + body);
  // What something else reads cannot be fused away.
  const OnnxModel plain = load(11,
                               "(float[2, 3, 2] x, float[] mask) => (float[] y, float[] d, float[] product, "
                               "float[] error, float[] weights)" +
                                   body);
  const Tensor x = randn({2, 3, 2});
  const Tensor hidden = full({3}, -3.4028234e38);
  for (const Tensor& mask : {randn({2, 1, 3}), hidden, randn({4, 2, 3, 3})}) {
    const auto results = [&](const OnnxModel& model) {
      const Graph graph;
      const Tensor y = model(x, mask);
      return concatenate({flatten(y), flatten(graph.grad(sum(sin(y)), model.state()["w"]))});
    };
    CHECK(distance(results(fused), results(plain)) < 1e-4);
  }
  const auto calls = [&](const OnnxModel& model) { return to_dot([&] { model(x, hidden); }); };
  for (const char* layer : {"layer_norm", "gelu", "attention"}) {
    CHECK(calls(fused).find(layer) != std::string::npos);
    CHECK(calls(plain).find(layer) == std::string::npos);
  }
}

TEST_CASE_FIXTURE(OnnxFiles, "branches and loops see the weights around them") {
  const OnnxModel model = load(17, R"((float[n] x) => (float[n] y) <float[1] w = {2}, int64 limit = {3}> {
    count = Size(x)
    is_short = Less(count, limit)
    y = If(is_short) <
      then_branch = repeated () => (float[n] power) {
        power = Loop(count, , x) <body = turn (int64 i, bool going, float[n] before) => (bool still, float[n] after) {
          still = Identity(going)
          after = Mul(before, w)
        }>
      },
      else_branch = negated () => (float[n] opposite) { opposite = Neg(x) }>
  })");
  CHECK(numbers(model(ones({3}))) == Numbers{-1, -1, -1});
  const auto slope = trace(
      [&](const Tensor& x) {
        const Graph graph;
        return graph.grad(sum(model(x)), model.state()["w"]);
      },
      ones({2}));
  CHECK(number(slope(tensor({1.0F, 2.0F}))) == 12);
}

TEST_CASE_FIXTURE(OnnxFiles, "a model is refused with all that it lacks") {
  CHECK_FAILS("does not support DFT, Relu's attribute alpha, Unique, com.example.Fancy, element type STRING",
              load(17, R"((float[2] x, bool c) => (string[2] y) {
                a = Unique(x)
                b = Relu<alpha = 1.0>(a)
                d = com.example.Fancy(b)
                y = If(c) <then_branch = t () => (float[2] e) { e = DFT(d) }, else_branch = f () => (float[2] g) { g = Unique(d) }>
              })"));
  CHECK_FAILS("opset 99", load(99, "(float[2] x) => (float[2] y) { y = Relu(x) }"));
}

TEST_CASE_FIXTURE(OnnxFiles, "wrong inputs are named") {
  const OnnxModel model = load(17, affine);
  CHECK_FAILS("takes x: float32 (batch, 2, 1), but got float32 (2, 2)", model(ones({2, 2})));
  CHECK_FAILS("but got float64 (1, 2, 1)", model(ones({1, 2, 1}, DType::f64)));
  CHECK_FAILS("takes 1 inputs", model(rows(1), rows(1)));
  CHECK_FAILS("input x: float32 (batch, 2, 1) is missing", model.run_by_name({}));
  CHECK_FAILS("no input named \"z\"", model.run_by_name({{"x", rows(1)}, {"z", rows(1)}}));
  CHECK_FAILS("[onnx] MatMul \"y\": [matmul] shapes (2, 3) and (2, 3)",
              load(17, "(float[n, m] x) => (float[n, m] y) { y = MatMul(x, x) }")(ones({2, 3})));
}

}  // namespace
}  // namespace xg
