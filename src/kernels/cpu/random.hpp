// Random tensors as pure functions of a key and each element's row-major position.
// `keys` is int64. Its shape is a prefix of the output's, and each key fills the block beneath it.
#pragma once
#include <cstdint>

#include "xgrad/array.hpp"

namespace xg::kernels {

enum class Distribution : std::uint8_t {
  uniform,  ///< On [0, 1), in float32 or float64.
  normal,
  bits,  ///< In int32 or int64.
};

void fill_random(Distribution distribution, const Array& keys, const Array& out);

/// Gamma variates of scale one, never below the smallest normal number. `out` has the shape and dtype
/// of `concentrations`, which are positive and finite.
void fill_gamma(const Array& concentrations, const Array& keys, const Array& out);

/// Along the last axis, the positions in the order that Fisher and Yates's shuffle gives for 64 random bits
/// each. `out` is row-major, and both are int64.
void shuffle_positions(const Array& bits, const Array& out);

/// Zeroes each element with probability `rate`, and divides the rest by 1 - rate. `y` is row-major.
/// Its first element is at position `start` of the stream.
void dropout(const Array& x, const Array& keys, double rate, const Array& y, Index start = 0);

/// A key's stream comes in groups of 64 words: word `w` of Philox's counter `16 * g + c` is at
/// position `16 * w + c` of group `g`. That order needs no shuffle at any vector width.
inline constexpr Index words_per_group = 64;

template <class T>
struct RandomLoops {
  /// Makes elements `begin` to `end` of a key's stream. `begin` is a multiple of 64.
  void (*fill)(Distribution distribution, std::uint64_t key, T* out, Index begin, Index end);
  /// `x` and `y` point to element `begin`, which may be any.
  void (*dropout)(std::uint64_t key, double rate, const T* x, T* y, Index begin, Index end);
};

}  // namespace xg::kernels
