#include "transforms/path.hpp"

#include <algorithm>

#include "graph/deferral.hpp"

namespace xg::detail {
namespace {

/// A depth-first walk back from the roots. A head's mark is -1 once it has been met, and its first
/// slot plus one if it turns out to be on the path.
class Walk {
 public:
  Walk(Path& path, std::span<const Target> targets, std::uint64_t since)
      : path_(path), recording_(*Recording::current()) {
    keys_.reserve(targets.size());
    for (const Target& target : targets) {
      const Node* node = target.tensor != nullptr ? &node_of(*target.tensor) : nullptr;
      keys_.push_back({node != nullptr ? key_of(*node) : key_of(target.variable->id()), path_.slot_count++});
      oldest_ = std::min(oldest_, node != nullptr && is_ours(*node) ? node->head->order : 0);
    }
    oldest_ = std::max(oldest_, since);
    std::ranges::sort(keys_);
  }
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;
  ~Walk() {
    for (Node* head : met_) head->mark = 0;
  }

  void visit(Node& root) {
    meet(root);
    while (!stack_.empty()) {
      auto& [head, next_input] = stack_.back();
      if (next_input < head->input_count) {
        meet(node_of(head->inputs()[next_input++]));
      } else {
        finish(*head);
        stack_.pop_back();
      }
    }
  }

  std::int32_t slot_of(const Node& node) const {
    if (!is_differentiable(node.dtype)) return Path::off_path;
    if (is_ours(node) && node.head->mark > 0) return node.head->mark - 1 + node.output_index;
    const std::int32_t slot = target_slot(key_of(node));
    return slot != Path::off_path || node.variable == 0 ? slot : slot_of(node.variable);
  }
  std::int32_t slot_of(std::uint64_t variable) const { return target_slot(key_of(variable)); }

 private:
  // Addresses of nodes are even, so the two kinds of key cannot meet.
  static std::uint64_t key_of(const Node& node) { return reinterpret_cast<std::uintptr_t>(&node); }
  static std::uint64_t key_of(std::uint64_t variable) { return (2 * variable) + 1; }

  std::int32_t target_slot(std::uint64_t key) const {
    const auto found = std::ranges::lower_bound(keys_, std::pair{key, 0});
    return found != keys_.end() && found->first == key ? found->second : Path::off_path;
  }

  void meet(const Node& node) {
    if (!is_differentiable(node.dtype) || !recording_.has_history(node)) return;
    Node& head = *node.head;
    recording_.prefetch_before(head);
    if (!head.differentiable || head.mark != 0 || head.order <= oldest_) return;
    met_.push_back(&head);
    head.mark = -1;
    stack_.push_back({&head, 0});
  }

  void finish(Node& head) {
    const std::size_t first_edge = path_.edges.size();
    bool on_path = false;
    for (const Tensor& input : head.inputs()) {
      path_.edges.push_back(slot_of(node_of(input)));
      on_path |= path_.edges.back() != Path::off_path;
    }
    if (!on_path) {
      path_.edges.resize(first_edge);
      return;
    }
    path_.steps.push_back({handle_to(head), path_.slot_count, static_cast<std::uint32_t>(first_edge)});
    head.mark = path_.slot_count + 1;
    path_.slot_count += static_cast<std::int32_t>(head.output_count());
  }

  Path& path_;
  const Recording& recording_;
  std::uint64_t oldest_ = UINT64_MAX;  // No call up to this one can depend on a target.
  kernels::PoolVector<std::pair<std::uint64_t, std::int32_t>> keys_;
  kernels::PoolVector<Node*> met_ = kernels::reserved<Node*>(64);
  kernels::PoolVector<std::pair<Node*, std::uint32_t>> stack_ =
      kernels::reserved<std::pair<Node*, std::uint32_t>>(32);
};

}  // namespace

Path::Path(const Tensor& head, std::span<const std::int32_t> slots) {
  for (const std::int32_t slot : slots) edges.push_back(slot == off_path ? off_path : slot_count++);
  target_slots = edges;
  steps.push_back({head, slot_count, 0});
  for (Index i = node_of(head).output_count(); i > 0; --i) root_slots.push_back(slot_count++);
}

[[gnu::flatten]] Path::Path(std::span<const Tensor> roots, std::span<const Target> targets,
                            std::uint64_t since) {
  Deferral::complete_all_history();
  steps.reserve(32);
  edges.reserve(128);
  target_slots.reserve(targets.size());
  Walk walk(*this, targets, since);
  for (const Tensor& root : roots) {
    walk.visit(node_of(root));
    root_slots.push_back(walk.slot_of(node_of(root)));
  }
  for (const Target& target : targets) {
    if (target.variable != nullptr) {
      target_slots.push_back(walk.slot_of(target.variable->id()));
      continue;
    }
    const Node& node = node_of(*target.tensor);
    const std::int32_t slot = walk.slot_of(node);
    if (node.variable != 0 && walk.slot_of(node.variable) != off_path &&
        !std::ranges::contains(target_slots, slot)) {
      aliases.push_back({slot, walk.slot_of(node.variable)});
    }
    target_slots.push_back(slot);
  }
}

}  // namespace xg::detail
