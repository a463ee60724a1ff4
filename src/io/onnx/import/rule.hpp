// A rule computes one ONNX op with xgrad's public ops, so every transform works on an imported model.
#pragma once
#include "io/onnx/model.hpp"
#include "ops/common.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/index.hpp"

namespace xg::io::onnx {

/// What flows along an edge of a graph.
struct Value {
  Value() = default;
  /// A rule's result. It takes the `type` of the first input that has its dtype.
  Value(Tensor elements) : tensor(std::move(elements)) {}
  /// Converts the elements, as ONNX's Cast does.
  Value(const Tensor& elements, DType element_type);

  Tensor tensor;                                          ///< Always in a dtype that computes,
  std::optional<DType> type{};                            ///< while the model may mean a narrower one.
  std::shared_ptr<const std::vector<Tensor>> sequence{};  ///< In place of `tensor`.
  bool fixed = false;  ///< It depends only on constants and shapes, and its elements exist now.
};
using Values = std::vector<Value>;

/// The dtype in which a stored one computes.
DType widened(DType dtype);

struct Step;

/// One call of a rule.
class Call {
 public:
  Call(const Step& step, Values& frame, Index version) : opset(version), step_(step), frame_(frame) {}

  const Index opset;

  /// Counts the inputs that are left out too.
  Index size() const;
  bool has(Index i) const;
  const Value& value(Index i) const;
  const Tensor& operator[](Index i) const;
  /// Empty if it is left out.
  Tensor optional(Index i) const { return has(i) ? (*this)[i] : Tensor(); }
  std::vector<Tensor> tensors() const;
  /// The elements of an input, of which there may be at most two for each axis.
  Integers read(Index i) const;

  Index output_count() const;
  bool wants(Index output) const;

  // Attributes. With no `usual` value, one that is missing is an Error.
  bool has(std::string_view name) const { return find(name) != nullptr; }
  template <class T>
  const T& attribute(std::string_view name) const {
    const T* found = std::get_if<T>(find(name));
    if (found == nullptr) fail("its attribute ", name, " is missing or has the wrong type");
    return *found;
  }
  Index integer(std::string_view name) const { return attribute<Index>(name); }
  Index integer(std::string_view name, Index usual) const { return has(name) ? integer(name) : usual; }
  bool flag(std::string_view name, bool usual = false) const { return integer(name, usual ? 1 : 0) != 0; }
  double real(std::string_view name, double usual) const {
    return has(name) ? attribute<double>(name) : usual;
  }
  DType dtype(std::string_view name, DType usual) const;
  /// One of the `supported` words, and by default the first.
  std::string_view word(std::string_view name, std::initializer_list<std::string_view> supported) const;
  /// A list that is an attribute in older opsets and an input in newer ones. It is empty if it is neither.
  Integers list(std::string_view name, std::optional<Index> input = {}) const;
  /// The attribute "axis", as a position among `rank` axes.
  Index axis(Index rank, Index usual) const { return position(integer("axis", usual), rank); }
  Index position(Index axis, Index rank) const;

  /// Runs the graph in an attribute.
  Values run(std::string_view name, Values inputs) const;

  /// The plan puts the node's name in front.
  template <class... Parts>
  [[noreturn]] static void fail(const Parts&... parts) {
    std::ostringstream message;
    (message << ... << parts);
    throw Error(message.str());
  }

 private:
  const Attribute* find(std::string_view name) const;

  const Step& step_;
  Values& frame_;
};

struct Rule {
  /// What an op does with an input.
  enum Use : char {
    operand = 'x',
    setting = 'k',    ///< A stored tensor here is not a weight.
    host = 'h',       ///< Likewise, and the rule reads its elements.
    statistic = 'b',  ///< A stored tensor here is a buffer.
    shape = 's',      ///< Only its shape counts.
  };
  struct Function {
    Function(Tensor (*f)(const Tensor&)) : unary(f) {}
    Function(Tensor (*f)(const Call&)) : single(f) {}
    Function(Values (*f)(const Call&)) : general(f) {}
    Values operator()(const Call& in) const;

    Tensor (*unary)(const Tensor&) = nullptr;
    Tensor (*single)(const Call&) = nullptr;
    Values (*general)(const Call&) = nullptr;
  };

  std::string_view op;
  /// A Use for each input. Those after a '|' may be left out, and a '*' stands for any more operands.
  std::string_view inputs;
  /// All that it knows, between spaces. Any other is refused, so that none is silently ignored.
  std::string_view attributes;
  Function compute;
  bool is_foldable = true;  ///< Fixed inputs give fixed outputs: it draws nothing and runs no graph.

  /// Nothing, beyond the last input.
  std::optional<Use> use_of(std::size_t input) const;
  std::size_t required_inputs() const;
  bool knows(std::string_view attribute) const;
};
using Rules = std::span<const Rule>;

/// Null for an op that is not supported.
const Rule* find_rule(std::string_view op);

Rules control_rules();
Rules indexing_rules();
Rules layer_rules();
Rules pointwise_rules();
Rules recurrent_rules();
Rules reduction_rules();
Rules resampling_rules();
Rules shape_rules();
Rules window_rules();

// What the families of rules share.

/// A vector, shaped to broadcast along one of `rank` axes.
Tensor along(Index axis, Index rank, const Tensor& x);
Shape axes_from(Index first, const Tensor& x);
/// Cuts an axis into parts of these lengths, which fill it.
std::vector<Tensor> parts_of(const Tensor& x, Index axis, const Integers& sizes);
/// The axes before `axis` as rows, and the others as columns.
Tensor as_matrix(const Tensor& x, Index axis);
/// Applies softmax, or one of its kin, as the call's opset means it.
Tensor over_classes(const Call& in, const Tensor& x, Tensor (*f)(const Tensor&, Index));

}  // namespace xg::io::onnx
