#include "graph/cell.hpp"

#include <algorithm>
#include <mutex>
#include <thread>

#include "kernels/cpu/copy.hpp"

namespace xg::detail {
namespace {

std::uint64_t next_variable_id() {
  static constinit std::atomic<std::uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace

Cell::Cell(const Node& initial)
    : id(next_variable_id()), layout(new_shared_node(initial.dtype, initial.shape)), value(layout) {
  node_of(layout).state = Node::State::dropped;
  value = successor();
  kernels::copy(initial, node_of(value));
}

void Cell::wait_for_lock() {
  if (locked_by_.load(std::memory_order_relaxed) == &open_recording) {
    fail("variable", "an op's compute used a Variable that the op is writing; use ctx.input_mut");
  }
  while (!try_lock()) std::this_thread::yield();
}

void Cell::note_use_of(const Node& read) {
  const std::scoped_lock lock(*this);
  node_of(value).note_use(read.last_used_in.load(std::memory_order_relaxed));
}

Tensor Cell::successor() const {
  Tensor next = new_shared_node(layout.dtype(), layout.shape());
  Node& node = node_of(next);
  node.allocate();
  node.variable = id;
  node.last_used_in.store(node_of(value).last_used_in.load(std::memory_order_relaxed),
                          std::memory_order_relaxed);
  return next;
}

CellLocks::CellLocks(std::span<const Variable* const> variables) : variables_(variables) {
  const auto busy = std::ranges::find_if(variables, [](const Variable* variable) {
    return variable != nullptr && !Access::cell(*variable).try_lock();
  });
  if (busy == variables.end()) return;
  unlock({variables.begin(), busy});
  wait_in_order();
}

void CellLocks::wait_in_order() const {
  kernels::PoolVector<const Variable*> ordered(variables_.begin(), variables_.end());
  std::erase(ordered, nullptr);
  std::ranges::sort(ordered, {}, &Variable::id);
  std::size_t locked = 0;
  try {
    for (; locked < ordered.size(); ++locked) Access::cell(*ordered[locked]).lock();
  } catch (...) {
    unlock({ordered.data(), locked});
    throw;
  }
}

void CellLocks::unlock(std::span<const Variable* const> variables) {
  for (const Variable* variable : variables) {
    if (variable != nullptr) Access::cell(*variable).unlock();
  }
}

}  // namespace xg::detail
