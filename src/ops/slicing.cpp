// Taking a region out of a tensor, and its transpose: putting parts into regions.
#include "ops/slicing.hpp"

#include <algorithm>

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/pointwise.hpp"
#include "kernels/layout.hpp"
#include "ops/batching.hpp"
#include "ops/cuts.hpp"
#include "ops/settings.hpp"

namespace xg {

using namespace ops;

namespace {

Region behind_batch(const Region& region) {
  return {Shape{0}.joined(region.start), Shape{1}.joined(region.step)};
}

/// Along the output's slowest axis, if every input spans it.
std::optional<Cut> cut_if_spanned(const ComputeContext& ctx, std::span<const Region> regions) {
  const Array& out = ctx.output_array(0);
  const Index axis = slowest_axis(out);
  if (axis == Cut::whole || ctx.input_count() > max_rank) return std::nullopt;
  const auto spans = [&](const Array* input) { return input->shape[axis] == out.shape[axis]; };
  const auto forwards = [&](const Region& region) { return region.step[axis] == 1; };
  if (!std::ranges::all_of(ctx.input_arrays(), spans) || !std::ranges::all_of(regions, forwards))
    return std::nullopt;
  return cut_as_broadcast(ctx);
}

/// Whether the parts are slabs that lie side by side along one axis, and fill `shape`.
bool are_slabs(const Shape& shape, std::span<const Tensor> parts, std::span<const Region> regions) {
  const Index axis = std::ranges::mismatch(shape, parts[0].shape()).in1 - shape.begin();
  if (axis == shape.size()) return parts.size() == 1;
  kernels::PoolVector<std::pair<Index, Index>> slabs;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    Shape widened = parts[i].shape();
    slabs.emplace_back(regions[i].start[axis], std::exchange(widened[axis], shape[axis]));
    if (widened != shape || regions[i].step[axis] != 1) return false;
  }
  std::ranges::sort(slabs);
  Index filled = 0;
  for (const auto& [start, thickness] : slabs) {
    if (start != std::exchange(filled, start + thickness)) return false;
  }
  return filled == shape[axis];
}

Array part_of(const Array& x, const Shape& shape, const Region& region) {
  const auto [strides, offset] = locate(x, region);
  return {x.as<std::byte>() + (offset * size_of(x.dtype)), x.dtype, shape, strides};
}

class Slice : public OpWith<SliceSettings, linear_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "slice"; }
  void infer(InferContext& ctx) const override {
    const Located part = locate(ctx.input(0), settings.region);
    ctx.add_view(settings.shape, part.strides, part.offset);
  }
  void compute(ComputeContext& /*ctx*/) const override {}
  void grad(GradientContext& ctx) const override {
    ctx.set_input_grad(0, ctx.output_grad(0), settings.region);
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {extract(ctx.input(0), with_batch(ctx, settings.shape), behind_batch(settings.region))};
  }
};

// Not pure, so that a compiled program takes the regions from each call, as it does a slice's offset.
constexpr OpTraits embed_traits{.form = Form::linear, .reads = Reads::nothing};

template <const OpTraits& op_traits>
class Embed : public OpWith<EmbedSettings, op_traits> {
 public:
  using OpWith<EmbedSettings, op_traits>::OpWith;
  using OpWith<EmbedSettings, op_traits>::settings;

  std::string_view name() const override { return settings.tiles ? "concatenate" : "embed"; }
  void infer(InferContext& ctx) const override {
    if (settings.order.empty()) {
      ctx.add_output(settings.shape, ctx.input(0).dtype);
    } else {
      ctx.add_output(settings.shape, ctx.input(0).dtype,
                     kernels::strides_in_order(settings.shape, settings.order));
    }
  }

  void compute(ComputeContext& ctx) const override {
    const Array& out = ctx.output_array(0);
    if (!settings.tiles) kernels::fill_zero(out);
    for (Index i = 0; i < ctx.input_count(); ++i) {
      const Array& part = ctx.input_array(i);
      if (part.size == 0) continue;
      const Array target = part_of(out, part.shape, settings.regions[i]);
      if (settings.tiles || i == 0) {
        kernels::copy(part, target);
        continue;
      }
      static const kernels::Formula& add = kernels::formula_named("add");
      const kernels::Scratch<std::byte> memory(part.bytes());
      const Array total(memory.data(), out.dtype, part.shape);
      kernels::map(add, 1, std::array{&target, &part}, total);
      kernels::copy(total, target);
    }
  }

  void grad(GradientContext& ctx) const override {
    for (Index i = 0; i < ctx.input_count(); ++i) {
      if (ctx.needs_grad(i))
        ctx.set_input_grad(i, extract(ctx.output_grad(0), ctx.input(i).shape(), settings.regions[i]));
    }
  }

  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    EmbedSettings batched{with_batch(ctx, settings.shape), {}, settings.tiles};
    if (!settings.order.empty()) batched.order.push_back(0);
    for (const Index axis : settings.order) batched.order.push_back(axis + 1);
    detail::Tensors parts;
    for (Index i = 0; i < ctx.input_count(); ++i) {
      batched.regions.push_back(behind_batch(settings.regions[i]));
      parts.push_back(ctx.batched_input(i));
    }
    return call_all(make_op<Embed>(std::move(batched)), parts);
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    return cut_if_spanned(ctx, settings.regions);
  }
};

/// A copy of input 0 with a region replaced by input 1.
class Paste : public OpWith<Region, embed_traits> {
 public:
  using OpWith::OpWith;
  std::string_view name() const override { return "paste"; }
  void compute(ComputeContext& ctx) const override {
    const Array& part = ctx.input_array(1);
    kernels::copy(ctx.input_array(0), ctx.output_array(0));
    if (part.size > 0) kernels::copy(part, part_of(ctx.output_array(0), part.shape, settings));
  }
  void grad(GradientContext& ctx) const override {
    const Tensor& g = ctx.output_grad(0);
    const Shape& shape = ctx.input(1).shape();
    if (ctx.needs_grad(0)) ctx.set_input_grad(0, paste(g, detail::repeated_zero(shape, g.dtype()), settings));
    if (ctx.needs_grad(1)) ctx.set_input_grad(1, extract(g, shape, settings));
  }
  std::vector<Tensor> batch(const BatchContext& ctx) const override {
    return {paste(ctx.batched_input(0), ctx.batched_input(1), behind_batch(settings))};
  }
  std::optional<Cut> cut(const ComputeContext& ctx) const override {
    return cut_if_spanned(ctx, std::span(&settings, 1));
  }
};

class Contiguous : public Op {
 public:
  Contiguous() : Op(linear_traits) {}
  std::string_view name() const override { return "contiguous"; }
  void compute(ComputeContext& ctx) const override { kernels::copy(ctx.input_array(0), ctx.output_array(0)); }
  void grad(GradientContext& ctx) const override { ctx.set_input_grad(0, ctx.output_grad(0)); }
  std::vector<Tensor> batch(const BatchContext& ctx) const override { return call_on_whole_batch(ctx); }
  std::optional<Cut> cut(const ComputeContext& ctx) const override { return cut_as_broadcast(ctx); }
};

Tensor join(std::string_view op, std::span<const Tensor> parts, Index axis) {
  EmbedSettings joined{parts[0].shape(), {}, true};
  joined.shape[axis] = 0;
  DType dtype = parts[0].dtype();
  for (const Tensor& part : parts) {
    Shape expected = joined.shape;
    if (part.rank() == expected.size()) expected[axis] = part.shape()[axis];
    if (part.shape() != expected) {
      fail(op, "shapes ", parts[0].shape(), " and ", part.shape(), " may differ only along axis ", axis);
    }
    if (part.dtype() != dtype) dtype = std::max(dtype, common_dtype(op, parts[0], part));
    joined.regions.push_back(whole(part.rank()));
    joined.regions.back().start[axis] = joined.shape[axis];
    joined.shape[axis] += part.shape()[axis];
    detail::check_shape(op, joined.shape, dtype);
  }
  detail::Tensors converted;
  for (const Tensor& part : parts) converted.push_back(as_dtype(part, dtype));
  return call_all(make_op<Embed<linear_traits>>(std::move(joined)), converted)[0];
}

}  // namespace

Located ops::locate(const Array& x, const Region& region) {
  Located part{x.strides};
  for (Index axis = 0; axis < x.rank(); ++axis) {
    part.offset += region.start[axis] * x.strides[axis];
    part.strides[axis] *= region.step[axis];
  }
  return part;
}

Tensor ops::extract(const Tensor& x, const Shape& shape, const Region& region, Index overshoot) {
  return call(make_op<Slice>(SliceSettings{shape, region, overshoot}), x);
}

Tensor ops::embed(const Shape& shape, const Strides& like, std::span<const Tensor> parts,
                  std::span<const Region> regions) {
  EmbedSettings settings{shape,
                         {regions.begin(), regions.end()},
                         are_slabs(shape, parts, regions),
                         kernels::memory_order(shape, like)};
  return call_all(make_op<Embed<embed_traits>>(std::move(settings)), parts)[0];
}

Tensor ops::paste(const Tensor& x, const Tensor& part, const Region& region) {
  return call(make_op<Paste>(region), x, part);
}

ops::Stretch ops::resolve_slice(std::string_view op, Index length, std::optional<Index> start,
                                std::optional<Index> stop, Index step) {
  if (step == 0) fail(op, "the step is 0; give a positive or negative one");
  step = std::clamp(step, -length - 1, length + 1);
  const Index low = step > 0 ? 0 : -1;
  const Index high = length + low;
  Index overshoot = 0;
  const auto position = [&](Index given) {
    constexpr Index endless = Index{1} << 30;  // Such a bound stands for none.
    if (length > 0 && given > -endless && given < endless && std::abs(given) > length)
      overshoot = std::max(overshoot, kernels::ceil_div(std::abs(given), length));
    return std::clamp(given < 0 ? given + length : given, low, high);
  };
  const Index first = start ? position(*start) : step > 0 ? low : high;
  const Index last = stop ? position(*stop) : step > 0 ? high : low;
  const Index count = std::max<Index>((last - first + step - (step > 0 ? 1 : -1)) / step, 0);
  return {count == 0 ? 0 : first, count <= 1 ? 1 : step, count, overshoot};
}

Tensor slice(const Tensor& x, Index axis, std::optional<Index> start, std::optional<Index> stop, Index step) {
  axis = axis_of("slice", axis, x);
  const Stretch stretch = resolve_slice("slice", x.shape()[axis], start, stop, step);
  SliceSettings part{x.shape(), whole(x.rank()), stretch.overshoot};
  part.shape[axis] = stretch.count;
  part.region.start[axis] = stretch.start;
  part.region.step[axis] = stretch.step;
  return call(make_op<Slice>(part), x);
}

Tensor contiguous(const Tensor& x) { return call(the_op<Contiguous>(), x); }

Tensor concatenate(std::span<const Tensor> parts, Index axis) {
  if (parts.empty()) fail("concatenate", "it needs at least one tensor");
  return join("concatenate", parts, axis_of("concatenate", axis, parts[0]));
}

Tensor stack(std::span<const Tensor> parts, Index axis) {
  if (parts.empty()) fail("stack", "it needs at least one tensor");
  axis = axis_among("stack", axis, parts[0].rank() + 1, parts[0].shape());
  detail::Tensors rows;
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape())
      fail("stack", "shapes ", parts[0].shape(), " and ", part.shape(), " differ; they must be equal");
    rows.push_back(expand_dims(part, axis));
  }
  return join("stack", rows, axis);
}

}  // namespace xg
