#include "xgrad/scope.hpp"

#include <algorithm>
#include <iomanip>
#include <unordered_map>
#include <unordered_set>

#include "xgrad/pointwise.hpp"

namespace xg::nn {

struct Scope::Tree {
  std::vector<std::pair<std::string, Variable>> named;
  std::unordered_set<std::string> taken;
  std::unordered_map<std::uint64_t, Role> roles;  // By Variable, so that tied names agree.
};

Scope::Scope(DType dtype) : tree_(std::make_shared<Tree>()), dtype_(dtype) {
  if (!is_differentiable(dtype)) fail("Scope", "parameters are float32 or float64, not ", dtype);
}

Scope Scope::operator/(std::string_view part) const {
  if (part.empty()) fail("Scope", "a name below \"", name_, "\" is empty");
  Scope below = *this;
  if (!name_.empty()) below.name_ += '.';
  below.name_ += part;
  return below;
}

Variable Scope::add(std::string_view name, const Variable& variable, Role role) const {
  std::string full_name = (*this / name).name_;
  if (!tree_->taken.insert(full_name).second) {
    fail("Scope", "the name \"", full_name,
         "\" is taken; give each layer a scope of its own, as in s / \"fc2\"");
  }
  tree_->named.emplace_back(std::move(full_name), variable);
  tree_->roles.try_emplace(variable.id(), role);
  return variable;
}

Variable Scope::parameter(std::string_view name, const Tensor& initial) const {
  return add(name, Variable(cast(initial, dtype_)), Role::parameter);
}

Variable Scope::buffer(std::string_view name, const Tensor& initial) const {
  return add(name, Variable(is_differentiable(initial.dtype()) ? cast(initial, dtype_) : initial),
             Role::buffer);
}

Variable Scope::tie(std::string_view name, const Variable& parameter) const {
  if (parameter.dtype() != dtype_) {
    fail("Scope", '"', (*this / name).name_, "\" is ", dtype_, " and cannot be tied to ", parameter.dtype());
  }
  return add(name, parameter, Role::parameter);
}

bool Scope::holds(std::string_view full_name) const {
  return name_.empty() || full_name == name_ || full_name.starts_with(name_ + '.');
}

std::vector<Scope::Entry> Scope::entries() const {
  std::vector<Entry> found;
  for (const auto& [name, variable] : tree_->named) {
    if (holds(name)) found.push_back({name, variable, tree_->roles.at(variable.id())});
  }
  return found;
}

State Scope::state() const {
  State found;
  for (const Entry& entry : entries()) {
    const bool is_below = !name_.empty() && entry.name != name_;
    found.add({entry.name.substr(is_below ? name_.size() + 1 : 0), entry.variable});
  }
  return found;
}

std::vector<Variable> Scope::with_role(Role role) const {
  std::vector<Variable> found;
  std::unordered_set<std::uint64_t> seen;
  for (const Entry& entry : entries()) {
    if (entry.role == role && seen.insert(entry.variable.id()).second) found.push_back(entry.variable);
  }
  return found;
}

void Scope::freeze(bool frozen) const {
  const std::vector<Entry> found = entries();
  if (found.empty())
    fail("freeze", "nothing is named \"", name_, "\"; print the model's scope to see its names");
  for (const Entry& entry : found) {
    if (entry.role != Role::buffer)
      tree_->roles[entry.variable.id()] = frozen ? Role::frozen : Role::parameter;
  }
}

std::ostream& operator<<(std::ostream& out, const Scope& scope) {
  const std::vector<Scope::Entry> entries = scope.entries();
  int width = 0;
  for (const Scope::Entry& entry : entries) width = std::max(width, static_cast<int>(entry.name.size()));

  std::ostringstream table;
  std::unordered_map<std::uint64_t, std::string_view> first_names;
  Index trained = 0;
  Index others = 0;
  for (const auto& [name, variable, role] : entries) {
    table << std::left << std::setw(width + 2) << name << variable.dtype() << ' ' << variable.shape();
    if (const auto [first, is_new] = first_names.try_emplace(variable.id(), name); !is_new) {
      table << ", tied to " << first->second;
    } else if (role == Scope::Role::parameter) {
      trained += variable.size();
    } else {
      others += variable.size();
      table << (role == Scope::Role::frozen ? ", frozen" : ", buffer");
    }
    table << '\n';
  }
  table << trained << " values to train";
  if (others > 0) table << ", and " << others << " more";
  return out << table.str();
}

}  // namespace xg::nn
