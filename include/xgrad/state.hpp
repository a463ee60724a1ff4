// Whatever changes as training goes on is in Variables, and each part lists its own by name in `state()`.
// Assigning earlier values to them all resumes a run exactly.
#pragma once
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "xgrad/variable.hpp"

namespace xg {

class Generator;

inline constexpr std::string_view cudnn_states_name = "cudnn_states";

struct Named {
  std::string name;
  Variable variable;
};

/// Variables by name: `State{{"model", scope}, {"optimizer", adam}, {"random", default_generator()}}`.
/// A tied Variable is there under each of its names.
class State {
 public:
  State() = default;
  /// One Variable.
  State(std::string_view name, const Variable& variable) { append({std::string(name), variable}); }
  /// The state of a Scope, an optimizer or anything else, with `prefix` and a dot before each name.
  State(std::string_view prefix, const State& part);
  template <class Part>
    requires requires(const Part& part) { part.state(); }
  State(std::string_view prefix, const Part& part) : State(prefix, part.state()) {}
  /// With a GPU, cuDNN's states follow under `prefix.cudnn_states`. They suit only one model of GPU, so
  /// loading passes over them where they do not fit.
  State(std::string_view prefix, const Generator& generator);
  /// Several parts, in order.
  State(std::initializer_list<State> parts);

  /// Appends a part. A name that is taken is an Error.
  void add(const State& part);

  /// The Variable of a name that is present; otherwise an Error.
  const Variable& operator[](std::string_view name) const;
  const Variable* find(std::string_view name) const;

  Index size() const { return std::ssize(entries_); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  void append(Named entry);

  std::vector<Named> entries_;
  std::map<std::string, std::size_t, std::less<>> positions_;
};

}  // namespace xg
