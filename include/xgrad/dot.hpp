// A picture of a computation, for Graphviz: `dot -Tsvg graph.dot -o graph.svg`.
#pragma once
#include <filesystem>
#include <functional>
#include <string>

#include "xgrad/state.hpp"

namespace xg {

/// Calls `f`, and draws each op that runs on this thread with its Inputs, shapes and dtypes. Mutable
/// Inputs are marked, and `names` labels Variables. Compiled functions run op by op in that time.
std::string to_dot(const std::function<void()>& f, const State& names = {});
void save_dot(const std::filesystem::path& path, const std::function<void()>& f, const State& names = {});

}  // namespace xg
