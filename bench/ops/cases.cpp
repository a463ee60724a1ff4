#include <ATen/Functions.h>
#include <ATen/TensorOperators.h>

#include "case.hpp"
#include "xgrad/networks.hpp"
#include "xgrad/ops.hpp"

// An op as xgrad and as libtorch spell it. A spelling with a comma outside parentheses needs its own pair.
#define BOTH(name, ours, theirs)                                                   \
  Op {                                                                             \
    name, [=]([[maybe_unused]] const std::vector<xg::Tensor>& x) { return ours; }, \
        [=]([[maybe_unused]] const std::vector<at::Tensor>& x) { return theirs; }  \
  }
#define SAME(name, expression) BOTH(name, expression, expression)
#define UNARY(f) SAME(#f, f(x[0]))

namespace bench {
namespace {

using enum Values;
using enum Layout;
using Ops = std::initializer_list<Op>;

/// A matrix of 64, 65,536 or 16 million elements.
struct Size {
  std::string name;
  Index side;
  Input matrix(Values values = normal, Layout layout = packed) const {
    return {{side, side}, values, layout};
  }
};
const Size tiny{"tiny", 8}, medium{"medium", 256}, large{"large", 4096};

Input indices(const Shape& shape, Index limit) { return {shape, Values::index, packed, limit}; }

Op drawn(Op op) {
  op.random = true;
  return op;
}

std::string text(const Shape& shape) {
  std::string joined;
  for (const Index extent : shape) joined += (joined.empty() ? "" : "x") + std::to_string(extent);
  return joined;
}

std::string text(Layout layout) {
  return layout == packed ? "" : layout == transposed ? " transposed" : " channels-last";
}

struct Table {
  void add(Ops ops, const std::string& variant, const std::vector<Input>& inputs) {
    for (const Op& op : ops) {
      for (const at::ScalarType dtype : {at::kFloat, at::kDouble})
        cases.push_back({op, variant, inputs, dtype});
    }
  }
  /// For ops that take no floats.
  void add_once(Ops ops, const std::string& variant, const std::vector<Input>& inputs) {
    for (const Op& op : ops) cases.push_back({op, variant, inputs, at::kLong});
  }
  /// Named after its first input.
  void add(Ops ops, const std::vector<Input>& inputs) {
    add(ops, text(inputs[0].shape) + text(inputs[0].layout), inputs);
  }
  std::vector<Case> cases;
};

// Each family has a few ops at every size and layout. The others share their loops, and differ only in the
// arithmetic, which the medium size shows best.
void pointwise(Table& t) {
  for (const Size& s : {tiny, medium, large}) {
    const Input m = s.matrix();
    const Ops binary = {SAME("add", x[0] + x[1]), SAME("multiply", x[0] * x[1])};
    t.add(binary, s.name, {m, m});
    t.add(binary, s.name + " transposed", {m, s.matrix(normal, transposed)});
    t.add(binary, s.name + " by row", {m, {{s.side}}});
    t.add(binary, s.name + " by column", {m, {{s.side, 1}}});
    t.add({UNARY(exp), UNARY(tanh), UNARY(relu), UNARY(gelu)}, s.name, {m});
    t.add({UNARY(exp)}, s.name + " transposed", {s.matrix(normal, transposed)});
    t.add({SAME("where", where(x[0], x[1], x[2]))}, s.name, {s.matrix(mask), m, m});
    t.add({SAME("less", x[0] < x[1])}, s.name, {m, m});
  }
  t.add({SAME("multiply", x[0] * x[1])}, "short rows", {{{20000, 3}}, {{3}}});
  t.add({SAME("multiply", x[0] * x[1])}, "by channel", {{{16, 32, 14, 14}}, {{32, 1, 1}}});
  t.add({UNARY(abs),
         UNARY(square),
         UNARY(floor),
         UNARY(sign),
         UNARY(expm1),
         UNARY(exp2),
         UNARY(sin),
         UNARY(cos),
         UNARY(tan),
         UNARY(atan),
         UNARY(sinh),
         UNARY(cosh),
         UNARY(asinh),
         UNARY(erf),
         UNARY(erfc),
         UNARY(isnan),
         UNARY(sigmoid),
         UNARY(silu),
         UNARY(selu),
         UNARY(elu),
         UNARY(softplus),
         UNARY(leaky_relu),
         UNARY(hardswish),
         UNARY(glu),
         SAME("clip", clip(x[0], -1, 1)),
         SAME("scale", x[0] * 3),
         SAME("cube", pow(x[0], 3))},
        medium.name, {medium.matrix()});
  t.add({UNARY(sqrt), UNARY(rsqrt), UNARY(log), UNARY(log1p), UNARY(asin), UNARY(atanh), UNARY(lgamma),
         UNARY(digamma)},
        medium.name, {medium.matrix(unit)});
  t.add({SAME("divide", x[1] / x[0]), SAME("pow", pow(x[0], x[1])), SAME("maximum", maximum(x[0], x[1])),
         SAME("atan2", atan2(x[0], x[1])), SAME("hypot", hypot(x[0], x[1])),
         SAME("remainder", remainder(x[1], x[0]))},
        medium.name, {medium.matrix(unit), medium.matrix()});
  t.add({BOTH("to float16", cast(x[0], xg::DType::f16), x[0].to(at::kHalf)),
         BOTH("to bfloat16", cast(x[0], xg::DType::bf16), x[0].to(at::kBFloat16)),
         BOTH("to int64", cast(x[0], xg::DType::i64), x[0].to(at::kLong))},
        medium.name, {medium.matrix(target)});
  t.add({SAME("prelu", prelu(x[0], x[1]))}, {{{16, 32, 14, 14}}, {{32}}});
  t.add_once({SAME("add", x[0] + x[1]), SAME("less", x[0] < x[1]),
              SAME("remainder", remainder(x[0], x[1] + 1)), UNARY(sum), UNARY(max)},
             "medium integers", {indices({256, 256}, 1000), indices({256, 256}, 1000)});
}

void reductions(Table& t) {
  const auto common = [&](const std::string& variant, const Input& input, Index axis) {
    t.add({SAME("sum", sum(x[0], axis)), BOTH("max", max(x[0], axis), amax(x[0], axis))},
          variant + " axis " + std::to_string(axis), {input});
  };
  for (const Size& s : {tiny, medium, large}) {
    t.add({UNARY(sum), UNARY(max)}, s.name, {s.matrix()});
    for (const Index axis : {0, 1}) {
      common(s.name, s.matrix(), axis);
      t.add({BOTH("var", var(x[0], axis), var(x[0], at::IntArrayRef(axis), false)),
             SAME("argmax", argmax(x[0], axis)), SAME("cumsum", cumsum(x[0], axis)),
             SAME("softmax", softmax(x[0], axis))},
            s.name + " axis " + std::to_string(axis), {s.matrix()});
    }
  }
  for (const Index axis : {0, 1}) {
    common("medium transposed", medium.matrix(normal, transposed), axis);
    common("20000x3", {{20000, 3}}, axis);
    const std::string variant = "medium axis " + std::to_string(axis);
    t.add({SAME("mean", mean(x[0], axis)), SAME("logsumexp", logsumexp(x[0], axis)),
           BOTH("norm", norm(x[0], axis), linalg_vector_norm(x[0], 2, axis)),
           SAME("log_softmax", log_softmax(x[0], axis)),
           BOTH("sort", sort(x[0], axis), std::get<0>(sort(x[0], axis))),
           BOTH("top 5", topk(x[0], 5, axis).values, std::get<0>(topk(x[0], 5, axis)))},
          variant, {medium.matrix()});
    t.add({SAME("prod", prod(x[0], axis)), SAME("cumprod", cumprod(x[0], axis))},
          "16 along axis " + std::to_string(axis), {{axis == 0 ? Shape{16, 4096} : Shape{4096, 16}, unit}});
    t.add({SAME("any", any(x[0], axis))}, variant, {medium.matrix(mask)});
  }
  for (const Index axis : {0, 1, 2}) common("40x40x40", {{40, 40, 40}}, axis);
  t.add({SAME("cumsum", cumsum(x[0], 0)), UNARY(argmax), SAME("softmax", softmax(x[0], 0)),
         BOTH("sort", sort(x[0]), std::get<0>(sort(x[0]))),
         BOTH("top 100", topk(x[0], 100).values, std::get<0>(topk(x[0], 100)))},
        {{{100000}, distinct}});
  t.add({SAME("sum", (sum(x[0], {0, 2, 3}))), SAME("mean", (mean(x[0], {2, 3})))}, {{{16, 32, 14, 14}}});
}

void arranging(Table& t) {
  for (const Size& s : {tiny, medium, large}) {
    const Input m = s.matrix();
    const Index side = s.side;
    t.add({BOTH("copy", contiguous(x[0]), x[0].contiguous())}, s.name + " transposed",
          {s.matrix(normal, transposed)});
    t.add({BOTH("flip", contiguous(flip(x[0], 1)), flip(x[0], 1))}, s.name, {m});
    t.add({BOTH("concatenate", (concatenate(x, 1)), cat(x, 1))}, s.name, {m, m});
    t.add({BOTH("take rows", take(x[0], x[1], 0), index_select(x[0], 0, x[1])),
           BOTH("take columns", take(x[0], x[1], 1), index_select(x[0], 1, x[1]))},
          s.name, {m, indices({side}, side)});
    t.add({BOTH("take_along_axis", take_along_axis(x[0], x[1], 1), gather(x[0], 1, x[1]))}, s.name,
          {m, indices({side, side}, side)});
  }
  const Input m = medium.matrix();
  t.add({BOTH("every other", contiguous(slice(x[0], 1, 0, 256, 2)), x[0].slice(1, 0, 256, 2).contiguous()),
         SAME("roll", roll(x[0], 3, 1)), SAME("tile", (tile(x[0], {2, 2}))), UNARY(tril),
         BOTH("repeat rows", repeat(x[0], 3, 0), repeat_interleave(x[0], 3, 0)),
         BOTH("repeat columns", repeat(x[0], 3, 1), repeat_interleave(x[0], 3, 1)),
         BOTH("pad", (pad(x[0], {{2, 2}})), (constant_pad_nd(x[0], {2, 2, 2, 2}))),
         BOTH("pad by reflection", (pad(x[0], {{0, 0}, {2, 2}}, {.mode = xg::PadMode::reflect})),
              (reflection_pad1d(x[0], {2, 2})))},
        medium.name, {m});
  t.add({SAME("stack", stack(x, 2))}, medium.name, {m, m});
  t.add({BOTH("select by mask", x[0](x[1]), masked_select(x[0], x[1]))}, medium.name,
        {m, medium.matrix(mask)});
  for (const Index axis : {0, 1}) {
    t.add({SAME("scatter_add", scatter_add(x[0], axis, x[1], x[2]))}, "medium axis " + std::to_string(axis),
          {m, indices({256, 256}, 256), m});
  }
  t.add({BOTH("embedding", embedding(x[1], x[0]), embedding(x[0], x[1]))},
        {{{5000, 128}}, indices({32, 64}, 5000)});
  t.add({BOTH("set rows", x[0].at(x[1]).set(0), index_fill(x[0], 0, x[1], 0))}, medium.name,
        {m, indices({64}, 256)});
  t.add({BOTH("index pairs", x[0](x[1], x[2]), (at::index(x[0], {x[1], x[2]})))}, medium.name,
        {m, indices({20000}, 256), indices({20000}, 256)});
  t.add_once({SAME("one_hot", one_hot(x[0], 16))}, "4096 labels", {indices({4096}, 16)});
}

void draws(Table& t) {
  for (const Size& s : {tiny, medium, large}) {
    t.add({drawn(UNARY(rand_like)), drawn(UNARY(randn_like))}, s.name, {s.matrix(target)});
    t.add({drawn(BOTH("dropout", dropout(x[0], 0.2), dropout(x[0], 0.2, true)))}, s.name, {s.matrix()});
  }
  t.add({drawn(BOTH("bernoulli", (bernoulli(x[0], {}, x[0].dtype())), bernoulli(x[0]))),
         drawn(BOTH("categorical", categorical(x[0]), multinomial(softmax(x[0], 1), 1).squeeze(1)))},
        medium.name, {medium.matrix(target)});
  t.add_once(
      {drawn(BOTH("permutation", xg::permutation(65536), at::randperm(65536))),
       drawn(BOTH("randint", (xg::randint(0, 1000, {65536})), at::randint(0, 1000, {65536}, at::kLong)))},
      medium.name, {});
}

void products(Table& t) {
  const Op product = SAME("matmul", matmul(x[0], x[1]));
  const Shape shapes[] = {{8, 8, 8},        {100, 777, 150}, {256, 256, 256}, {2048, 2048, 2048},
                          {1, 2048, 2048},  {2048, 2048, 1}, {8, 1024, 1024}, {100000, 20, 12},
                          {12, 100000, 20}, {1024, 8, 1024}};
  for (const Shape& s : shapes) t.add({product}, text(s), {{{s[0], s[1]}}, {{s[1], s[2]}}});
  t.add({product}, "256x256x256 transposed",
        {medium.matrix(normal, transposed), medium.matrix(normal, transposed)});
  for (const Shape& s : {Shape{1000, 4, 4}, {64, 32, 32}, {16, 128, 128}})
    t.add({product}, "batched " + text(s), {{s}, {s}});
  t.add({SAME("linear", linear(x[0], x[1], x[2]))}, {{{512, 768}}, {{1024, 768}}, {{1024}}});
  t.add({SAME("einsum", einsum("bhqd,bhkd->bhqk", x))}, {{{4, 8, 64, 32}}, {{4, 8, 64, 32}}});

  for (const Shape& s : {Shape{8, 8}, {1000, 4, 4}, {256, 256}, {1024, 1024}}) {
    t.add(
        {BOTH("solve", solve(x[0], x[1]), linalg_solve(x[0], x[1])),
         BOTH("solve_triangular", solve_triangular(x[0], x[1]), linalg_solve_triangular(x[0], x[1], false))},
        {{s, definite}, {s}});
    t.add({BOTH("inv", inv(x[0]), linalg_inv(x[0])), BOTH("cholesky", cholesky(x[0]), linalg_cholesky(x[0])),
           BOTH("slogdet", slogdet(x[0]).logabsdet, std::get<1>(linalg_slogdet(x[0])))},
          {{s, definite}});
  }
  t.add({BOTH("lstsq", lstsq(x[0], x[1]), std::get<0>(linalg_lstsq(x[0], x[1])))},
        {{{512, 256}}, {{512, 16}}});
  t.add({BOTH("solve", solve(x[0], x[1]), linalg_solve(x[0], x[1]))}, "256x256 for a vector",
        {medium.matrix(definite), {{256}}});
}

struct Conv {
  std::string name;
  Shape image;
  Index filters, taps = 3, stride = 1, dilation = 1, groups = 1;
  bool transposed = false;
};

Op convolution(const Conv& c) {
  const Index rank = c.image.size() - 2, pad = (c.taps - 1) / 2 * c.dilation;
  const auto ours = [=](const std::vector<xg::Tensor>& x) {
    if (c.transposed) return conv_transpose2d(x[0], x[1], x[2], {.stride = c.stride, .padding = pad});
    const xg::Conv3dDescriptor d{
        .stride = c.stride, .dilation = c.dilation, .groups = c.groups, .padding = pad};
    return rank == 1   ? conv1d(x[0], x[1], x[2], d)
           : rank == 2 ? conv2d(x[0], x[1], x[2], d)
                       : conv3d(x[0], x[1], x[2], d);
  };
  const auto theirs = [=](const std::vector<at::Tensor>& x) {
    return at::convolution(x[0], x[1], x[2], c.stride, pad, c.dilation, c.transposed, 0, c.groups);
  };
  return {"conv " + c.name, ours, theirs};
}

void convolutions(Table& t) {
  const Conv list[] = {
      {"tiny", {1, 2, 8, 8}, 4},
      {"grey", {32, 1, 28, 28}, 16},
      {"colour", {8, 3, 64, 64}, 32},
      {"stem", {2, 3, 224, 224}, 64, 7, 2},
      {"plain", {8, 64, 28, 28}, 64},
      {"odd", {7, 20, 19, 19}, 40},
      {"strided", {8, 64, 32, 32}, 128, 3, 2},
      {"dilated", {8, 32, 32, 32}, 32, 3, 1, 2},
      {"grouped", {8, 128, 28, 28}, 128, 3, 1, 1, 32},
      {"depthwise", {8, 128, 28, 28}, 128, 3, 1, 1, 128},
      {"depthwise doubling", {8, 32, 28, 28}, 64, 3, 1, 1, 32},
      {"transposed", {8, 64, 16, 16}, 32, 4, 2, 1, 1, true},
      {"1x1", {8, 128, 28, 28}, 256, 1},
      {"wide", {8, 256, 14, 14}, 256},
      {"1-D", {8, 32, 4000}, 32, 9},
      {"3-D", {4, 16, 16, 16, 16}, 32},
  };
  for (const Conv& c : list) {
    const Shape leading =
        c.transposed ? Shape{c.image[1], c.filters} : Shape{c.filters, c.image[1] / c.groups};
    const Shape weight = leading.joined(Shape::filled(c.image.size() - 2, c.taps));
    for (const Layout layout : {packed, channels_last})
      t.add({convolution(c)}, {{c.image, normal, layout}, {weight, normal, layout}, {{c.filters}}});
  }
}

void images(Table& t) {
  const xg::InterpolateOptions nearest{.scale_factor = 2},
      linear{.scale_factor = 2, .mode = xg::Interpolation::linear};
  const std::vector<double> twice{2, 2};
  for (const Layout layout : {packed, channels_last}) {
    for (const Shape& shape : {Shape{8, 64, 28, 28}, {8, 3, 128, 128}}) {
      t.add({SAME("max_pool2d", max_pool2d(x[0], 2)), SAME("avg_pool2d", avg_pool2d(x[0], 2)),
             BOTH("max_pool2d 3 by 2", (max_pool2d(x[0], 3, {.stride = 2, .padding = 1})),
                  max_pool2d(x[0], 3, 2, 1)),
             SAME("adaptive_avg_pool2d", (adaptive_avg_pool2d(x[0], {5, 5}))),
             BOTH("interpolate nearest", interpolate(x[0], nearest),
                  upsample_nearest2d(x[0], std::nullopt, twice)),
             BOTH("interpolate linear", interpolate(x[0], linear),
                  upsample_bilinear2d(x[0], std::nullopt, false, twice))},
            {{shape, normal, layout}});
    }
    for (const Shape& shape : {Shape{8, 64, 28, 28}, {64, 64, 2, 2}}) {
      t.add({BOTH("batch_norm", batch_norm(x[0], x[1], x[2]),
                  (batch_norm(x[0], x[1], x[2], {}, {}, true, 0.1, 1e-5, false))),
             SAME("group_norm", group_norm(x[0], 8, x[1], x[2]))},
            {{shape, normal, layout}, {{64}}, {{64}}});
    }
    t.add({SAME("max_pool3d", max_pool3d(x[0], 2)), SAME("avg_pool3d", avg_pool3d(x[0], 2))},
          {{{4, 16, 16, 16, 16}, normal, layout}});
    t.add({SAME("max_pool1d", max_pool1d(x[0], 4))}, {{{8, 32, 2000}, normal, layout}});
  }
}

void sequences(Table& t) {
  for (const Size& s : {tiny, medium, large}) {
    const Index side = s.side;
    t.add({SAME("layer_norm", layer_norm(x[0], {side}, x[1], x[2]))}, s.name,
          {s.matrix(), {{side}}, {{side}}});
  }
  t.add({SAME("rms_norm", rms_norm(x[0], {256}, x[1]))}, medium.name, {medium.matrix(), {{256}}});
  const Input keys{{4, 8, 256, 64}}, longer{{1, 4, 2048, 64}};
  const Op attention = SAME("attention", scaled_dot_product_attention(x[0], x[1], x[2]));
  const Op causal =
      BOTH("causal attention", (scaled_dot_product_attention(x[0], x[1], x[2], {.causal = true})),
           (scaled_dot_product_attention(x[0], x[1], x[2], {}, 0, true)));
  t.add({attention, causal}, {keys, keys, keys});
  t.add({causal}, {longer, longer, longer});
  t.add({attention}, {{{4, 8, 1, 64}}, keys, keys});

  const auto recurrent = [](Index gates) {
    return std::vector<Input>{{{50, 32, 64}},       {{1, 32, 128}, target}, {{gates * 128, 64}},
                              {{gates * 128, 128}}, {{gates * 128}},        {{gates * 128}}};
  };
  // Small recurrent weights, or rounding errors would grow from step to step.
  t.add({BOTH("lstm", (lstm(x[0], {x[1](0), x[1](0)}, {x[2], x[3] / 16, x[4], x[5]}).output),
              (std::get<0>(at::lstm(x[0], {x[1], x[1]}, {x[2], x[3] / 16, x[4], x[5]}, true, 1, 0, true,
                                    false, false))))},
        recurrent(4));
  t.add(
      {BOTH(
          "gru", (gru(x[0], x[1](0), {x[2], x[3] / 16, x[4], x[5]}).output),
          (std::get<0>(at::gru(x[0], x[1], {x[2], x[3] / 16, x[4], x[5]}, true, 1, 0, true, false, false))))},
      recurrent(3));
}

void losses(Table& t) {
  const Op entropy = BOTH("cross_entropy", cross_entropy(x[0], x[1]), cross_entropy_loss(x[0], x[1]));
  for (const Size& s : {tiny, medium, large}) {
    t.add({entropy}, s.name, {s.matrix(), indices({s.side}, s.side)});
    t.add({SAME("mse_loss", mse_loss(x[0], x[1]))}, s.name, {s.matrix(), s.matrix(target)});
  }
  t.add({entropy}, {{{4, 5, 64, 64}}, indices({4, 64, 64}, 5)});
  t.add({SAME("l1_loss", l1_loss(x[0], x[1])), SAME("huber_loss", huber_loss(x[0], x[1])),
         SAME("kl_div", kl_div(x[0], x[1])),
         SAME("binary_cross_entropy", binary_cross_entropy_with_logits(x[0], x[1]))},
        medium.name, {medium.matrix(), medium.matrix(target)});
}

}  // namespace

std::vector<Case> all_cases() {
  Table table;
  for (const auto family :
       {pointwise, reductions, arranging, draws, products, convolutions, images, sequences, losses})
    family(table);
  return table.cases;
}

}  // namespace bench
