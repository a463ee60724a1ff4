// A Node is a value and, while its recording is open, the call that made it.
//
// Invariants:
// - A node made while a recording is open belongs to it. Only that thread touches its history, and
//   only that thread frees it until the recording ends and hands it over as a plain shared value.
// - Ownership points backwards: a node holds its inputs. The outputs of one call live and die
//   together, and the first of them, the head, holds the op and the inputs for all.
// - A Variable's value belongs to no recording and has no history.
//
// Read node.cpp for how nodes die, recording.hpp for who owns them, and call.cpp for how they are made.
#pragma once
#include <exception>
#include <span>

#include "graph/buffer.hpp"
#include "xgrad/op.hpp"
#include "xgrad/variable.hpp"

namespace xg::detail {

using Tensors = kernels::PoolVector<Tensor>;

/// Added to `shared` while a recording owns the node, so that no other thread sees it reach zero.
inline constexpr std::int32_t owned_bias = 1 << 30;

struct Node : Value {
  enum class State : std::uint8_t {
    ready,
    waiting,  ///< Recorded and not yet run.
    dropped,  ///< Its elements were freed, since no derivative reads them.
    failed,   ///< It will never be computed. The buffer holds the reason.
  };
  static constexpr Index inline_bytes = 8;
  static constexpr Index inline_inputs = 3;

  std::uint32_t position = 0;  ///< In the recording's list of heads.
  Buffer* buffer = nullptr;
  /// Elements that need no buffer. For a view that waits, its offset from its input.
  alignas(inline_bytes) Index payload = 0;
  std::uint64_t variable = 0;                   ///< The Variable that this was read from, if any.
  std::atomic<std::uint64_t> last_used_in = 0;  ///< The newest Graph in which an op took this as an input.
  std::uint64_t order = 0;                      ///< Rises with the time of creation.

  OpHandle op;
  union {
    Tensor few_inputs[inline_inputs];
    Tensor* many_inputs;
  };
  Node* head = this;
  Node* next_output = nullptr;
  std::uint32_t input_count = 0;
  std::int32_t mark = 0;  ///< For whoever walks the graph, and zero between walks.
  std::uint16_t output_index = 0;
  State state = State::ready;
  std::uint8_t level = 0;  ///< While it waits: the depth of the Deferral that it waits for.
  bool is_view : 1 = false;
  bool has_offset : 1 = false;
  bool differentiable : 1 = false;     ///< The call was recorded in a Graph, and gradients flow through it.
  bool declared_constant : 1 = false;  ///< Its builder said that it is not differentiable.
  bool writes : 1 = false;
  bool has_blind_edges : 1 = false;
  bool is_spare : 1 = false;  ///< See `spare` in call.hpp.

  template <class... Layout>
  explicit Node(DType type, const Layout&... layout) : Value(nullptr, type, layout...) {}
  explicit Node(const Array& layout) : Value(layout) { data = nullptr; }
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() { free_elements(); }

  std::span<Tensor> inputs() {
    return {input_count <= inline_inputs ? few_inputs : many_inputs, input_count};
  }
  std::span<const Tensor> inputs() const { return const_cast<Node*>(this)->inputs(); }
  Index output_count() const {
    Index count = 1;
    for (const Node* output = next_output; output != nullptr; output = output->next_output) ++count;
    return count;
  }
  Node& output(Index i) const;

  /// Whether it waits for this thread's Deferral at that depth.
  bool waits_at(std::uint8_t depth) const {
    return state == State::waiting && level == depth && is_ours(*this);
  }
  void prefetch() const { kernels::prefetch(this, sizeof(Node)); }

  /// Gives a dense node memory of its own.
  void allocate() {
    if (bytes() <= inline_bytes) {
      data = &payload;
    } else {
      buffer = Buffer::allocate(bytes());
      data = buffer->elements();
    }
  }
  /// Makes this a view of `base`, whose elements exist, from `offset` elements on.
  void share(const Node& base, Index offset);
  void free_elements() noexcept {
    if (buffer != nullptr) std::exchange(buffer, nullptr)->release();
    data = nullptr;
  }
  /// Makes every later use of the node throw `error`.
  void set_failed(const std::shared_ptr<const std::exception_ptr>& error);

  /// Lets `Graph::grad` tell an `x` that `y` does not depend on from one that nothing was computed from.
  void note_use(std::uint64_t graph) {
    std::uint64_t last = last_used_in.load(std::memory_order_relaxed);
    if (last < graph && is_ours(*this)) return last_used_in.store(graph, std::memory_order_relaxed);
    while (last < graph && !last_used_in.compare_exchange_weak(last, graph, std::memory_order_relaxed)) {
    }
  }

  /// Whether this head's derivative may read an input's elements, or its outputs'.
  bool needs_elements_of(const Node& input) const;
  bool needs_own_elements() const;
  /// Whether the recording has what it takes to make this value again, from before the time `since`.
  bool can_be_replayed(std::uint64_t since) const {
    return is_ours(*this) && head->order > since && head->differentiable && !head->writes;
  }

  /// Remembers the call that made this node. An operand is null where no rule can read a mutable input.
  void link(OpHandle called, Arrays operands);
  /// Makes a node of the same recording the output that follows this one.
  void add_next_output(Node& output);
  /// Once the call has run: lets go of what its derivative will not read, or of all of its history.
  void settle() noexcept;
  void forget_history() noexcept;
  /// The number of references, for the recording's own thread.
  Index references() const { return local + (shared.load(std::memory_order_acquire) - owned_bias); }
};
static_assert(sizeof(Node) <= 4 * kernels::cache_line);

struct Access {
  static Node& node(const Tensor& tensor) { return static_cast<Node&>(const_cast<Value&>(tensor.value())); }
  /// Takes over a reference that is already counted.
  static Tensor adopt(Node* node) { return Tensor(node); }
  static Node* take(Tensor&& tensor) { return static_cast<Node*>(std::exchange(tensor.value_, nullptr)); }
  static Cell& cell(const Variable& variable) { return *variable.cell_; }
};

inline Node& node_of(const Tensor& tensor) { return Access::node(tensor); }
inline Node& node_of(Array* operand) { return static_cast<Node&>(*operand); }

inline Tensor handle_to(Node& node) {
  retain(&node);
  return Access::adopt(&node);
}

inline void Node::link(OpHandle called, Arrays operands) {
  if (std::ssize(operands) > inline_inputs)
    many_inputs = kernels::PoolAllocator<Tensor>().allocate(operands.size());
  input_count = static_cast<std::uint32_t>(operands.size());
  Tensor* edge = inputs().data();
  for (Array* operand : operands)
    new (edge++) Tensor(operand != nullptr ? handle_to(node_of(operand)) : Tensor());
  op = std::move(called);
}

/// A node with no elements yet that belongs to no recording. `layout` is a dtype, a shape and perhaps
/// strides.
template <class... Layout>
Tensor new_shared_node(const Layout&... layout) {
  kernels::Block memory(sizeof(Node));
  kernels::prefetch(kernels::free_lists[kernels::size_class(sizeof(Node))].first, sizeof(Node));
  new (memory.data()) Node(layout...);
  return Access::adopt(static_cast<Node*>(memory.release()));
}

/// A row-major tensor whose elements the caller is about to write.
Tensor uninitialized(const Shape& shape, DType dtype);

/// Checks that a tensor of this shape could exist.
void check_shape(std::string_view op, const Shape& shape, DType dtype);

/// Ends a recording's ownership of the outputs of one call, whose history is gone.
void hand_over(Node& head) noexcept;

}  // namespace xg::detail
