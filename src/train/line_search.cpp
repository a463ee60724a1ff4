// `low` is the lowest point so far that fell far enough. Once there is a `high`, an answer lies between them.
#include "train/line_search.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace xg::train {
namespace {

constexpr double least_fall = 1e-4;  // As a share of what the slope at the start promises.
constexpr double most_slope = 0.9;   // As a share of the slope at the start.
constexpr int most_evaluations = 40;

/// Where the cubic through two points is lowest, kept between two distances. With no such place, their
/// middle.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double from, double to) {
  const double width = b.distance - a.distance;
  const double bend = a.slope + b.slope - (3 * (b.value - a.value) / width);
  const double root = std::copysign(std::sqrt((bend * bend) - (a.slope * b.slope)), width);
  const double lowest = b.distance - (width * (b.slope + root - bend) / (b.slope - a.slope + (2 * root)));
  return std::isfinite(lowest) ? std::clamp(lowest, std::min(from, to), std::max(from, to)) : (from + to) / 2;
}

}  // namespace

LinePoint strong_wolfe(const std::function<LinePoint(double distance)>& evaluate, const LinePoint& start,
                       double guess) {
  LinePoint low = start;
  std::optional<LinePoint> high;
  for (int i = 0; i < most_evaluations; ++i) {
    LinePoint trial = evaluate(guess);
    const bool fell = std::isfinite(trial.value) && std::isfinite(trial.slope) && trial.value < low.value &&
                      trial.value <= start.value + (least_fall * trial.distance * start.slope);
    if (fell && std::abs(trial.slope) <= -most_slope * start.slope) return trial;
    // The step was too short to show in a float32 loss, and the slope is still steep.
    if (!fell && !high && trial.slope < most_slope * start.slope &&
        std::abs(trial.value - low.value) <= 1e-6 * std::abs(low.value)) {
      guess *= 10;
      continue;
    }
    if (!fell) {
      high = trial;
    } else {
      if (trial.slope * (trial.distance - low.distance) > 0) high = low;
      if (!high) guess = cubic_minimum(low, trial, 2 * guess, 10 * guess);
      low = trial;
    }
    if (high) {
      const double margin = (high->distance - low.distance) / 10;
      // Any further fall would be lost in the value's rounding.
      if (low.value + std::abs(margin * low.slope) == low.value) break;
      guess = cubic_minimum(low, *high, low.distance + margin, high->distance - margin);
    }
  }
  return low;
}

}  // namespace xg::train
