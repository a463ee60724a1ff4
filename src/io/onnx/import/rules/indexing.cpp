#include "io/onnx/import/rule.hpp"

namespace xg::io::onnx {
namespace {

Tensor gathered(const Call& in) {
  const Index axis = in.axis(in[0].rank(), 0);
  if (!in.value(1).fixed || in[1].rank() > 0) return take(in[0], in[1], axis);
  // A known position needs no copy.
  std::vector<Subscript> subscripts(axis, all);
  subscripts.emplace_back(in[1].item<Index>());
  return index(in[0], subscripts);
}

Index element_axis(const Call& in) {
  if (in[1].rank() != in[0].rank())
    in.fail("indices ", in[1].shape(), " lack the rank of shape ", in[0].shape());
  return in.axis(in[0].rank(), 0);
}

/// Along the other axes the indices may cover only the start of the table.
Tensor gathered_elements(const Call& in) {
  const Index chosen = element_axis(in);
  Tensor table = in[0];
  for (Index axis = 0; axis < table.rank(); ++axis) {
    if (axis != chosen && table.size(axis) > in[1].size(axis))
      table = slice(table, axis, 0, in[1].size(axis));
  }
  return take_along_axis(table, in[1], chosen);
}

Tensor scattered(const Call& in, std::vector<Subscript> subscripts) {
  const At places(in[0], std::move(subscripts));
  return in.word("reduction", {"none", "add"}) == "add" ? places.add(in[2]) : places.set(in[2]);
}

/// Counts along each of the first `count` axes of `shape`.
std::vector<Subscript> positions_in(const Shape& shape, Index count) {
  std::vector<Subscript> subscripts;
  for (Index axis = 0; axis < count; ++axis)
    subscripts.emplace_back(along(axis, shape.size(), arange(shape[axis])));
  return subscripts;
}

Tensor scattered_elements(const Call& in) {
  const Index axis = element_axis(in);
  std::vector<Subscript> subscripts = positions_in(in[1].shape(), in[1].rank());
  subscripts[axis] = in[1];
  return scattered(in, std::move(subscripts));
}

/// The last axis of the indices holds coordinates, which follow those of the shared leading axes.
std::vector<Subscript> coordinates(const Call& in) {
  const Index shared = in.integer("batch_dims", 0);
  const Index last = in[1].rank() - 1;
  if (shared < 0 || shared > last || in[1].size(last) == 0 || shared + in[1].size(last) > in[0].rank())
    in.fail("indices ", in[1].shape(), " do not fit shape ", in[0].shape());
  std::vector<Subscript> subscripts = positions_in(in[1].shape().sub(0, last), shared);
  for (const Tensor& coordinate : unstack(in[1], last)) subscripts.emplace_back(coordinate);
  return subscripts;
}

Values encoded(const Call& in) {
  const auto depth = in[1].item<Index>();
  const Index axis = in.axis(in[0].rank() + 1, -1);
  const Tensor labels = expand_dims(ops::as_dtype(in[0], DType::i64), axis);
  const Tensor is_on = where(labels < 0, labels + depth, labels) == along(axis, labels.rank(), arange(depth));
  return {{where(is_on, in[2](1), in[2](0)), in.value(2).type.value()}};
}

Tensor compressed(const Call& in) {
  return take(in[0], nonzero(in[1])[0], in.has("axis") ? std::optional(in.integer("axis")) : std::nullopt);
}

Tensor reversed_within_lengths(const Call& in) {
  const Index rank = in[0].rank();
  const Index time = in.position(in.integer("time_axis", 0), rank);
  const Tensor steps = along(time, rank, arange(in[0].size(time)));
  const Tensor lengths = along(in.position(in.integer("batch_axis", 1), rank), rank, in[1]);
  const Tensor sources = where(steps < lengths, lengths - 1 - steps, steps);
  return take_along_axis(in[0], broadcast_to(sources, in[0].shape()), time);
}

}  // namespace

Rules indexing_rules() {
  static const Rule rules[]{
      {"Gather", "xx", "axis", gathered},
      {"GatherElements", "xx", "axis", gathered_elements},
      {"GatherND", "xx", "batch_dims", +[](const Call& in) { return index(in[0], coordinates(in)); }},
      {"Scatter", "xxx", "axis", scattered_elements},
      {"ScatterElements", "xxx", "axis reduction", scattered_elements},
      {"ScatterND", "xxx", "reduction", +[](const Call& in) { return scattered(in, coordinates(in)); }},
      {"OneHot", "xhk", "axis", encoded},
      {"Compress", "xh", "axis", compressed},
      {"NonZero", "h", "", +[](const Call& in) { return Values{{stack(nonzero(in[0])), DType::i64}}; }},
      {"ReverseSequence", "xx", "batch_axis time_axis", reversed_within_lengths},
  };
  return rules;
}

}  // namespace xg::io::onnx
