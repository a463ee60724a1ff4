// Calling an op: infer its outputs, run it or let it wait, and record it.
#pragma once
#include <array>

#include "graph/cell.hpp"
#include "graph/recording.hpp"

namespace xg::detail {

/// Holds the outputs of a call while it is made.
class Outputs {
 public:
  Outputs() = default;
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;
  ~Outputs() {
    for (Array* output : arrays()) {
      if (output != nullptr) release(&node_of(output));
    }
  }

  void add(Tensor output) {
    if (count_ < few_.size()) {
      few_[count_] = &node_of(output);
    } else {
      if (many_.empty()) many_.assign(few_.begin(), few_.end());
      many_.push_back(&node_of(output));
    }
    Access::take(std::move(output));
    ++count_;
  }
  Index size() const { return static_cast<Index>(count_); }
  std::span<Array*> arrays() { return {many_.empty() ? few_.data() : many_.data(), count_}; }
  Node& operator[](Index i) { return node_of(arrays()[i]); }
  Tensor take(Index i) { return Access::adopt(&node_of(std::exchange(arrays()[i], nullptr))); }
  std::vector<Tensor> take_all();

 private:
  std::size_t count_ = 0;
  std::array<Array*, 4> few_;
  kernels::PoolVector<Array*> many_;
};

/// An operand of a call that may write: a tensor to read, or a Variable to write.
struct Argument {
  const Tensor* tensor = nullptr;
  const Variable* written = nullptr;
};

inline Argument read(const Tensor& tensor) { return {&tensor, nullptr}; }
inline Argument write(const Variable& variable) { return {nullptr, &variable}; }

/// The operands of a call that writes, among which no Variable is mutable twice.
class WriteOperands {
 public:
  explicit WriteOperands(std::size_t most) : inputs_(most), variables_(most) {}

  void read(const Tensor& tensor) { add(tensor, nullptr); }
  void write(const Variable& variable) { add(Access::cell(variable).layout, &variable); }

  std::size_t size() const { return size_; }
  /// The old values need not exist yet, so their layouts stand for them.
  std::span<Array*> inputs() const { return {inputs_.data(), size_}; }
  /// Null for each immutable input.
  std::span<const Variable* const> variables() const { return {variables_.data(), size_}; }

 private:
  void add(const Tensor& input, const Variable* variable) {
    inputs_[size_] = &node_of(input);
    variables_[size_++] = variable;
  }

  kernels::Scratch<Array*> inputs_;
  kernels::Scratch<const Variable*> variables_;
  std::size_t size_ = 0;
};

/// Sees each call that runs on its thread. Watchers nest.
class Watcher {
 public:
  Watcher() : outer_(std::exchange(innermost_, this)) {}
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  virtual ~Watcher() { innermost_ = outer_; }

  static Watcher* innermost() { return innermost_; }
  Watcher* outer() const { return outer_; }

  virtual void starting(const Op& /*op*/) {}
  /// An exception from here undoes the call.
  virtual void finished(const Op& op, Arrays inputs, Arrays outputs, Arrays written) = 0;

 private:
  [[gnu::tls_model("initial-exec")]] static constinit thread_local Watcher* innermost_;
  Watcher* outer_;
};

struct CallOptions {
  bool differentiable = true;
  bool needs_one_output = false;
};

void call_into(Outputs& outputs, OpHandle op, Arrays inputs, CallOptions options = {});
void call_into(Outputs& outputs, OpHandle op, std::span<const Argument> operands, CallOptions options = {});
void call_into(Outputs& outputs, OpHandle op, WriteOperands& operands, CallOptions options = {});

/// Calls an op that has one output.
Tensor call(OpHandle op, Arrays inputs);

template <class... Inputs>
Tensor call(OpHandle op, const Tensor& first, const Inputs&... rest) {
  return call(std::move(op), std::array<Array*, 1 + sizeof...(rest)>{&node_of(first), &node_of(rest)...});
}

/// Calls an op that has `N` outputs.
template <std::size_t N, class... Inputs>
std::array<Tensor, N> call_for(OpHandle op, const Inputs&... inputs) {
  Outputs outputs;
  call_into(outputs, std::move(op), std::array<Array*, sizeof...(inputs)>{&node_of(inputs)...});
  std::array<Tensor, N> results;
  for (std::size_t i = 0; i < N; ++i) results[i] = outputs.take(static_cast<Index>(i));
  return results;
}

/// Calls an op on a list of inputs.
std::vector<Tensor> call_all(OpHandle op, std::span<const Tensor> inputs, CallOptions options = {});

/// Calls an op that writes Variables and has no outputs.
inline void call_writing(OpHandle op, std::initializer_list<Argument> operands) {
  Outputs none;
  call_into(none, std::move(op), std::span(operands.begin(), operands.size()));
}

/// An op with settings, in pooled memory.
template <class Concrete, class... Args>
OpHandle make_op(Args&&... args) {
  return std::allocate_shared<Concrete>(kernels::PoolAllocator<Concrete>(), std::forward<Args>(args)...);
}

/// A handle to an op that lives for ever, which costs no counting.
inline OpHandle static_handle(const Op& op) { return {OpHandle(), &op}; }

/// The one instance of an op that has no settings.
template <class Concrete>
OpHandle the_op() {
  static const Concrete op;
  return static_handle(op);
}

/// Promises that `x`'s next use, as the first operand of a pointwise op, is this handle's last. If
/// nobody else can see the elements, that op then writes its result over them.
inline const Tensor& spare(const Tensor& x) {
  Node& node = node_of(x);
  if (node.buffer != nullptr && is_ours(node) && !is_recording() && node.references() == 1)
    node.is_spare = true;
  return x;
}

/// Whether a call on operands that are ready would run at once, with nobody watching.
inline bool runs_unseen() {
  return (Recording::current() == nullptr || Recording::current()->deferral == nullptr) &&
         Watcher::innermost() == nullptr;
}

/// Records a call of a static op on single floats, whose result the caller has computed itself.
/// Scalar programs make millions of these, and need none of `call`'s generality.
inline void record_scalar_call(const Op& op, Arrays inputs, Node& result) {
  if (!is_recording()) return;
  for (Array* input : inputs) node_of(input).note_use(Recording::current()->graphs.id);
  if (!op.traits().differentiable) return;
  result.link(static_handle(op), inputs);
  result.differentiable = true;
}

/// The same elements under a new identity, through which gradients flow.
Tensor identity(const Tensor& x);

/// Writes input 1 to the mutable input 0.
OpHandle assign_op();

/// Zeros that take no memory.
Tensor repeated_zero(const Shape& shape, DType dtype);

}  // namespace xg::detail
