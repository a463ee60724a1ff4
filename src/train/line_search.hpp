#pragma once
#include <functional>

#include "xgrad/tensor.hpp"

namespace xg::train {

/// A function's value and slope at a distance along a line, and its whole gradient there.
struct LinePoint {
  double distance = 0, value = 0, slope = 0;
  Tensor gradient{};
};

/// Looks downhill from `start`, first at the distance `guess`, for a point that meets the strong Wolfe
/// conditions. Failing that it gives the lowest point that fell far enough, which may be `start`.
LinePoint strong_wolfe(const std::function<LinePoint(double distance)>& evaluate, const LinePoint& start,
                       double guess);

}  // namespace xg::train
