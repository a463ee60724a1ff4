#include "xgrad/state.hpp"

#include "xgrad/random.hpp"

namespace xg {

State::State(std::string_view prefix, const State& part) {
  const std::string start = prefix.empty() ? "" : std::string(prefix) + '.';
  for (const auto& [name, variable] : part) append({start + name, variable});
}

State::State(std::string_view prefix, const Generator& generator) : State(prefix, generator.state()) {
  if (const std::optional<Variable> states = generator.cudnn_states())
    add(State(prefix, State(cudnn_states_name, *states)));
}

State::State(std::initializer_list<State> parts) {
  for (const State& part : parts) add(part);
}

void State::add(const State& part) {
  for (const Named& entry : part) {
    if (find(entry.name) != nullptr)
      fail("State", "the name \"", entry.name, "\" is taken; give each part a prefix of its own");
  }
  for (const Named& entry : part) append(entry);
}

void State::append(Named entry) {
  entries_.push_back(std::move(entry));
  positions_.emplace(entries_.back().name, entries_.size() - 1);
}

const Variable* State::find(std::string_view name) const {
  const auto found = positions_.find(name);
  return found == positions_.end() ? nullptr : &entries_[found->second].variable;
}

const Variable& State::operator[](std::string_view name) const {
  if (const Variable* variable = find(name)) return *variable;
  fail("State", "none of its ", size(), " Variables is named \"", name, '"');
}

}  // namespace xg
