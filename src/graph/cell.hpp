#pragma once
#include <atomic>

#include "graph/node.hpp"

namespace xg::detail {

/// Whether this handle to a Variable's value is the only way to its elements.
inline bool is_unseen(const Tensor& value) {
  const Node& node = node_of(value);
  return node.shared.load(std::memory_order_acquire) == 1 &&
         (node.buffer == nullptr || !node.buffer->is_shared());
}

/// What the copies of a Variable share.
struct Cell {
  explicit Cell(const Node& initial);

  /// Held to read `value`, and for the whole of a write.
  void lock() {
    if (!try_lock()) [[unlikely]]
      wait_for_lock();
  }
  bool try_lock() {
    const void* nobody = nullptr;
    return locked_by_.compare_exchange_strong(nobody, &open_recording, std::memory_order_acquire);
  }
  void unlock() { locked_by_.store(nullptr, std::memory_order_release); }

  /// Whether only the cell can see the elements, so that they may be written in place.
  bool is_unseen() const { return detail::is_unseen(value); }
  /// Counts the uses of a node that stood for the value as uses of the value.
  void note_use_of(const Node& read);
  /// A node with room for the next value.
  Tensor successor() const;

  std::uint64_t id;
  Tensor layout;  ///< The shape and dtype, in a node that never has elements.
  Tensor value;   ///< Row-major, in memory that the engine owns.

 private:
  void wait_for_lock();

  std::atomic<const void*> locked_by_ = nullptr;  // The address of a thread-local names the thread.
};

/// Locks the cells of the Variables that are not null, in an order that cannot deadlock. The list outlives
/// it.
class CellLocks {
 public:
  explicit CellLocks(std::span<const Variable* const> variables);
  CellLocks(const CellLocks&) = delete;
  CellLocks& operator=(const CellLocks&) = delete;
  ~CellLocks() { unlock(variables_); }

 private:
  static void unlock(std::span<const Variable* const> variables);
  void wait_in_order() const;

  std::span<const Variable* const> variables_;
};

/// The same elements, with no history.
Tensor share_elements(const Tensor& x);

}  // namespace xg::detail
