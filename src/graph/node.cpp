#include "graph/node.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "graph/recording.hpp"

namespace xg::detail {
namespace {

bool reads(const Op& op, OpTraits::Reads what) {
  return (static_cast<unsigned>(op.traits().reads) & static_cast<unsigned>(what)) != 0;
}

void destroy(Node* node) noexcept {
  node->~Node();
  kernels::deallocate(node, sizeof(Node));
}

/// Indices and masks are always kept: forward mode calls a linear op again with them.
bool can_be_blind(const Node& input) {
  return is_ours(input) && is_differentiable(input.dtype) && input.bytes() > Node::inline_bytes;
}

/// Whether a head keeps the elements of all of its inputs.
bool keeps_inputs(const Node& head) {
  if (reads(*head.op, OpTraits::Reads::inputs)) return true;
  const std::optional<std::uint64_t> since = Recording::current()->replays_since;
  return since && std::ranges::any_of(head.inputs(), [&](const Tensor& input) {
           return can_be_blind(node_of(input)) && !node_of(input).can_be_replayed(*since);
         });
}

}  // namespace

Node& Node::output(Index i) const {
  Node* output = head;
  for (Index k = 0; k != i; ++k) {
    output = output->next_output;
    if (output == nullptr) fail_position(*op, "output", i, output_count());
  }
  return *output;
}

void Node::share(const Node& base, Index offset) {
  const Index skipped = size == 0 ? 0 : offset * size_of(dtype);
  if (base.buffer != nullptr) {
    buffer = base.buffer->retain();
    data = base.as<std::byte>() + skipped;
  } else {
    payload = base.payload;
    const Index start = base.as<std::byte>() - reinterpret_cast<const std::byte*>(&base.payload);
    data = reinterpret_cast<std::byte*>(&payload) + start + skipped;
  }
}

void Node::set_failed(const std::shared_ptr<const std::exception_ptr>& error) {
  free_elements();
  state = State::dropped;
  buffer = Buffer::holding(error);
  state = State::failed;
}

bool Node::needs_elements_of(const Node& input) const { return !can_be_blind(input) || keeps_inputs(*this); }

bool Node::needs_own_elements() const { return op != nullptr && reads(*op, OpTraits::Reads::outputs); }

void Node::add_next_output(Node& output) {
  Recording::current()->unlist(output);
  output.head = head;
  output.output_index = output_index + 1;
  next_output = &output;
}

void Node::settle() noexcept {
  if (!differentiable) {
    forget_history();
  } else if (!keeps_inputs(*this)) {
    has_blind_edges = true;
    for (const Tensor& edge : inputs()) {
      Node& input = node_of(edge);
      if (can_be_blind(input) && ++input.blind >= input.local) reclaim(&input);
    }
  }
}

void Node::forget_history() noexcept {
  if (op == nullptr) return;
  const std::span<Tensor> edges = inputs();
  const OpHandle called = std::move(op);
  input_count = 0;
  differentiable = false;
  const bool blind_edges = has_blind_edges;
  has_blind_edges = false;
  for (Tensor& edge : edges) {
    if (blind_edges && can_be_blind(node_of(edge))) --node_of(edge).blind;
    edge.~Tensor();
  }
  if (std::ssize(edges) > inline_inputs)
    kernels::PoolAllocator<Tensor>().deallocate(edges.data(), edges.size());
}

void release_shared(Value* value) noexcept {
  const std::int32_t before = value->shared.load(std::memory_order_acquire) == 1
                                  ? 1
                                  : value->shared.fetch_sub(1, std::memory_order_acq_rel);
  if (before == 1) destroy(static_cast<Node*>(value));
  if (before > owned_bias / 2) Recording::releases_elsewhere.fetch_add(1, std::memory_order_release);
}

void reclaim(Value* value) noexcept {
  Node& node = static_cast<Node&>(*value);
  Node& head = *node.head;
  const Node* held = &head;
  while (held != nullptr && held->references() == 0) held = held->next_output;
  if (held == nullptr) {
    Recording::current()->bury(head);
  } else if (node.references() == node.blind && node.state == Node::State::ready &&
             !head.needs_own_elements()) {
    node.state = Node::State::dropped;
    node.free_elements();
  }
}

void hand_over(Node& head) noexcept {
  for (Node* next = &head; next != nullptr;) {
    Node* const node = std::exchange(next, next->next_output);
    node->head = node;
    node->next_output = nullptr;
    node->recording.store(0, std::memory_order_relaxed);
    const std::int32_t change = node->local - owned_bias;
    if (node->shared.fetch_add(change, std::memory_order_acq_rel) + change == 0) destroy(node);
  }
}

void check_shape(std::string_view op, const Shape& shape, DType dtype) {
  // Zeros are left out of the product, so that strides cannot overflow either.
  Index bytes = size_of(dtype);
  for (const Index extent : shape) {
    if (extent < 0) fail(op, "shape ", shape, " has a negative size");
    if (extent > 0 && (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > Index{1} << 60)) {
      fail(op, "shape ", shape, " is too large: its size overflows");
    }
  }
}

}  // namespace xg::detail
