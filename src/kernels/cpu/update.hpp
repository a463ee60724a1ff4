// Optimizer updates, each one pass over memory, in float32 or float64.
#pragma once
#include <array>

#include "xgrad/array.hpp"

namespace xg::kernels {

/// The factors of one step.
struct UpdateRule {
  /// With the moments that each keeps, in order.
  enum class Kind : std::uint8_t {
    sgd,
    momentum,          ///< First.
    nesterov,          ///< First.
    adam,              ///< First, second.
    amsgrad,           ///< First, second, largest second.
    adagrad,           ///< Sum of squares.
    rmsprop,           ///< Second, and first if `first_decay` is not 0.
    centered_rmsprop,  ///< Second, mean, and first if `first_decay` is not 0.
  };
  Kind kind = Kind::sgd;
  double rate = 0;                         ///< With Adam's first bias correction in it.
  double rate_decay = 0;                   ///< Adagrad's, which is in `rate` too.
  double weight_decay = 0;                 ///< Adds this much of the weight to the gradient.
  double shrinkage = 0;                    ///< Takes this share off the weight: AdamW's decay.
  double first_decay = 0, first_gain = 1;  ///< first = first_decay * first + first_gain * gradient
  double second_decay = 0;
  double second_scale = 1;  ///< Adam's second bias correction.
  double epsilon = 0;

  Index moments() const {
    const Index always = std::array{0, 1, 1, 2, 3, 1, 1, 2}[static_cast<std::size_t>(kind)];
    return always + (kind >= Kind::rmsprop && first_decay != 0 ? 1 : 0);
  }
  bool counts_steps() const { return kind >= Kind::adam && kind <= Kind::adagrad; }
  bool operator==(const UpdateRule&) const = default;
};

/// The weight and then its moments, all dense. Each new value may be in the old one's memory.
struct UpdateState {
  std::array<const void*, 4> old{};
  std::array<void*, 4> next{};
};

void update(const UpdateRule& rule, const UpdateState& state, const Array& gradient);

/// An estimate for one core, in nanoseconds.
Index update_time(const UpdateRule& rule, const Array& gradient);

template <class T>
struct UpdateLoops {
  /// Updates `count` elements from `first` on. `gradient` points at the first one's.
  void (*update)(const UpdateRule& rule, const UpdateState& state, const T* gradient, Index first,
                 Index count);
};

}  // namespace xg::kernels
