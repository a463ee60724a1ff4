#include "io/plot_axis.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <locale>
#include <sstream>

namespace xg::io {
namespace {

constexpr double most_intervals = 8;
constexpr double largest = 1e300;  // Leaves room to round outwards and to subtract.

/// The smallest of 1, 2 or 5 times a power of ten that cuts a span into few enough intervals.
double round_step(double span) {
  const double least = span / most_intervals;
  const double power = std::pow(10.0, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

/// Ticks are round, so this many digits show all of one and none of its rounding error.
std::string label_of(double value) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  const bool is_millions = std::abs(value) >= 1e7 && std::fmod(value, 1e6) == 0;
  text.precision(is_millions ? 7 : 12);
  text << value + 0.0;  // Not -0.
  return text.str();
}

}  // namespace

Axis::Axis(std::span<const double> values, bool logarithmic) : logarithmic_(logarithmic) {
  double low = std::numeric_limits<double>::infinity(), high = -low;
  for (const double value : values) {
    if (!std::isfinite(scaled(value))) continue;
    low = std::min(low, std::clamp(value, logarithmic ? 1 / largest : -largest, largest));
    high = std::max(high, std::clamp(value, logarithmic ? 1 / largest : -largest, largest));
  }
  if (low > high) low = high = 1;
  const double magnitude = std::max(std::abs(low), std::abs(high));
  if (high - low <= std::max(magnitude * 1e-9, logarithmic ? 0 : 1 / largest)) {
    const double margin = logarithmic || magnitude > 1 / largest ? magnitude / 10 : 1;
    low -= margin;
    high += margin;
  }
  if (logarithmic && high > 4 * low) {
    mark_decades(low, high);
  } else {
    mark_evenly(low, high, round_step(high - low));
  }
}

double Axis::scaled(double value) const { return logarithmic_ ? std::log10(value) : value; }

double Axis::along(double position) const {
  return std::isfinite(position) ? std::clamp((position - low_) / (high_ - low_), 0.0, 1.0) : position;
}

void Axis::mark_evenly(double low, double high, double step) {
  constexpr double slack = 1e-4;  // A float32 that is round in decimal needs no further tick.
  const double first = std::floor((low / step) + slack), last = std::ceil((high / step) - slack);
  low_ = scaled(first * step);
  high_ = scaled(last * step);
  for (int i = 0; i <= last - first; ++i)
    ticks_.push_back({fraction((first + i) * step), label_of((first + i) * step)});
}

void Axis::mark_decades(double low, double high) {
  const double margin = (scaled(high) - scaled(low)) / 30;
  low_ = scaled(low) - margin;
  high_ = scaled(high) + margin;
  const int stride = static_cast<int>(std::ceil((high_ - low_) / most_intervals));
  for (int decade = static_cast<int>(std::floor(low_)); decade <= high_; ++decade) {
    for (const double factor : {1, 2, 5}) {
      const double position = decade + std::log10(factor);
      const bool wanted = factor == 1 ? decade % stride == 0 : high_ - low_ < 3;
      if (wanted && position >= low_ && position <= high_ && std::abs(decade) <= 308) {
        ticks_.push_back({along(position), label_of(factor * std::pow(10.0, decade))});
      }
    }
  }
}

}  // namespace xg::io
