#pragma once
#include "graph/node.hpp"

namespace xg::detail {

class Deferral;

/// A thread's recording. It is open while the thread has a Graph or a Deferral, and owns every node
/// that the thread makes in that time.
class Recording {
 public:
  /// The outermost open Graph, and those nested in it.
  struct Graphs {
    Index depth = 0;
    std::uint64_t id = 0;           ///< Rises over the whole process.
    std::uint64_t first_order = 0;  ///< Older nodes are constants to it.
  };

  static Recording* current() { return current_; }
  /// Opens the thread's recording, or holds it open until the matching `leave`.
  static Recording& enter();
  static void leave() noexcept;

  /// Nodes made from now on have a higher order than this.
  std::uint64_t now() const { return last_order_; }
  /// Sets `count` orders aside for nodes that may be made later, and returns the first.
  std::uint64_t skip_orders(std::uint64_t count) {
    return std::exchange(last_order_, last_order_ + count) + 1;
  }
  void open_graph();
  void close_graph();
  /// Paused ones count.
  bool has_open_graphs() const { return open_graphs_ > 0; }
  bool has_history(const Node& node) const { return is_ours(node) && node.order >= graphs.first_order; }

  /// A walk back from a head will soon come to those made a little before it.
  void prefetch_before(const Node& head) const {
    if (head.position >= 24) heads_[head.position - 24]->prefetch();
  }

  /// Takes a node that was just made.
  void own(Node& node) {
    if (heads_.size() == heads_.capacity()) [[unlikely]]
      make_room();
    node.position = static_cast<std::uint32_t>(heads_.size());
    heads_.push_back(&node);
    node.recording.store(open_recording, std::memory_order_relaxed);
    node.shared.store(owned_bias, std::memory_order_relaxed);
    node.local = 1;
    node.order = ++last_order_;
  }
  void unlist(Node& head) noexcept {
    heads_.back()->position = head.position;
    heads_[head.position] = heads_.back();
    heads_.pop_back();
  }
  /// Frees the outputs of a call, and in turn whatever only they held, with no recursion.
  void bury(Node& head) noexcept;

  /// Counts the handles that any thread has dropped to nodes of another thread's recording.
  static inline constinit std::atomic<std::uint64_t> releases_elsewhere = 0;

  Graphs graphs;
  Deferral* deferral = nullptr;       ///< The innermost.
  bool has_finished_history = false;  ///< Calls that waited have run, and kept their history.
  /// If the calls after this time may be made again: then what they start from stays, even if no rule reads
  /// it.
  std::optional<std::uint64_t> replays_since;
  const Op* differentiating = nullptr;  ///< Whose rule is running.

 private:
  void make_room();

  [[gnu::tls_model("initial-exec")]] static constinit thread_local Recording* current_;

  kernels::PoolVector<Node*> heads_;
  Node* dead_ = nullptr;  // A list through `head`.
  bool burying_ = false;
  Index holders_ = 0, open_graphs_ = 0;
  std::uint64_t last_order_ = 0;
  std::uint64_t releases_seen_ = releases_elsewhere.load(std::memory_order_relaxed);
};

/// Whether ops on this thread are being recorded for gradients.
inline bool is_recording() {
  return Recording::current() != nullptr && Recording::current()->graphs.depth > 0;
}

/// Gives a variable another value for the length of a scope.
template <class T>
class ScopedValue {
 public:
  ScopedValue(T& variable, std::type_identity_t<T> value)
      : variable_(variable), saved_(std::exchange(variable, value)) {}
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;
  ~ScopedValue() { variable_ = saved_; }

 private:
  T& variable_;
  T saved_;
};

/// Hides the open Graphs for the length of a scope. Their history stays.
class PausedGraphs {
 public:
  PausedGraphs()
      : hidden_(std::exchange(Recording::enter().graphs.depth, 0)), saved_(Recording::current()->graphs) {}
  PausedGraphs(const PausedGraphs&) = delete;
  PausedGraphs& operator=(const PausedGraphs&) = delete;
  ~PausedGraphs() {
    saved_.depth = hidden_;
    Recording::current()->graphs = saved_;
    Recording::leave();
  }

 private:
  Index hidden_;
  Recording::Graphs saved_;
};

/// A node with no elements yet, in the open recording if there is one.
template <class... Layout>
Tensor new_node(const Layout&... layout) {
  Tensor tensor = new_shared_node(layout...);
  if (Recording* recording = Recording::current()) recording->own(node_of(tensor));
  return tensor;
}

/// A float with no axes.
inline Tensor new_number(DType dtype, double value) {
  Tensor number = new_node(dtype, Shape{});
  void* const data = node_of(number).data = &node_of(number).payload;
  if (dtype == DType::f32) {
    new (data) float(static_cast<float>(value));
  } else {
    new (data) double(value);
  }
  return number;
}

}  // namespace xg::detail
