#pragma once
#include <span>
#include <string>
#include <vector>

namespace xg::io {

/// One axis of a plot: a range with round ends that covers the values, and its ticks.
class Axis {
 public:
  struct Tick {
    double fraction;
    std::string label;
  };

  Axis(std::span<const double> values, bool logarithmic);

  /// From 0 to 1 along the axis, or not finite for a value that cannot be shown.
  double fraction(double value) const { return along(scaled(value)); }
  const std::vector<Tick>& ticks() const { return ticks_; }

 private:
  double scaled(double value) const;
  double along(double position) const;
  void mark_evenly(double low, double high, double step);
  void mark_decades(double low, double high);

  bool logarithmic_;
  double low_ = 0, high_ = 1;  // Scaled.
  std::vector<Tick> ticks_;
};

}  // namespace xg::io
