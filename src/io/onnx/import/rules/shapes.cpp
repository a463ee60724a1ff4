#include <algorithm>

#include "io/onnx/import/rule.hpp"

namespace xg::io::onnx {
namespace {

Values shape_of(const Call& in) {
  const Shape& shape = in[0].shape();
  const auto [start, step, count, overshoot] =
      ops::resolve_slice("Shape", shape.size(), in.integer("start", 0), in.integer("end", max_rank), 1);
  return {{tensor(Array(const_cast<Index*>(shape.begin()) + start, DType::i64, {count})), DType::i64}};
}

Tensor reshaped(const Call& in) {
  Shape shape = in.list("shape", 1);
  for (Index axis = 0; axis < shape.size() && !in.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = in[0].size(axis);
  }
  return reshape(in[0], shape);
}

Tensor flattened(const Call& in) {
  const Index rank = in[0].rank();
  return as_matrix(in[0], in.integer("axis", 1) == rank ? rank : in.axis(rank, 1));
}

Tensor squeezed(const Call& in) {
  const Integers axes = in.list("axes", 1);
  return squeeze(in[0], axes.empty() ? Axes() : Axes(axes));
}

Tensor unsqueezed(const Call& in) {
  Integers axes = in.list("axes", 1);
  for (Index& axis : axes) axis = in.position(axis, in[0].rank() + std::ssize(axes));
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) in.fail("it names an axis twice");
  Shape shape = in[0].shape();
  for (const Index axis : axes) shape.insert(axis, 1);
  return reshape(in[0], shape);
}

Tensor expanded(const Tensor& x, const Shape& shape) {
  detail::check_shape("Expand", shape, x.dtype());
  return broadcast_to(x, ops::broadcast_shapes("Expand", x.shape(), shape));
}

/// The attribute or input "axes", or else the first `count` axes.
Integers axes_or_first(const Call& in, Index input, std::size_t count) {
  Integers axes = in.list("axes", input);
  if (!axes.empty() && axes.size() != count) in.fail("it has ", axes.size(), " axes, and bounds for ", count);
  while (axes.size() < count) axes.push_back(std::ssize(axes));
  for (Index& axis : axes) axis = in.position(axis, in[0].rank());
  return axes;
}

Tensor sliced(const Call& in) {
  const Integers starts = in.list("starts", 1);
  const Integers ends = in.list("ends", 2);
  const Integers steps = in.has(4) ? in.read(4) : Integers(starts.size(), 1);
  if (ends.size() != starts.size() || steps.size() != starts.size())
    in.fail("its starts, ends and steps differ in number");
  const Integers axes = axes_or_first(in, 3, starts.size());
  std::vector<Subscript> parts(in[0].rank(), all);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    // Backwards from before the first element, ONNX gives that element where NumPy gives none.
    const Index start = steps[i] < 0 ? std::max(starts[i], -in[0].size(axes[i])) : starts[i];
    parts[axes[i]] = range(start, ends[i], steps[i]);
  }
  return index(in[0], parts);
}

Tensor padded_with_constant(const Call& in, std::span<const PadWidth> widths) {
  const Tensor& x = in[0];
  if (!in.has(2) || in[2].size() == 0) return pad(x, widths, {.value = in.real("value", 0)});
  if (in.value(2).fixed && is_differentiable(x.dtype()))
    return pad(x, widths, {.value = in[2].item<double>()});
  return where(pad(ones(x.shape(), DType::boolean), widths), pad(x, widths), reshape(in[2], {}));
}

/// A negative pad crops. It may take constant padding away again, but what it crops is never copied.
Tensor padded(const Call& in) {
  const Integers pads = in.list(in.opset < 2 ? "paddings" : "pads", 1);
  if (pads.size() % 2 != 0) in.fail("it has an odd number of pads");
  const Integers axes = axes_or_first(in, 3, pads.size() / 2);
  std::vector<PadWidth> widths(in[0].rank());
  std::vector<Subscript> kept(in[0].rank(), all);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index before = pads[i];
    const Index after = pads[axes.size() + i];
    widths[axes[i]] = {std::max<Index>(before, 0), std::max<Index>(after, 0)};
    kept[axes[i]] = range(std::max<Index>(-before, 0), after < 0 ? std::optional(after) : std::nullopt);
  }
  const bool crops = std::ranges::any_of(pads, [](Index width) { return width < 0; });
  const auto cropped = [&](const Tensor& x) { return crops ? index(x, kept) : x; };
  const std::string_view mode = in.word("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") return cropped(padded_with_constant(in, widths));
  return pad(cropped(in[0]), widths,
             {mode == "reflect" ? PadMode::reflect
              : mode == "edge"  ? PadMode::edge
                                : PadMode::wrap});
}

Values split_up(const Call& in) {
  const Index axis = in.axis(in[0].rank(), 0);
  const Index length = in[0].size(axis);
  const Index count = in.output_count();
  Integers sizes = in.has(1) ? in[1].to_vector<Index>() : in.list("split");
  if (sizes.empty()) {
    const Index most = (length + count - 1) / count;
    for (Index i = 0; i < count; ++i) sizes.push_back(std::clamp<Index>(length - (i * most), 0, most));
  }
  if (std::ssize(sizes) != count || in.integer("num_outputs", count) != count)
    in.fail("it has ", count, " outputs, and another number of parts");
  const std::vector<Tensor> parts = parts_of(in[0], axis, sizes);
  return {parts.begin(), parts.end()};
}

Index block_size(const Call& in) {
  const Index block = in.integer("blocksize");
  if (in[0].rank() != 4 || block < 1 || block > 1 << 15)
    in.fail("blocks of ", block, " do not fit shape ", in[0].shape());
  return block;
}

Tensor depth_to_space(const Call& in) {
  const Index block = block_size(in);
  const Shape& x = in[0].shape();
  const Index channels = x[1] / (block * block);
  const Tensor moved =
      in.word("mode", {"DCR", "CRD"}) == "DCR"
          ? transpose(reshape(in[0], {x[0], block, block, channels, x[2], x[3]}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(in[0], {x[0], channels, block, block, x[2], x[3]}), {0, 1, 4, 2, 5, 3});
  return reshape(moved, {x[0], channels, x[2] * block, x[3] * block});
}

Tensor space_to_depth(const Call& in) {
  const Index block = block_size(in);
  const Shape& x = in[0].shape();
  const Tensor cut = reshape(in[0], {x[0], x[1], x[2] / block, block, x[3] / block, block});
  return flatten(transpose(cut, {0, 3, 5, 1, 2, 4}), 1, 3);
}

Values filled(const Call& in) {
  const Tensor element = in.has("value") ? in.attribute<Tensor>("value") : scalar(0.0F);
  Value result(element, element.dtype());
  result.tensor = expanded(reshape(result.tensor, {}), in.read(0));
  return {result};
}

Tensor counted(const Call& in) {
  const DType dtype = in[0].dtype();
  if (is_differentiable(dtype))
    return arange(in[0].item<double>(), in[1].item<double>(), in[2].item<double>(), dtype);
  return arange(in[0].item<Index>(), in[1].item<Index>(), in[2].item<Index>(), dtype);
}

Values eye_like(const Call& in) {
  if (in[0].rank() != 2) in.fail("shape ", in[0].shape(), " is not a matrix");
  return {{eye(in[0].size(0), in[0].size(1), in.integer("k", 0)), in.dtype("dtype", *in.value(0).type)}};
}

Tensor triangle(const Call& in) {
  return (in.flag("upper", true) ? triu : tril)(in[0], in.has(1) ? in[1].item<Index>() : 0);
}

}  // namespace

Rules shape_rules() {
  static const Rule rules[]{
      // The plan holds constants, so this says only what is supported.
      {"Constant", "", "value value_float value_floats value_int value_ints",
       +[](const Call&) { return Values(); }},
      {"ConstantOfShape", "h", "value", filled},
      {"Range", "hhh", "", counted},
      {"EyeLike", "s", "dtype k", eye_like},
      {"Shape", "s", "start end", shape_of},
      {"Size", "s", "", +[](const Call& in) { return Values{{scalar(in[0].size()), DType::i64}}; }},
      {"Identity", "x", "", +[](const Call& in) { return Values{in.value(0)}; }},
      {"Reshape", "x|h", "allowzero shape", reshaped},
      {"Flatten", "x", "axis", flattened},
      {"Squeeze", "x|h", "axes", squeezed},
      {"Unsqueeze", "x|h", "axes", unsqueezed},
      {"Transpose", "x", "perm",
       +[](const Call& in) { return in.has("perm") ? transpose(in[0], in.list("perm")) : transpose(in[0]); }},
      {"Expand", "xh", "", +[](const Call& in) { return expanded(in[0], in.read(1)); }},
      {"Tile", "xh", "", +[](const Call& in) { return tile(in[0], in.read(1)); }},
      {"Concat", "x*", "axis",
       +[](const Call& in) { return concatenate(in.tensors(), in.integer("axis", 1)); }},
      {"Split", "x|h", "axis num_outputs split", split_up},
      {"Slice", "x|hhhh", "axes ends starts", sliced},
      {"Pad", "x|hkh", "mode paddings pads value", padded},
      {"DepthToSpace", "x", "blocksize mode", depth_to_space},
      {"SpaceToDepth", "x", "blocksize", space_to_depth},
      {"Trilu", "x|h", "upper", triangle},
  };
  return rules;
}

}  // namespace xg::io::onnx
