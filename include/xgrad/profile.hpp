#pragma once
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include "xgrad/shape.hpp"

namespace xg {

/// Where a function's time went. Times are in seconds.
struct Profile {
  struct Call {
    std::string op;
    std::string gradient_of;  ///< The op whose derivative made this call, if any.
    std::string inputs, outputs;
    double start = 0, seconds = 0;
    double own_seconds = 0;  ///< Without the ops that it called itself.
  };
  struct Total {
    std::string op, gradient_of;
    Index calls = 0;
    double seconds = 0;  ///< The sum of `own_seconds`.
  };

  std::vector<Call> calls;  ///< In the order in which they started.
  double seconds = 0;       ///< Of the whole function.

  /// The longest first.
  std::vector<Total> totals() const;
  /// Chrome's JSON trace format, which Perfetto opens.
  std::string trace_json() const;
  void save_trace(const std::filesystem::path& path) const;
};

/// Prints the totals as a table.
std::ostream& operator<<(std::ostream& out, const Profile& profile);

/// Calls `f`, and times each op that runs on this thread. Compiled functions run op by op in that time;
/// `CompileOptions::time_kernels` times their fused kernels.
Profile profile(const std::function<void()>& f);

}  // namespace xg
