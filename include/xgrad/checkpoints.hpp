// A checkpoint is a safetensors file of a State: a model, and whatever else a run needs to go on.
#pragma once
#include <vector>

#include "xgrad/safetensors.hpp"
#include "xgrad/state.hpp"

namespace xg {

/// Replaces the file whole or not at all, even if the process is killed or the disk fills.
void save_checkpoint(const std::filesystem::path& path, const State& state, const Metadata& metadata = {});

struct LoadOptions {
  bool cast = false;           ///< Converts an entry of another dtype, such as float16.
  bool allow_missing = false;  ///< A Variable that the file lacks keeps its value.
  bool allow_extra = false;    ///< An entry that the State lacks is skipped.
  /// Loads only the entries below this name, and without it: "model" makes "model.fc.bias" "fc.bias".
  std::string prefix{};
};

struct LoadReport {
  Metadata metadata;                        ///< What `save_checkpoint` was given.
  std::vector<std::string> missing, extra;  ///< What the options allowed, by the names in the file.
};

/// Assigns each Variable the entry of its name, from a checkpoint or any other safetensors file. If
/// anything does not fit, the Error lists all that does not, and no Variable changes. A tied Variable
/// needs only one of its names.
LoadReport load_checkpoint(const std::filesystem::path& path, const State& state,
                           const LoadOptions& options = {});

}  // namespace xg
