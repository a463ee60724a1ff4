// Convolutions and pools.
#include <algorithm>

#include "io/onnx/import/rule.hpp"
#include "xgrad/conv.hpp"
#include "xgrad/pooling.hpp"

namespace xg::io::onnx {
namespace {

PerAxis per_axis(const Shape& list) {
  return list.size() == 1   ? PerAxis(list[0])
         : list.size() == 2 ? PerAxis(list[0], list[1])
                            : PerAxis(list[0], list[1], list[2]);
}

/// A node's window over the spatial axes of its first input.
struct Window {
  Window(const Call& in, const Shape& usual_taps)
      : call(in),
        count(in[0].rank() - 2),
        style(in.word("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
    if (count < 1 || count > 3)
      in.fail("xgrad does not support its shape ", in[0].shape(), "; it needs 1 to 3 spatial axes");
    cells = in[0].shape().sub(2, 2 + count);
    taps = usual_taps.empty() ? setting("kernel_shape", count, 0) : usual_taps;
    if (taps.size() != count) in.fail("its window ", taps, " does not fit shape ", in[0].shape());
    strides = setting("strides", count, 1);
    dilations = setting("dilations", count, 1);
    if (std::ranges::min(strides) < 1) in.fail("its strides are ", strides, "; they must be positive");
    const Shape pads = setting("pads", 2 * count, 0);
    before = pads.sub(0, count);
    after = pads.sub(count, 2 * count);
  }

  Shape setting(std::string_view name, Index size, Index usual) const {
    if (!call.has(name)) return Shape::filled(size, usual);
    Shape list = call.list(name);
    if (list.size() != size) call.fail("its ", name, " are ", list, ", but it needs ", size);
    return list;
  }

  bool is_same() const { return style.starts_with("SAME"); }
  Index extent(Index i) const { return ((taps[i] - 1) * dilations[i]) + 1; }
  void share_padding(Index i, Index total) {
    before[i] = style == "SAME_UPPER" ? total / 2 : total - (total / 2);
    after[i] = total - before[i];
  }
  /// For a window that moves over the input, as all but a transposed convolution's do.
  Window& padded() {
    for (Index i = 0; i < count && is_same(); ++i)
      share_padding(
          i, std::max<Index>(
                 (((cells[i] + strides[i] - 1) / strides[i]) - 1) * strides[i] + extent(i) - cells[i], 0));
    return *this;
  }
  Padding padding() const {
    const Shape unused = Shape::filled(3 - count, 0);
    const Shape first = unused.joined(before);
    const Shape last = unused.joined(after);
    return Sides{first[0], last[0], first[1], last[1], first[2], last[2]};
  }
  PoolOptions pool_options() const {
    return {.stride = per_axis(strides),
            .dilation = per_axis(dilations),
            .padding = padding(),
            .ceil_mode = call.flag("ceil_mode"),
            .count_include_pad = call.flag("count_include_pad")};
  }

  const Call& call;
  Index count;
  std::string_view style;
  Shape cells, taps, strides, dilations, before, after;
};

Shape taps_of(const Tensor& weight) {
  return weight.shape().sub(std::min<Index>(weight.rank(), 2), weight.rank());
}

Tensor convolved(const Call& in, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  using Convolve = Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const Conv3dDescriptor&);
  const Window window = Window(in, taps_of(weight)).padded();
  return std::array<Convolve, 3>{conv1d, conv2d, conv3d}[window.count - 1](
      x, weight, bias,
      {per_axis(window.strides), per_axis(window.dilations), in.integer("group", 1), window.padding()});
}

/// A float64 holds the sums exactly.
Values convolved_integers(const Call& in) {
  const auto centred = [&](Index i) {
    const Tensor wide = cast(in[i], DType::f64);
    return in.has(i + 2) ? wide - along(0, wide.rank(), in[i + 2]) : wide;
  };
  return {{convolved(in, centred(0), centred(1), {}), DType::i32}};
}

Tensor convolved_transposed(const Call& in) {
  using Convolve = Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const ConvTransposeDescriptor&);
  Window window(in, taps_of(in[1]));
  Shape extra = window.setting("output_padding", window.count, 0);
  const Shape wanted = window.setting("output_shape", window.count, 0);
  for (Index i = 0; i < window.count && (in.has("output_shape") || window.is_same()); ++i) {
    const Index whole = (window.strides[i] * (window.cells[i] - 1)) + extra[i] + window.extent(i);
    const Index excess = whole - (in.has("output_shape") ? wanted[i] : window.cells[i] * window.strides[i]);
    window.share_padding(i, std::max<Index>(excess, 0));
    extra[i] += std::max<Index>(-excess, 0);
  }
  return std::array<Convolve, 3>{conv_transpose1d, conv_transpose2d, conv_transpose3d}[window.count - 1](
      in[0], in[1], in.optional(2),
      {per_axis(window.strides), per_axis(window.dilations), in.integer("group", 1), window.padding(),
       per_axis(extra)});
}

/// Where in the flattened input each maximum first stands in its window.
Tensor winners(const Call& in, const Window& window, const Tensor& maxima) {
  const Index count = window.count;
  // For each output cell and each tap: its place by rows and by columns, and whether it is in the input.
  Tensor by_rows = scalar(Index{0});
  Tensor by_columns = by_rows;
  Tensor is_inside = scalar(true);
  for (Index i = 0; i < count; ++i) {
    const Tensor place = (along(i, 2 * count, arange(maxima.size(2 + i))) * window.strides[i]) +
                         (along(count + i, 2 * count, arange(window.taps[i])) * window.dilations[i]) -
                         window.before[i];
    by_rows = (by_rows * window.cells[i]) + place;
    by_columns += place * window.cells.sub(0, i).product();
    is_inside *= (place >= 0) * (place < window.cells[i]);
  }
  const Tensor seen = take(flatten(in[0], 2), flatten(where(is_inside, by_rows, 0), count), 2);
  const Tensor wins = flatten(is_inside, count) * ((seen == expand_dims(maxima, -1)) + isnan(seen));
  const Tensor places =
      broadcast_to(flatten(in.flag("storage_order") ? by_columns : by_rows, count), wins.shape());
  const Shape planes = maxima.shape().sub(0, 2);
  const Tensor starts =
      reshape(arange(planes.product()), planes.joined(Shape::filled(count, 1))) * window.cells.product();
  return starts + squeeze(take_along_axis(places, argmax(wins, -1, {.keepdims = true})), -1);
}

Values max_pooled(const Call& in) {
  const Window window = Window(in, {}).padded();
  const Tensor maxima = std::array{max_pool1d, max_pool2d, max_pool3d}[window.count - 1](
      in[0], per_axis(window.taps), window.pool_options());
  if (!in.wants(1)) return {maxima};
  return {maxima, winners(in, window, maxima)};
}

Tensor averaged(const Call& in) {
  const Window window = Window(in, {}).padded();
  return std::array{avg_pool1d, avg_pool2d, avg_pool3d}[window.count - 1](in[0], per_axis(window.taps),
                                                                          window.pool_options());
}

}  // namespace

Rules window_rules() {
  constexpr std::string_view convolving = "auto_pad dilations group kernel_shape pads strides";
  static const Rule rules[]{
      {"Conv", "xx|x", convolving,
       +[](const Call& in) { return convolved(in, in[0], in[1], in.optional(2)); }},
      {"ConvInteger", "xx|kk", convolving, convolved_integers},
      {"ConvTranspose", "xx|x",
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
       convolved_transposed},
      {"MaxPool", "x", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", max_pooled},
      {"AveragePool", "x", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
       averaged},
      {"GlobalAveragePool", "x", "",
       +[](const Tensor& x) { return mean(x, axes_from(2, x), {.keepdims = true}); }},
      {"GlobalMaxPool", "x", "",
       +[](const Tensor& x) { return max(x, axes_from(2, x), {.keepdims = true}); }},
  };
  return rules;
}

}  // namespace xg::io::onnx
