// Random numbers depend on the seed, on how many draws came before, and on each element's position.
// They do not depend on layout or on the number of threads.
#pragma once
#include <optional>

#include "xgrad/pointwise.hpp"
#include "xgrad/variable.hpp"

namespace xg {

/// A stream of draws. A copy is the same stream.
class Generator {
 public:
  explicit Generator(std::uint64_t seed = 0);
  /// Starts the stream again.
  void seed(std::uint64_t seed) const;
  /// The seed and the number of draws so far, as two int64.
  const Variable& state() const { return state_; }
  /// What cuDNN draws dropout's masks from, as bytes, if ops may run on a GPU. Save and assign both
  /// Variables to resume a stream, as a State that holds the Generator does.
  std::optional<Variable> cudnn_states() const;

 private:
  struct CudnnStates;
  Variable state_;
  std::shared_ptr<CudnnStates> cudnn_states_;
};

/// Shared by all threads. Its seed starts as 0.
const Generator& default_generator();
inline void seed(std::uint64_t seed) { default_generator().seed(seed); }

/// Uniform on [0, 1).
Tensor rand(const Shape& shape, DType dtype = DType::f32, const Generator& generator = default_generator());
/// Standard normal.
Tensor randn(const Shape& shape, DType dtype = DType::f32, const Generator& generator = default_generator());

inline Tensor rand_like(const Tensor& x, const Generator& generator = default_generator()) {
  return rand(x.shape(), x.dtype(), generator);
}
inline Tensor randn_like(const Tensor& x, const Generator& generator = default_generator()) {
  return randn(x.shape(), x.dtype(), generator);
}

// Parameters are numbers or tensors, which broadcast with `shape`. A float64 one makes the result float64.
// The draws are differentiable by their parameters.

Tensor uniform(const Operand& low, const Operand& high, const Shape& shape = {}, DType dtype = DType::f32,
               const Generator& generator = default_generator());
Tensor normal(const Operand& mean, const Operand& deviation, const Shape& shape = {},
              DType dtype = DType::f32, const Generator& generator = default_generator());
/// The exponential of `normal`.
Tensor lognormal(const Operand& mean, const Operand& deviation, const Shape& shape = {},
                 DType dtype = DType::f32, const Generator& generator = default_generator());
/// `scale` is the mean.
Tensor exponential(const Operand& scale, const Shape& shape = {}, DType dtype = DType::f32,
                   const Generator& generator = default_generator());
/// The mean is `concentration * scale`.
Tensor gamma(const Operand& concentration, const Operand& scale, const Shape& shape = {},
             DType dtype = DType::f32, const Generator& generator = default_generator());

/// Ones with this probability, and otherwise zeros, in any dtype.
Tensor bernoulli(const Operand& probability, const Shape& shape = {}, DType dtype = DType::f32,
                 const Generator& generator = default_generator());
/// From `low` up to, not including, `high`.
Tensor randint(Index low, Index high, const Shape& shape, DType dtype = DType::i64,
               const Generator& generator = default_generator());
/// The numbers below `count`, in random order.
Tensor permutation(Index count, const Generator& generator = default_generator());
/// Shuffles along the first axis.
Tensor permutation(const Tensor& x, const Generator& generator = default_generator());
/// Positions along the last axis, with the probabilities `softmax(logits)`. The result has the axes of
/// `samples`, and then the other axes of `logits`.
Tensor categorical(const Tensor& logits, const Shape& samples = {},
                   const Generator& generator = default_generator());

enum class Mode : std::uint8_t { train, eval };

/// Zeroes each element with probability `rate` and divides the rest by 1 - rate. Each call has its
/// own mask, which all of its derivatives reuse. In evaluation mode nothing changes.
Tensor dropout(const Tensor& x, double rate = 0.5, Mode mode = Mode::train,
               const Generator& generator = default_generator());

}  // namespace xg
