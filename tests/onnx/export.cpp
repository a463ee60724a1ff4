#include <set>

#include "../ops/compare.hpp"
#include "models.hpp"
#include "table_models.hpp"
#include "xgrad/builder.hpp"
#include "xgrad/layers.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/norm_layers.hpp"
#include "xgrad/ops.hpp"
#include "xgrad/transforms.hpp"

namespace xg {
namespace {

struct Exported : OnnxFiles {
  const std::filesystem::path path = *this / "out.onnx";
};

TEST_CASE_FIXTURE(Exported,
                  "every op and its gradient comes back the same at other sizes, or is refused by name") {
  // docs/onnx.md lists these.
  const std::set<std::string> untranslated{"avg_pool_backward",
                                           "cholesky",
                                           "conv_backward_filter",
                                           "cumprod",
                                           "interpolate_backward",
                                           "inv",
                                           "lgamma",
                                           "linked_sum",
                                           "lstsq",
                                           "max_pool_backward",
                                           "polygamma",
                                           "slogdet",
                                           "solve",
                                           "solve_triangular",
                                           "the gradient of max_pool"};

  for (const table::TableModel& model : table::table_models()) {
    CAPTURE(model.name());
    const std::string error = ERROR_OF(model.save(path, DType::f32));
    if (const std::size_t start = error.find("ONNX for "); start != std::string::npos) {
      std::istringstream names(error.substr(start + 9, error.find(';', start) - start - 9));
      for (std::string name; std::getline(names >> std::ws, name, ',');)
        CHECK_MESSAGE(untranslated.contains(name), name, " needs a translation in src/io/onnx/export/");
      continue;
    }
    if (model.entry.name == "squeeze" || model.entry.name == "diagonal") {
      // Their results have other shapes when an axis is short.
      if (error.find("cannot vary, since at length 1") != std::string::npos) continue;
    }
    if (model.entry.name == "slice") {
      // One of its bounds is 99, on the axis that varies.
      CHECK(error.find("cannot vary") != std::string::npos);
      continue;
    }
    REQUIRE(error == "no error");
    const OnnxModel again = load_onnx(path);
    for (const Index rows : {1, 11}) {
      const table::Tensors inputs = inputs_of(model.entry, rows, DType::f32);
      CHECK_NOTHROW(table::check_close(again.run(inputs), model(inputs), 2e-5 * model.entry.traits.slack));
    }
  }
}

TEST_CASE_FIXTURE(Exported, "a network is saved with its weights' names, as the ops that ONNX has for it") {
  const nn::Scope s;
  const nn::Conv2d conv(s / "conv", 1, 2, 3);
  const nn::Linear out(s / "out", 8, 3);
  const auto net = [&](const Tensor& x) { return out(flatten(max_pool2d(relu(conv(x)), 2), 1)); };
  save_onnx(path, {.weights = s.state(), .inputs = {"images"}, .outputs = {"scores"}}, net,
            zeros({1, 1, 6, 6}));
  CHECK(ops_in(path) == "Conv Relu MaxPool Reshape Gemm Identity");
  const OnnxModel model = load_onnx(path);
  CHECK(printed(model.inputs()[0]) == "images: float32 (batch, 1, 6, 6)");
  CHECK(printed(model.outputs()[0]) == "scores: float32 (batch, 3)");
  CHECK(printed(model.scope()) == printed(s));
  const Tensor x = randn({40, 1, 6, 6});
  CHECK(distance(model(x), net(x)) == 0);
}

TEST_CASE_FIXTURE(Exported, "a batch norm's statistics come back as buffers") {
  const nn::Scope s;
  const nn::BatchNorm norm(s / "norm", 3);
  const Tensor x = randn({4, 3});
  norm(x, Mode::train);
  save_onnx(path, {.weights = s.state()}, [&](const Tensor& y) { return norm(y, Mode::eval); }, x);
  const OnnxModel model = load_onnx(path);
  CHECK(distance(model(x), norm(x, Mode::eval)) < 1e-6);
  CHECK(model.parameters().size() == 2);
  CHECK(model.scope().buffers().size() == 2);
}

TEST_CASE_FIXTURE(Exported, "several axes vary, with the sizes that follow from them") {
  const Variable positions(randn({8, 2}));
  const auto f = [&](const Tensor& x) {
    const Tensor h = x + positions(range(0, x.size(1)));
    const Tensor mixed = scaled_dot_product_attention(h, h, h, {.causal = true});
    return std::pair(reshape(mixed(all, range(1, {})), {x.size(0) * (x.size(1) - 1), 2}) / x.size(0),
                     mixed(all, -1));
  };
  save_onnx(path, {.varying = {{{0, 0}, {0, 1, "steps"}}}}, f, zeros({2, 8, 2}));
  const OnnxModel model = load_onnx(path);
  CHECK(printed(model.inputs()[0]) == "input_0: float32 (batch, steps, 2)");
  CHECK(printed(model.outputs()[0]) == "output_0: float32 (?, 2)");
  for (const Shape& shape : {Shape{1, 2, 2}, Shape{30, 8, 2}, Shape{4, 3, 2}}) {
    const Tensor x = randn(shape);
    table::check_close(model.run({x}), {f(x).first, f(x).second}, 1e-6);
  }

  // An imported model can be part of another.
  const auto doubled = [&](const Tensor& x) { return 2 * model(x); };
  save_onnx(path, {.weights = model.state(), .varying = {{{0, 0}, {0, 1, "steps"}}}}, doubled,
            zeros({2, 8, 2}));
  const Tensor x = randn({3, 4, 2});
  CHECK(distance(load_onnx(path)(x), 2 * f(x).first) < 1e-5);
}

TEST_CASE_FIXTURE(Exported, "what cannot vary is refused, and can be saved at one size") {
  const Tensor x = ones({4, 3});
  const auto by_row = [](const Tensor& y) { return stack(unstack(y)); };
  CHECK_FAILS("\"batch\" cannot vary, since the function makes other calls", save_onnx(path, by_row, x));
  CHECK_FAILS("a constant that Div reads",
              save_onnx(path, [](const Tensor& y) { return y / std::log(y.size(0)); }, x));
  CHECK_FAILS("a constant that Mul reads",
              save_onnx(path, [](const Tensor& y) { return y * (y.size(0) / 8); }, x));
  CHECK_FAILS("fails when the varying axes have lengths (6)",
              save_onnx(path, [&](const Tensor& y) { return y + x; }, x));
  CHECK_FAILS("lengths 4 and 3 are both \"batch\"", save_onnx(path, std::plus(), x, ones({3})));
  CHECK_FAILS("does not exist", save_onnx(path, {.varying = {{{0, 2}}}}, by_row, x));
  CHECK(file_count() == 0);
  save_onnx(path, {.varying = std::vector<VaryingAxis>()}, by_row, x);
  CHECK(printed(load_onnx(path).inputs()[0]) == "input_0: float32 (4, 3)");
}

TEST_CASE_FIXTURE(Exported, "a bound beyond the example's length is not taken for none") {
  const auto last = [](const Tensor& x) { return x(range(-64, {})); };
  const auto first = [](const Tensor& x) { return mean(slice(x, 0, 0, 64), 0); };
  const auto cleared = [](const Tensor& x) { return x.at(range(0, 64)).set(0); };
  CHECK_FAILS("cannot vary", save_onnx(path, last, zeros({10})));
  CHECK_FAILS("cannot vary", save_onnx(path, first, zeros({10})));
  CHECK_FAILS("cannot vary", save_onnx(path, cleared, zeros({10})));

  save_onnx(path, last, zeros({100}));
  for (const Index length : {10, 200})
    CHECK(distance(load_onnx(path)(arange(0.0, 1.0 * length)), last(arange(0.0, 1.0 * length))) == 0);
  const auto parts = [](const Tensor& x) {
    return concatenate({slice(x, 0, -2, {}), slice(x, 0, {}, {}, -1)});
  };
  save_onnx(path, parts, zeros({10}));
  CHECK(numbers(load_onnx(path)(arange(0.0, 3.0))) == Numbers{1, 2, 2, 1, 0});
  // On an axis that stays, it does no harm.
  save_onnx(path, [](const Tensor& x) { return x(all, range(-64, {})); }, zeros({2, 10}));
  CHECK(load_onnx(path)(zeros({300, 10})).shape() == Shape{300, 10});
}

TEST_CASE_FIXTURE(Exported, "a model that would give other values on a short axis is refused") {
  CHECK_FAILS("at length 2 the model would give other values",
              save_onnx(path, [](const Tensor& x) { return roll(x, 3, 0); }, zeros({9, 4})));
}

TEST_CASE_FIXTURE(Exported, "nearest cells are gathered where float32 cannot hold the factor") {
  const auto f = [](const Tensor& x) { return interpolate(x, {.scale_factor = 0.7}); };
  const Tensor x = reshape(arange(0.0, 12.0), {1, 1, 12});
  save_onnx(path, f, x);
  CHECK(ops_in(path).find("Resize") == std::string::npos);
  CHECK(numbers(load_onnx(path)(x)) == Numbers{0, 1, 2, 4, 5, 7, 8, 10});  // From PyTorch.
}

struct Impostor : Op {
  std::string_view name() const override { return "relu"; }
  void compute(ComputeContext& /*ctx*/) const override {}
};

TEST_CASE_FIXTURE(Exported, "what a file cannot hold is refused, and changes nothing") {
  const Tensor x = ones({4, 3});
  const nn::Scope s;
  const nn::BatchNorm norm(s, 3);
  CHECK_FAILS("writes a Variable, in batch_norm_update",
              save_onnx(path, [&](const Tensor& y) { return norm(y, Mode::train); }, x));
  CHECK(numbers(s.state()["running_mean"]) == Numbers{0, 0, 0});
  CHECK_FAILS("draws random numbers", save_onnx(path, [](const Tensor& y) { return dropout(y); }, x));
  CHECK_FAILS("read the elements", save_onnx(path, [](const Tensor& y) { return y * number(sum(y)); }, x));
  const auto unknown = [](const Tensor& y) {
    return TensorBuilder(Impostor()).set_inputs({lgamma(y)}).build();
  };
  CHECK_FAILS("no translation into ONNX for lgamma, relu", save_onnx(path, unknown, x));
  CHECK_FAILS("\"x\" is empty or taken", save_onnx(path, {.inputs = {"x"}, .outputs = {"x"}}, neg, x));
  CHECK_FAILS("2 names for 1 outputs", save_onnx(path, {.outputs = {"a", "b"}}, neg, x));
  CHECK(file_count() == 0);
}

}  // namespace
}  // namespace xg
