// Resize, which weighs neighbours along one axis at a time, and GridSample.
#include <algorithm>
#include <cmath>

#include "io/onnx/import/rule.hpp"
#include "xgrad/activations.hpp"

namespace xg::io::onnx {
namespace {

constexpr double longest_axis = 0x1p30;

struct Stretch {
  double input, output, scale;
  double start = 0, end = 1;  ///< Of the region to crop, as fractions.
};

bool is_nearest(const Call& in) {
  return in.word("mode", {"nearest", "linear", "bilinear", "cubic"}) == "nearest";
}

/// A scale is rounded, which could move a whole number to the cell before. So sizes are used where they say
/// the same, and otherwise the nearest cell is found in the scale's own precision.
Tensor unscaled(const Call& in, const Stretch& s, const Tensor& places) {
  if (s.scale == s.output / s.input) return places * s.input / s.output;
  return is_nearest(in) ? cast(cast(places / s.scale, DType::f32), DType::f64) : places / s.scale;
}

/// Before opset 11 there was one way.
std::string_view placing(const Call& in) {
  if (in.opset < 11) return "asymmetric";
  return in.word("coordinate_transformation_mode",
                 {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                  "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

/// Where each output cell lies among the input's.
Tensor sources(const Call& in, const Stretch& s) {
  const std::string_view mode = placing(in);
  const Tensor cells = arange(0, static_cast<Index>(s.output), 1, DType::f64);
  const double exact = s.input * s.scale;
  if (mode == "asymmetric") return unscaled(in, s, cells);
  if (mode == "tf_half_pixel_for_nn") return unscaled(in, s, cells + 0.5);
  if (mode == "align_corners" || mode == "tf_crop_and_resize") {
    if (std::abs(exact - s.output) > 1e-6 * exact) {
      in.fail("xgrad does not support ", mode, " with a scale that gives ", exact,
              " cells, on which runtimes differ; give sizes");
    }
    if (s.output == 1) return cells + (mode == "align_corners" ? 0 : (s.start + s.end) * (s.input - 1) / 2);
    return (cells * ((s.end - s.start) * (s.input - 1)) / (s.output - 1)) + (s.start * (s.input - 1));
  }
  if (mode == "pytorch_half_pixel" && s.output == 1) return cells;
  return unscaled(in, s, cells + 0.5) - 0.5 +
         (mode == "half_pixel_symmetric" ? s.input / 2 * (1 - (s.output / exact)) : 0);
}

Tensor nearest(const Call& in, const Stretch& s, const Tensor& places) {
  if (in.opset < 11) return s.scale < 1 ? ceil(places) : floor(places);
  const std::string_view mode =
      in.word("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  if (mode.starts_with("round"))
    return mode == "round_prefer_floor" ? ceil(places - 0.5) : floor(places + 0.5);
  return mode == "floor" ? floor(places) : ceil(places);
}

/// Keys' cubic, of a distance that is not negative.
Tensor cubic(const Tensor& d, double a) {
  return where(d <= 1, (((a + 2) * d - (a + 3)) * d * d) + 1,
               where(d < 2, a * (((d - 5) * d + 8) * d - 4), 0));
}

Tensor resized_along(const Call& in, const Tensor& x, Index axis, const Stretch& s) {
  const std::string_view mode = in.word("mode", {"nearest", "linear", "bilinear", "cubic"});
  const Tensor places = sources(in, s);
  const auto at = [&](const Tensor& cells) {
    return take(x, cast(clip(cells, 0, s.input - 1), DType::i64), axis);
  };
  Tensor result;
  if (mode == "nearest") {
    result = at(nearest(in, s, places));
  } else {
    // Against aliasing, the filter widens as the axis shrinks.
    const double narrowing = in.flag("antialias") ? std::min(s.scale, 1.0) : 1;
    const auto reach = static_cast<Index>(std::ceil((mode == "cubic" ? 2 : 1) / narrowing));
    const Tensor cells = expand_dims(floor(places), 1) + arange(1 - reach, reach + 1);
    const Tensor distances = abs(cells - expand_dims(places, 1)) * narrowing;
    Tensor weights =
        mode == "cubic" ? cubic(distances, in.real("cubic_coeff_a", -0.75)) : relu(1 - distances);
    if (in.flag("exclude_outside")) weights *= (cells >= 0) * (cells < s.input);
    weights = cast(weights / sum(weights, 1, {.keepdims = true}), ops::floating(x.dtype()));
    result = sum(at(cells) * reshape(weights, weights.shape().joined(Shape::filled(x.rank() - axis - 1, 1))),
                 axis + 1);
  }
  if (placing(in) != "tf_crop_and_resize") return result;
  return where(along(axis, x.rank(), (places >= 0) * (places <= s.input - 1)), result,
               in.real("extrapolation_value", 0));
}

Tensor resized(const Call& in) {
  const auto reals = [&](Index i) { return in.has(i) ? in[i].to_vector<double>() : std::vector<double>(); };
  const std::vector<double> scales =
      in.has("scales") ? in.attribute<std::vector<double>>("scales") : reals(in.opset < 11 ? 1 : 2);
  const std::vector<double> sizes = reals(3);
  const std::vector<double> region = placing(in) == "tf_crop_and_resize" ? reals(1) : std::vector<double>();
  Integers axes = in.list("axes");
  while (!in.has("axes") && std::ssize(axes) < in[0].rank()) axes.push_back(std::ssize(axes));
  if ((sizes.empty() ? scales : sizes).size() != axes.size() ||
      (!region.empty() && region.size() != 2 * axes.size()))
    in.fail("its scales, sizes or region do not fit shape ", in[0].shape());
  in.word("keep_aspect_ratio_policy", {"stretch"});

  Tensor x = in[0];
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index axis = in.position(axes[i], x.rank());
    const auto length = static_cast<double>(x.size(axis));
    // The scales are float32, and so is their product with the length.
    Stretch s = sizes.empty() ? Stretch{length, std::floor(static_cast<float>(length * scales[i])), scales[i]}
                              : Stretch{length, sizes[i], sizes[i] / length};
    if (!region.empty()) std::tie(s.start, s.end) = std::pair(region[i], region[axes.size() + i]);
    if (s.output == length && (s.scale == 1 || length == 0) && s.start == 0 && s.end == 1) continue;
    if (!(s.output >= 1 && s.output <= longest_axis) || length == 0)
      in.fail("it would turn ", length, " cells into ", s.output, "; there must be 1 to 2^30");
    x = resized_along(in, x, axis, s);
  }
  return x.dtype() == in[0].dtype() ? x : cast(round(x), in[0].dtype());
}

/// From a grid's coordinates, which run from -1 to 1, to positions along an axis of `length`.
Tensor grid_places(const Call& in, const Tensor& coordinates, Index length) {
  const double low = in.flag("align_corners") ? 0 : -0.5;
  const double span = static_cast<double>(length - 1) - (2 * low);
  Tensor offsets = (coordinates + 1) * (span / 2);
  const std::string_view padding = in.word("padding_mode", {"zeros", "border", "reflection"});
  if (padding == "reflection" && span > 0) offsets = span - abs(remainder(offsets, 2 * span) - span);
  return padding == "zeros" ? offsets + low : clip(offsets + low, 0, length - 1);
}

Tensor sampled(const Call& in) {
  const Tensor& x = in[0];
  const Index count = x.rank() - 2;
  if (count < 1 || count > 3 || in[1].rank() != x.rank() || in[1].size(-1) != count ||
      in[1].size(0) != x.size(0))
    in.fail("a grid of shape ", in[1].shape(), " does not fit shape ", x.shape());
  const bool is_nearest = in.word("mode", {"linear", "bilinear", "nearest"}) == "nearest";
  const Tensor grid = expand_dims(flatten(in[1], 1, count), 1);

  // The corners around each point: their positions in a flattened channel, and their weights.
  std::vector<std::pair<Tensor, Tensor>> corners{{scalar(Index{0}), ones({}, grid.dtype())}};
  for (Index i = 0; i < count; ++i) {
    const Index length = x.size(2 + i);
    const Tensor places = grid_places(in, grid(ellipsis, count - 1 - i), length);
    const auto earlier = std::exchange(corners, {});
    for (Index side = 0; side < (is_nearest ? 1 : 2); ++side) {
      const Tensor cell = stop_gradient(is_nearest ? round(places) : floor(places) + side);
      const Tensor share = is_nearest  ? ones_like(places)
                           : side == 0 ? 1 - (places - cell)
                                       : 1 - (cell - places);
      const Tensor is_inside = (cell >= 0) * (cell < length);
      for (const auto& [position, weight] : earlier) {
        corners.emplace_back((position * length) + cast(where(is_inside, cell, 0), DType::i64),
                             where(is_inside, weight * share, 0));
      }
    }
  }
  Tensor total = zeros({}, x.dtype());
  for (const auto& [position, weight] : corners) total += take_along_axis(flatten(x, 2), position) * weight;
  return ops::as_dtype(reshape(total, x.shape().sub(0, 2).joined(in[1].shape().sub(1, count + 1))),
                       x.dtype());
}

}  // namespace

Rules resampling_rules() {
  static const Rule rules[]{
      {"Resize", "x|hhh",
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
       "keep_aspect_ratio_policy mode nearest_mode",
       resized},
      {"Upsample", "x|h", "mode scales", resized},
      {"GridSample", "xx", "align_corners mode padding_mode", sampled},
  };
  return rules;
}

}  // namespace xg::io::onnx
