#include "table.hpp"

#include <algorithm>
#include <cmath>

#include "xgrad/pointwise.hpp"

namespace xg::table {
namespace {

std::vector<const Family*>& registry() {
  static std::vector<const Family*> all;
  return all;
}

Shape with_rows(Shape shape, Index rows) {
  std::ranges::replace(shape, n, rows);
  return shape;
}

Tensor filled(const Spec& spec, Index rows, Index stream, DType dtype) {
  const Shape shape = with_rows(spec.shape, rows);
  std::vector<double> elements(shape.product());
  for (Index i = 0; i < std::ssize(elements); ++i) {
    const double value = spec.low + ((spec.high - spec.low) * noise(stream, i));
    elements[i] = spec.kind == Spec::Kind::real ? static_cast<float>(value) : std::floor(value);
  }
  if (spec.kind != Spec::Kind::real) dtype = spec.kind == Spec::Kind::mask ? DType::boolean : DType::i64;
  return stop_gradient(cast(adopt(std::move(elements), shape), dtype));
}

}  // namespace

Spec real(const Shape& shape, double low, double high) { return {Spec::Kind::real, shape, low, high}; }
Spec positive(const Shape& shape) { return real(shape, 0.5, 3); }
Spec integers(const Shape& shape, Index low, Index high) {
  return {Spec::Kind::integer, shape, static_cast<double>(low), static_cast<double>(high)};
}
Spec mask(const Shape& shape) { return {Spec::Kind::mask, shape, 0, 2}; }

Results::Results(const Tensor& only) : Tensors{only} {}
Results::Results(const Tensors& several) : Tensors(several) {}
Results::Results(std::initializer_list<Tensor> several) : Tensors(several) {}

Family::Family(std::string_view family_name, std::initializer_list<Entry> family_entries)
    : name(family_name), entries(family_entries) {
  registry().push_back(this);
}

const std::vector<const Family*>& families() { return registry(); }

bool has_rows(const Entry& entry) {
  return std::ranges::any_of(entry.inputs,
                             [](const Spec& in) { return std::ranges::count(in.shape, n) > 0; });
}

Index many_rows(const Entry& entry) {
  constexpr Index elements = 40'000;
  const auto fits = [&](Index rows) {
    return std::ranges::all_of(
        entry.inputs, [&](const Spec& in) { return with_rows(in.shape, rows).product() < elements; });
  };
  Index rows = few_rows;
  while (has_rows(entry) && fits(rows)) rows += 1 + (rows / 8);
  return rows;
}

double noise(Index stream, Index position) {
  auto bits = static_cast<std::uint64_t>((stream << 32) + position + 1);
  for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 31) * 0x9E3779B97F4A7C15;
  return static_cast<double>(bits >> 40) * 0x1p-24;
}

Tensors inputs_of(const Entry& entry, Index rows, DType dtype, Index first_stream) {
  Tensors inputs;
  for (const Spec& spec : entry.inputs) inputs.push_back(filled(spec, rows, first_stream++, dtype));
  return inputs;
}

Tensors weights_for(const Tensors& outputs) {
  constexpr Index first_stream = 100;
  Tensors weights;
  for (const Tensor& y : outputs) {
    const Index stream = first_stream + std::ssize(weights);
    weights.push_back(is_differentiable(y.dtype()) ? filled(real(y.shape(), -1, 1), 0, stream, y.dtype())
                                                   : Tensor());
  }
  return weights;
}

}  // namespace xg::table
