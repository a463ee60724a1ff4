// What an op is. docs/custom-ops.md walks through writing one.
#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "xgrad/tensor.hpp"

namespace xg {

class Op;
using OpHandle = std::shared_ptr<const Op>;

namespace detail {
class Outputs;
using Arrays = std::span<Array* const>;
[[noreturn]] void fail_position(const Op& op, std::string_view what, Index position, Index count);

void check_view_dtype(std::string_view op, DType actual, DType expected);
/// Checks that `array` holds `expected_dtype` and is row-major.
void check_view(std::string_view op, const Array& array, DType expected_dtype);

inline const Array& element(const Op& op, std::string_view what, Arrays arrays, Index position) {
  if (static_cast<std::size_t>(position) >= arrays.size()) [[unlikely]] {
    fail_position(op, what, position, std::ssize(arrays));
  }
  return *arrays[static_cast<std::size_t>(position)];
}
}  // namespace detail

/// Where an op checks its operands and declares its outputs. The elements may not exist yet.
class InferContext {
 public:
  InferContext(const Op& op, detail::Arrays inputs, detail::Outputs& outputs)
      : op_(op), inputs_(inputs), outputs_(outputs) {}

  Index input_count() const { return std::ssize(inputs_); }
  /// The shape, dtype and strides of an operand.
  const Array& input(Index i) const { return detail::element(op_, "input", inputs_, i); }

  void add_output(const Shape& shape, DType dtype);
  /// An output whose dense strides the op chooses. It is written through `output_array`.
  void add_output(const Shape& shape, DType dtype, const Strides& strides);
  /// Makes the op's only output a view of input 0. `compute` is not called.
  void add_view(const Shape& shape, const Strides& strides);
  /// A view that starts `offset` elements on. One compiled program serves every offset.
  void add_view(const Shape& shape, const Strides& strides, Index offset);

 private:
  const Op& op_;
  detail::Arrays inputs_;
  detail::Outputs& outputs_;
};

/// An op's operands and the outputs that the engine allocated. All are valid until `compute` returns.
class ComputeContext {
 public:
  ComputeContext(const Op& op, detail::Arrays inputs, detail::Arrays outputs, detail::Arrays written = {},
                 Index first_row = 0)
      : op_(op), inputs_(inputs), outputs_(outputs), written_(written), first_row_(first_row) {}

  Index input_count() const { return std::ssize(inputs_); }
  Index output_count() const { return std::ssize(outputs_); }
  /// Where this piece starts along input 0's cut axis, if the call was cut (see `Cut`), and otherwise 0.
  Index first_row() const { return first_row_; }

  /// A read-only xtensor view.
  template <class T>
  auto input(Index i) const;
  /// A writable xtensor view of a mutable Input. The Variable changes when `compute` returns.
  template <class T>
  auto input_mut(Index i) const;
  /// A writable xtensor view. Its elements start undefined.
  template <class T>
  auto output(Index i) const;

  // The same three as a row-major std::mdspan, which mdspan.hpp defines. The operand must have `rank` axes.
  template <class T, std::size_t rank>
  auto input_span(Index i) const;
  template <class T, std::size_t rank>
  auto input_mut_span(Index i) const;
  template <class T, std::size_t rank>
  auto output_span(Index i) const;

  // The memory behind those views, for an op that calls a kernel. An input may have any strides.
  const Array& input_array(Index i) const { return detail::element(op_, "input", inputs_, i); }
  std::span<const Array* const> input_arrays() const { return inputs_; }
  const Array& input_mut_array(Index i) const;
  const Array& output_array(Index i) const { return detail::element(op_, "output", outputs_, i); }

 private:
  /// Input `i`, or a row-major copy that lives as long as this context.
  const Array& pack_input(Index i) const;

  mutable std::vector<Tensor> packed_inputs_;
  const Op& op_;
  detail::Arrays inputs_, outputs_;
  detail::Arrays written_;  // By input, and null for an immutable one.
  Index first_row_;
};

/// How a call can be computed a few rows at a time: for each operand, the axis that counts its rows.
/// `compile` then takes each piece through many ops while it is in cache, and gives each core its own.
struct Cut {
  /// Every piece reads all of such an input. Such an output is the sum of what the pieces give.
  static constexpr Index whole = -1;
  Shape inputs, outputs;
};

/// Where a part lies in a tensor: along each axis, its first position and its step.
struct Region {
  Shape start, step;
  bool operator==(const Region&) const = default;
};

/// One recorded call of an op, as its derivative rule sees it.
class GradientContext {
 public:
  Index input_count() const;
  /// The value that the forward pass saw.
  const Tensor& input(Index i) const;
  Tensor output(Index i) const;

  /// The gradient that arrived at an output, or zeros if none did.
  const Tensor& output_grad(Index i);
  bool has_output_grad(Index i) const;

  /// Whether a gradient is wanted for an input. Each one that is must be set.
  bool needs_grad(Index i) const;
  /// The engine sums `gradient` over the axes along which the input was broadcast, and casts it.
  /// Gradients given for the same input add up.
  void set_input_grad(Index i, Tensor gradient) { set(i, std::move(gradient), nullptr); }
  /// For a gradient that is zero outside one part of the input. Many parts cost no more than one.
  void set_input_grad(Index i, Tensor gradient, const Region& part) { set(i, std::move(gradient), &part); }
  /// Says that the outputs do not vary with an input, which spares the work of passing zeros on.
  void set_zero_grad(Index i) {
    if (needs_grad(i)) deliver(i, {}, nullptr);
  }

 protected:
  GradientContext(detail::Value& node, std::span<const std::int32_t> slots, std::span<Tensor> output_grads)
      : node_(node), slots_(slots), output_grads_(output_grads) {}
  ~GradientContext() = default;
  /// Takes a gradient that is wanted. An empty one stands for zero.
  virtual void deliver(Index i, Tensor gradient, const Region* part) = 0;
  void set(Index i, Tensor gradient, const Region* part);

  detail::Value& node_;
  std::span<const std::int32_t> slots_;  // By input, and negative where no gradient is wanted.
  std::span<Tensor> output_grads_;
};

/// One call of an op under `vmap`. Batched inputs, and all outputs, have the batch as axis 0.
class BatchContext {
 public:
  BatchContext(const detail::Value& node, std::span<const Tensor> inputs, Index size)
      : node_(node), inputs_(inputs), size_(size) {}

  Index batch_size() const { return size_; }
  Index input_count() const { return std::ssize(inputs_); }
  bool is_batched(Index i) const { return input(i).rank() > row_shape(i).size(); }
  const Tensor& input(Index i) const;
  /// The input with a batch axis whether or not it had one.
  Tensor batched_input(Index i) const;
  /// The shape of an input, or of an output, for one row of the batch.
  const Shape& row_shape(Index i) const;
  const Shape& output_row_shape(Index i) const;

  /// Calls the same op on other operands.
  std::vector<Tensor> call_again(std::span<const Tensor> inputs) const;
  std::vector<Tensor> call_again(std::initializer_list<Tensor> inputs) const {
    return call_again(std::span(inputs.begin(), inputs.size()));
  }

 private:
  const detail::Value& node_;
  std::span<const Tensor> inputs_;
  Index size_;
};

/// What an op can promise, to save time and memory. The defaults promise nothing.
struct OpTraits {
  /// How the outputs depend on the floating-point inputs, which gives forward mode its rule.
  enum class Form : std::uint8_t {
    general,
    pointwise,  ///< Each output element depends on the inputs' elements at its own position.
    linear,     ///< Linear in all of them together.
    bilinear,   ///< Linear in input 0 and in input 1, with any others added on.
  };
  /// Whose elements `grad` reads. The rest are freed as soon as the user's handles are gone.
  enum class Reads : std::uint8_t { nothing = 0, inputs = 1, outputs = 2, everything = 3 };

  Form form = Form::general;
  Reads reads = Reads::everything;
  /// With no derivative the outputs are constants.
  bool differentiable = true;
  /// `compute` has no effect but to fill its outputs and mutable Inputs, from its inputs and from
  /// the settings that `same_as` compares.
  bool pure = false;
  /// `compute` cannot fail, reads a mutable Input's old value from `input_array`, and writes all of
  /// the new one to `input_mut_array`, which may be the same memory. That spares a copy.
  bool overwrites = false;
};

/// An operation. The built-in ones and users' own are the same kind of thing.
class Op {
 public:
  Op() = default;
  explicit Op(const OpTraits& traits) : traits_(traits) {}
  Op(const Op&) = default;
  Op& operator=(const Op&) = default;
  virtual ~Op() = default;

  virtual std::string_view name() const = 0;
  /// By default there is one output, shaped and typed as the first input.
  virtual void infer(InferContext& ctx) const;
  virtual void compute(ComputeContext& ctx) const = 0;
  /// Written with public ops, so that it can be differentiated in turn. By default it is an Error.
  virtual void grad(GradientContext& ctx) const;
  /// Returns the outputs for a whole batch. By default it returns none, and `vmap` loops over the rows.
  virtual std::vector<Tensor> batch(const BatchContext& ctx) const;
  /// How `compute` can run on pieces of these operands, whose elements do not exist yet. By default it
  /// cannot.
  virtual std::optional<Cut> cut(const ComputeContext& /*ctx*/) const { return std::nullopt; }
  /// Whether another pure op computes the same thing.
  virtual bool same_as(const Op& other) const { return this == &other; }

  const OpTraits& traits() const { return traits_; }

 private:
  OpTraits traits_;
};

}  // namespace xg
