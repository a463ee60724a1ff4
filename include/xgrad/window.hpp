// The settings that convolutions and pools share. In two dimensions there is no z, and in one no y.
#pragma once
#include "xgrad/shape.hpp"

namespace xg {

/// One number for every axis, or one each for depth, height and width.
struct PerAxis {
  PerAxis(Index all) : z(all), y(all), x(all) {}
  PerAxis(Index height, Index width) : z(1), y(height), x(width), axes(2) {}
  PerAxis(Index depth, Index height, Index width) : z(depth), y(height), x(width), axes(3) {}

  Index z, y, x;
  Index axes = 0;  ///< How many were given, or 0 if they suit any number of dimensions.
};

/// Cells of padding before and after depth, height and width.
struct Sides {
  Index front = 0, back = 0, top = 0, bottom = 0, left = 0, right = 0;
};

/// One number for every side, one for both sides of each axis, or `Sides`.
struct Padding : Sides {
  Padding(Index all) : Sides{all, all, all, all, all, all} {}
  Padding(Index height, Index width) : Sides{0, 0, height, height, width, width}, axes(2) {}
  Padding(Index depth, Index height, Index width)
      : Sides{depth, depth, height, height, width, width}, axes(3) {}
  Padding(const Sides& sides) : Sides(sides), by_side(true) {}

  Index axes = 0;
  bool by_side = false;
};

enum class PaddingStyle : std::uint8_t {
  given,       ///< The only style under which `padding` counts.
  valid,       ///< None.
  same,        ///< As much as gives ceil(input / stride) outputs, with an odd cell at the end.
  same_lower,  ///< The same, with the odd cell at the start.
};

enum class DataLayout : std::uint8_t { ncdhw, ndhwc, nchw = ncdhw, nhwc = ndhwc, ncw = ncdhw, nwc = ndhwc };
enum class WeightsLayout : std::uint8_t {
  oidhw,
  dhwio,
  oihw = oidhw,
  hwio = dhwio,
  oiw = oidhw,
  wio = dhwio
};

}  // namespace xg
