#pragma once
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "xgrad/state.hpp"

namespace xg::nn {

/// A place in a model's tree of names. A layer takes one and makes its Variables there, so a model is a
/// plain aggregate with nothing to register. A copy is the same place. Use a tree from one thread at a time.
class Scope {
 public:
  enum class Role : std::uint8_t {
    parameter,
    frozen,  ///< A parameter that is left out of training for now.
    buffer,  ///< State that no optimizer updates, such as a running mean.
  };
  struct Entry {
    std::string name;  ///< From the root, as in "h.0.fc.weight".
    Variable variable;
    Role role;
  };

  /// The root of a new tree, whose parameters are float32.
  Scope() : Scope(DType::f32) {}
  explicit Scope(DType dtype);

  /// The place below this one: `s / "h" / 0`.
  Scope operator/(std::string_view part) const;
  Scope operator/(Index position) const { return *this / std::to_string(position); }

  const std::string& name() const { return name_; }
  DType dtype() const { return dtype_; }

  /// A new Variable for optimizers to update. `initial` is cast to the scope's dtype.
  Variable parameter(std::string_view name, const Tensor& initial) const;
  /// A new Variable that optimizers leave alone. Floats are cast to the scope's dtype.
  Variable buffer(std::string_view name, const Tensor& initial) const;
  /// Gives a parameter that exists one more name. It is still trained and counted once.
  Variable tie(std::string_view name, const Variable& parameter) const;

  /// Every name at or below this place, in the order in which they were made.
  std::vector<Entry> entries() const;
  /// The same Variables, named from this place: what PyTorch's `state_dict` has.
  State state() const;
  /// The parameters to train, each once.
  std::vector<Variable> parameters() const { return with_role(Role::parameter); }
  std::vector<Variable> buffers() const { return with_role(Role::buffer); }

  /// Takes the parameters at or below this place out of `parameters()`, under all of their names, or with
  /// `false` puts them back. An optimizer updates only those that `grad` was asked for.
  void freeze(bool frozen = true) const;

 private:
  struct Tree;

  Variable add(std::string_view name, const Variable& variable, Role role) const;
  bool holds(std::string_view full_name) const;
  std::vector<Variable> with_role(Role role) const;

  std::shared_ptr<Tree> tree_;
  std::string name_;
  DType dtype_;
};

/// A table of names, dtypes and shapes, and the number of values that are trained.
std::ostream& operator<<(std::ostream& out, const Scope& scope);

}  // namespace xg::nn
