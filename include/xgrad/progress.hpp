#pragma once
#include <chrono>
#include <iosfwd>
#include <optional>
#include <string>

#include "xgrad/tensor.hpp"

namespace xg {

struct ProgressOptions {
  std::ostream* out = nullptr;  ///< By default, std::cerr.
  /// Whether to redraw one line. By default, if the stream is a standard one on a terminal.
  std::optional<bool> redraw{};
  /// The least time between reports. By default 0.1 when redrawing, and 10 for plain lines.
  std::optional<double> seconds_between{};
};

/// Reports a loop's steps, mean loss, rate and time left. Its last report, at the last step or when it is
/// destroyed before that, gives the time taken.
class Progress {
 public:
  Progress(std::string label, Index steps, const ProgressOptions& options = {});
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Counts one step.
  void update(double loss);
  void update(const Tensor& loss) { update(loss.item<double>()); }

  /// Over the steps so far.
  double mean_loss() const { return total_loss_ / static_cast<double>(done_); }

 private:
  double seconds() const;
  void report(bool last) const;

  std::string label_;
  Index steps_;
  std::ostream* out_;
  bool redraw_;
  double seconds_between_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double reported_at_ = 0;
  Index done_ = 0;
  double total_loss_ = 0;
};

}  // namespace xg
