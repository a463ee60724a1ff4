// Views, slices and gathers.
#include <algorithm>
#include <limits>

#include "io/onnx/export/writer.hpp"
#include "ops/settings.hpp"
#include "ops/slicing.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/index.hpp"

namespace xg::io::onnx {
namespace {

using ops::settings_of;
using X = const std::vector<Tensor>&;

Names view(const Site& call, const Shape& setting) {
  if (call.is("reshape")) return {call.writer.reshape(call.in[0], setting)};
  if (call.is("broadcast_to")) return {call.writer.expand(call.in[0], setting)};
  if (!call.is("transpose") || setting.empty()) return {};
  return {
      call.writer.add("Transpose", {call.in[0].name}, {{"perm", Integers(setting.begin(), setting.end())}})};
}

Names sliced(const Site& call, const ops::SliceSettings& part) {
  const Term& x = call.in[0];
  if (x.rank() == 0) return {x.name};
  constexpr Index far = std::numeric_limits<Index>::max();
  const auto& [start, step] = part.region;
  Shape axes, ends, starts_from_end, ends_from_end;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    const Index length = x.shape()[axis];
    const Index end = start[axis] + (part.shape[axis] * step[axis]);
    axes.push_back(axis);
    ends.push_back(end < 0 ? -far : end);
    starts_from_end.push_back(start[axis] - length);
    ends_from_end.push_back(end < 0 ? -far : end >= length ? far : end - length);
  }
  Writer& w = call.writer;
  w.overshoot = std::max(w.overshoot, part.overshoot);
  return {w.add("Slice", {x.name, w.integers(start, starts_from_end), w.integers(ends, ends_from_end),
                          w.integers(axes), w.integers(step)})};
}

bool is_dense(const Region& region) { return std::ranges::count(region.step, 1) == region.step.size(); }

Names pasted(const Site& call, const Region& region) {
  const Term& x = call.in[0];
  const Term& part = call.in[1];
  if (x.rank() == 0) return {part.name};
  if (!x.repeated.empty() && is_dense(region)) {
    Shape pads = region.start;
    for (Index axis = 0; axis < x.rank(); ++axis)
      pads.push_back(x.shape()[axis] - region.start[axis] - part.shape()[axis]);
    return {call.writer.add("Pad", {part.name, call.writer.integers(pads), x.repeated})};
  }
  return call.compose([&](X in) {
    const Tensor places = ops::extract(reshape(arange(in[0].size()), x.shape()), part.shape(), region);
    return std::vector{reshape(flatten(in[0]).at(flatten(places)).set(flatten(in[1])), x.shape())};
  });
}

Names embedded(const Site& call, const ops::EmbedSettings& whole) {
  if (!whole.tiles || !std::ranges::all_of(whole.regions, is_dense)) {
    return call.compose([&](X parts) {
      Tensor total;
      for (std::size_t i = 0; i < parts.size(); ++i) {
        const Tensor placed =
            ops::paste(broadcast_to(ops::as_dtype("embed", 0, parts[i].dtype()), whole.shape), parts[i],
                       whole.regions[i]);
        total = i == 0 ? placed : total + placed;
      }
      return std::vector{total};
    });
  }
  Index axis = whole.shape.size();
  for (const Term& part : call.in)
    axis = std::min<Index>(axis, std::ranges::mismatch(whole.shape, part.shape()).in1 - whole.shape.begin());
  if (axis == whole.shape.size()) return {call.in[0].name};
  std::multimap<Index, std::string> by_start;
  for (std::size_t i = 0; i < call.in.size(); ++i)
    by_start.emplace(whole.regions[i].start[axis], call.in[i].name);
  Names parts;
  for (const auto& [start, name] : by_start) parts.push_back(name);
  return {call.writer.add("Concat", parts, {{"axis", axis}})};
}

Names gathered(const Site& call, Index axis) {
  Writer& w = call.writer;
  const Term& table = call.in[0];
  const Term& indices = call.in[1];
  if (indices.layout.size == indices.shape()[axis])
    return {w.add("Gather", {table.name, w.reshape(indices, {indices.layout.size})}, {{"axis", axis}})};
  Shape widened = call.out[0].shape;
  widened[axis] = table.shape()[axis];
  return {w.add("GatherElements", {w.expand(table, widened), w.expand(indices, call.out[0].shape)},
                {{"axis", axis}})};
}

Names scattered(const Site& call, const ops::ScatterSettings& how) {
  const Index axis = how.lookup.axis;
  Shape widened = call.in[2].shape();
  widened[axis] = call.in[0].shape()[axis];
  if (widened != call.in[0].shape()) {
    // Several rows go to one.
    if (how.combine != kernels::Combine::add) return {};
    return call.compose([&](X in) {
      const Tensor apart = scatter_add(zeros(widened, in[0].dtype()), axis, in[1], in[2]);
      return std::vector{in[0] + ops::as_dtype(ops::sum_to(apart, in[0].shape()), in[0].dtype())};
    });
  }
  const std::string indices = call.writer.expand(call.in[1], call.in[2].shape());
  return {call.writer.add(
      "ScatterElements", {call.in[0].name, indices, call.in[2].name},
      {{"axis", axis}, {"reduction", how.combine == kernels::Combine::add ? "add" : "none"}})};
}

}  // namespace

Names translate_arranging(const Site& call) {
  const Op& op = *call.op;
  if (const auto* shape = settings_of<Shape>(op)) return view(call, *shape);
  if (const auto* part = settings_of<ops::SliceSettings>(op)) return sliced(call, *part);
  if (const auto* region = settings_of<Region>(op)) return pasted(call, *region);
  if (const auto* whole = settings_of<ops::EmbedSettings>(op)) return embedded(call, *whole);
  if (const auto* lookup = settings_of<kernels::Lookup>(op)) return gathered(call, lookup->axis);
  if (const auto* how = settings_of<ops::ScatterSettings>(op)) return scattered(call, *how);
  // ONNX has no layouts, and no way to check values.
  const bool is_check =
      settings_of<ops::Demand>(op) != nullptr || (settings_of<Index>(op) != nullptr && call.is("embedding"));
  if (is_check || (call.is("contiguous") && op.traits().form == ops::Form::linear)) return {call.in[0].name};
  return {};
}

}  // namespace xg::io::onnx
