#include "graph/recording.hpp"

#include <algorithm>

#include "xgrad/graph.hpp"

namespace xg::detail {
namespace {

constexpr std::uint64_t no_recording = UINT64_MAX;

std::uint64_t next_id() {
  static constinit std::atomic<std::uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace

[[gnu::tls_model("initial-exec")]] constinit thread_local std::uint64_t open_recording = no_recording;
[[gnu::tls_model("initial-exec")]] constinit thread_local Recording* Recording::current_ = nullptr;

Recording& Recording::enter() {
  if (current_ == nullptr) {
    current_ = new (kernels::allocate(sizeof(Recording))) Recording;
    open_recording = next_id();
  }
  ++current_->holders_;
  return *current_;
}

void Recording::leave() noexcept {
  Recording& recording = *current_;
  if (--recording.holders_ > 0) return;
  while (!recording.heads_.empty()) {
    Node& head = *recording.heads_.back();
    ++head.local;  // An op's destructor may drop the last handle to it.
    head.forget_history();
    --head.local;
    recording.unlist(head);
    hand_over(head);
  }
  recording.~Recording();
  kernels::deallocate(std::exchange(current_, nullptr), sizeof(Recording));
  open_recording = no_recording;
}

void Recording::open_graph() {
  ++open_graphs_;
  if (graphs.depth++ > 0) return;
  graphs.id = next_id();
  graphs.first_order = last_order_ + 1;
}

void Recording::close_graph() {
  --graphs.depth;
  if (--open_graphs_ > 0 || !std::exchange(has_finished_history, false)) return;
  // A Deferral holds the recording open, but nothing can ask for this history now.
  // This runs in a destructor, so it takes no memory. A head that dies leaves its place to the last one.
  for (std::size_t i = heads_.size(); i-- > 0;) {
    if (i < heads_.size() && heads_[i]->differentiable && heads_[i]->state != Node::State::waiting)
      node_of(handle_to(*heads_[i])).forget_history();
  }
}

void Recording::bury(Node& head) noexcept {
  unlist(head);
  head.head = std::exchange(dead_, &head);
  if (burying_) return;
  burying_ = true;
  while (dead_ != nullptr) {
    Node* node = std::exchange(dead_, dead_->head);
    node->forget_history();
    while (node != nullptr) {
      Node* const next = node->next_output;
      node->~Node();
      kernels::deallocate(std::exchange(node, next), sizeof(Node));
    }
  }
  burying_ = false;
}

void Recording::make_room() {
  // A handle that another thread dropped frees nothing by itself, so look for those before growing.
  const std::uint64_t releases = releases_elsewhere.load(std::memory_order_acquire);
  for (std::size_t i = std::exchange(releases_seen_, releases) != releases ? heads_.size() : 0; i-- > 0;) {
    if (i >= heads_.size()) continue;
    Node& head = *heads_[i];
    bool dropped_elsewhere = false;
    for (const Node* output = &head; output != nullptr; output = output->next_output) {
      dropped_elsewhere |= output->references() < output->local;
    }
    if (dropped_elsewhere) reclaim(&head);
  }
  heads_.reserve(std::max<std::size_t>(256, 2 * heads_.size()));
}

}  // namespace xg::detail

namespace xg {

Graph::Graph() {
  detail::Recording::enter().open_graph();
  recording_ = detail::open_recording;
}

Graph::~Graph() {
  if (recording_ != detail::open_recording) return;  // Another thread's recording is not ours to close.
  detail::Recording::current()->close_graph();
  detail::Recording::leave();
}

}  // namespace xg
