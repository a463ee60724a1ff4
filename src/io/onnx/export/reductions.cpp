#include <bit>

#include "io/onnx/export/writer.hpp"
#include "kernels/cpu/scan.hpp"
#include "ops/settings.hpp"

namespace xg::io::onnx {
namespace {

using ops::settings_of;

Names reduced(const Site& call, std::string op, const ops::Reduced& over) {
  Writer& w = call.writer;
  const std::string x = w.cast(call.in[0], call.out[0].dtype);
  Integers axes;
  for (Index axis = 0; axis < call.in[0].rank(); ++axis) {
    if (kernels::has_axis(over.axes, axis)) axes.push_back(axis);
  }
  if (axes.empty()) return {op == "ReduceL2" ? w.add("Abs", {x}) : x};
  if (op == "ReduceSum")
    return {w.add(std::move(op), {x, w.integers(axes)}, {{"keepdims", Index{over.keepdims}}})};
  return {w.add(std::move(op), {x}, {{"axes", axes}, {"keepdims", Index{over.keepdims}}})};
}

Names extreme(const Site& call, const ops::ExtremeSettings& settings) {
  if (call.in[0].dtype() <= DType::u8) return call.on_int32();
  const std::string which = settings.kind == kernels::Reduction::max ? "Max" : "Min";
  if (!call.op->name().starts_with("arg")) return reduced(call, "Reduce" + which, settings.over);
  return {call.writer.add(
      "Arg" + which, {call.in[0].name},
      {{"axis", Index{std::countr_zero(settings.over.axes)}}, {"keepdims", Index{settings.over.keepdims}}})};
}

Names ordered(const Site& call, const ops::OrderSettings& order) {
  if (call.in[0].dtype() <= DType::u8) return call.on_int32();
  Writer& w = call.writer;
  return {w.add("TopK", {call.in[0].name, w.integers({order.kept})}, {{"largest", Index{order.descending}}},
                2)[1]};
}

/// The setting says whether the result is a logarithm.
Names softmax_or_backward(const Site& call, bool logarithm) {
  if (call.is("softmax") || call.is("log_softmax"))
    return {call.writer.add(logarithm ? "LogSoftmax" : "Softmax", call.input_names())};
  if (!call.is("softmax_backward") && !call.is("log_softmax_backward")) return {};
  return call.compose([&](const std::vector<Tensor>& in) {
    const Tensor& g = in[0];
    const Tensor& y = in[1];
    const Tensor total = sum(logarithm ? g : g * y, -1, {.keepdims = true});
    return std::vector{logarithm ? g - (exp(y) * total) : y * (g - total)};
  });
}

}  // namespace

Names translate_reduction(const Site& call) {
  const Op& op = *call.op;
  if (const auto* total = settings_of<ops::SumSettings>(op))
    return reduced(call, total->count ? "ReduceMean" : "ReduceSum", total->over);
  if (const auto* settings = settings_of<ops::ExtremeSettings>(op)) return extreme(call, *settings);
  if (const auto* order = settings_of<ops::OrderSettings>(op)) return ordered(call, *order);
  if (const auto* logarithm = settings_of<bool>(op)) return softmax_or_backward(call, *logarithm);
  if (const auto* over = settings_of<ops::Reduced>(op);
      over != nullptr && (call.is("prod") || call.is("norm")))
    return reduced(call, call.is("prod") ? "ReduceProd" : "ReduceL2", *over);
  if (const auto* scan = settings_of<kernels::Scan>(op); scan != nullptr && call.is("cumsum"))
    return {call.writer.add("CumSum", {call.in[0].name, call.writer.constant(scalar(scan->axis))},
                            {{"reverse", Index{scan->backwards}}})};
  return {};
}

}  // namespace xg::io::onnx
