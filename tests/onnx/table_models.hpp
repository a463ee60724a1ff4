// The entries of the table of ops, as functions to export.
#pragma once
#include "../ops/table.hpp"
#include "xgrad/derivatives.hpp"
#include "xgrad/onnx.hpp"
#include "xgrad/pointwise.hpp"
#include "xgrad/reductions.hpp"

namespace xg::table {

struct TableModel {
  const Entry& entry;
  bool is_gradient;

  std::string name() const { return std::string(entry.name) + (is_gradient ? "/gradient" : ""); }

  /// The entry's results, or the gradients of their squares.
  Tensors operator()(const Tensors& x) const {
    if (!is_gradient) return entry.function(x);
    const Graph graph;
    Tensors inputs;
    for (const Tensor& input : x) inputs.push_back(input * true);  // Each is then used.
    Tensor total = scalar(0.0F);
    for (const Tensor& y : entry.function(inputs)) total += sum(square(cast(y, DType::f32)));
    Tensors gradients{total};
    for (const Tensor& input : x) {
      if (is_differentiable(input.dtype())) gradients.push_back(graph.grad(total, input));
    }
    return gradients;
  }

  /// Its rows may vary.
  void save(const std::filesystem::path& path, DType dtype) const {
    std::vector<VaryingAxis> varying;
    for (Index i = 0; i < std::ssize(entry.inputs); ++i) {
      for (Index axis = 0; axis < entry.inputs[i].shape.size(); ++axis) {
        if (entry.inputs[i].shape[axis] == n) varying.push_back({i, axis});
      }
    }
    save_onnx(path, {.varying = varying}, *this, inputs_of(entry, 1, dtype));
  }
};

inline std::vector<TableModel> table_models() {
  std::vector<TableModel> models;
  for (const Family* family : families()) {
    for (const Entry& entry : family->entries) {
      if (entry.traits.random || entry.traits.reads_host) continue;
      models.push_back({entry, false});
      // A diagonal is as long as the shorter axis, so its rows cannot vary.
      if (entry.name != "diagonal") models.push_back({entry, true});
    }
  }
  return models;
}

}  // namespace xg::table
