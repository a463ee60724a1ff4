// Finds how a graph depends on the lengths of its varying axes, from graphs that were written for several.
//
// The graphs must differ only in their Constants. A number that differs must be a whole number that is linear
// in each length, such as `batch * (steps - 1)`, or the square root or reciprocal of one. It is fitted where
// each length takes two neighbouring values, and checked on the other samples.
#pragma once
#include "io/onnx/model.hpp"

namespace xg::io::onnx {

struct Sample {
  Integers lengths;
  Graph graph;
  Index overshoot;  ///< See `Writer`.
};

/// The lengths at which to fit, when each is `longest` or one less.
std::vector<Integers> fitting_lengths(const Integers& longest);

/// `axes` has one axis of each length. The first samples are at the `fitting_lengths`.
Graph merge(const std::vector<Sample>& samples, const std::vector<VaryingAxis>& axes);

}  // namespace xg::io::onnx
