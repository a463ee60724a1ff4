// Turns recorded calls into ONNX nodes, for inputs of one size.
//
// A translation puts every size in a Constant, never in an attribute, and chooses its nodes by nothing that
// varies with a size. The graphs for different sizes then differ only in their Constants: see varying.hpp.
#pragma once
#include "io/onnx/model.hpp"
#include "xgrad/op.hpp"

namespace xg::io::onnx {

inline constexpr Index exported_opset = 17;

/// A value of the graph.
struct Term {
  std::string name;
  Array layout;            ///< With no data.
  Tensor constant{};       ///< If it is one.
  std::string repeated{};  ///< If it is one number broadcast: the name of that.

  const Shape& shape() const { return layout.shape; }
  Index rank() const { return layout.rank(); }
  DType dtype() const { return layout.dtype; }
};
using Terms = std::vector<Term>;

class Writer {
 public:
  explicit Writer(const State& names);

  /// Records `f` and writes its calls. Returns the names of its results.
  Names write(const TensorFunction& f, const Terms& arguments);

  std::string add(std::string op, Names inputs, Attributes attributes = {});
  Names add(std::string op, Names inputs, Attributes attributes, Index outputs);
  std::string constant(const Tensor& value);
  /// Each of the `alternatives` means the same to the reading op, and may stay the same as sizes vary.
  std::string integers(const Shape& values, const Shape& alternatives = {});

  std::string cast(const Term& x, DType dtype);
  std::string reshape(const Term& x, const Shape& shape);
  std::string expand(const Term& x, const Shape& shape);

  /// The graph of what its outputs need. It is an Error if that includes an op with no translation.
  Graph finish(std::vector<OnnxPort> inputs, std::vector<OnnxPort> outputs, const Names& results);

  Index overshoot = 0;  ///< The largest of any slice. See `ops::Stretch`.

 private:
  std::string weight(const Variable& variable);

  // By Variable, and so in the order in which those were made.
  std::map<std::uint64_t, std::string> given_names_;
  std::map<std::uint64_t, Initializer> weights_;
  std::vector<Node> nodes_;
};

/// One recorded call.
struct Site {
  Writer& writer;
  const OpHandle& op;
  Terms in;
  std::vector<Array> out;

  bool is(std::string_view name) const { return op->name() == name; }
  Names input_names() const;
  /// Writes an op that has no twin in ONNX as other ops of xgrad.
  Names compose(const TensorFunction& f) const { return writer.write(f, in); }
  /// ONNX has few ops for bool or uint8, so such a call is made on int32.
  Names on_int32(std::size_t first_operand = 0) const;
};

// Each gives the names of the first outputs of a call, or none if it does not know the op.
Names translate_pointwise(const Site& call);
Names translate_arranging(const Site& call);
Names translate_reduction(const Site& call);
Names translate_layer(const Site& call);

}  // namespace xg::io::onnx
