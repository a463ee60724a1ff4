#include "graph/deferral.hpp"

namespace xg::detail {

Deferral::Deferral() : outer_(innermost()), level_(outer_ != nullptr ? outer_->level_ + 1 : 1) {
  if (level_ > max_rank) fail("transform", "vmap, compile and trace nest at most ", max_rank, " deep");
  Recording::enter().deferral = this;
}

Deferral::~Deferral() {
  set_active(false);
  Recording::leave();
}

void require_elements(std::string_view op, const Node& node) {
  if (node.state == Node::State::waiting && is_ours(node)) {
    Deferral* deferral = Recording::current()->deferral;
    while (deferral != nullptr && !deferral->holds(node)) deferral = deferral->outer();
    if (deferral != nullptr) deferral->demand(node);
  }
  switch (node.state) {
    case Node::State::ready: return;
    case Node::State::failed:
      std::rethrow_exception(*static_cast<const std::exception_ptr*>(node.buffer->owner()));
    case Node::State::dropped:
      fail(op, "an operand's elements were freed, since OpTraits::reads said that grad would not read them");
    case Node::State::waiting:
      fail(op, "a tensor of shape ", node.shape,
           " is not computed yet. It was made inside vmap, compile or trace; ",
           "return it from there before using it here");
  }
}

void abandon(Node& head, const std::shared_ptr<const std::exception_ptr>& error) {
  for (Node* output = &head; output != nullptr; output = output->next_output) {
    output->level = 0;
    if (error != nullptr && output->state == Node::State::waiting) output->set_failed(error);
  }
  head.forget_history();
}

}  // namespace xg::detail
