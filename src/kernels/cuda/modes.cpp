#include "kernels/cuda/modes.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>

#include "kernels/cpu/pointwise.hpp"
#include "kernels/cuda/gpu.hpp"
#include "xgrad/error.hpp"

namespace xg::kernels::cuda {
namespace {

using Limits = std::numeric_limits<float>;

/// Each of these meets each other, with both signs.
constexpr std::array magnitudes{0.0F,
                                1e-40F,
                                1e-20F,
                                1e-4F,
                                0.01F,
                                0.3F,
                                0.55F,
                                1.0F,
                                2.1F,
                                3.7F,
                                9.0F,
                                21.0F,
                                80.0F,
                                200.0F,
                                1e20F,
                                Limits::infinity(),
                                Limits::quiet_NaN()};
constexpr Index samples = 2 * std::ssize(magnitudes);

bool are_close(float actual, float expected) {
  return actual == expected || (std::isnan(actual) && std::isnan(expected)) ||
         (std::isfinite(expected) &&
          std::abs(actual - expected) <= (2e-6F * std::abs(expected)) + Limits::min());
}

bool try_mode(PointwiseMode mode) {
  constexpr Index count = samples * samples;
  const auto sample = [](Index i) { return (i % 2 == 0 ? 1.0F : -1.0F) * magnitudes[i / 2]; };
  std::vector<float> numbers(3 * count);
  for (Index i = 0; i < count; ++i) {
    numbers[i] = sample(i / samples);
    numbers[count + i] = sample(i % samples);
  }
  const Index bytes = count * size_of(DType::f32);
  const MemoryHandle memory = stream().allocate(3 * bytes);
  stream().upload(memory->data, numbers.data(), 2 * bytes);
  std::vector<void*> arrays{memory->data, memory->data + bytes, memory->data + (2 * bytes)};
  if (arity_of(mode) == 1) arrays.erase(arrays.begin() + 1);
  try {
    stream().map(mode, count, arrays);
  } catch (const UnsupportedError&) {
    return false;  // It has no engine for this GPU.
  }
  stream().download(&numbers[2 * count], arrays.back(), bytes);

  const auto on_cpu = formula_named(pointwise_modes[mode]).loops(DType::f32).one;
  const float parameter = 1;
  for (Index i = 0; i < count; ++i) {
    float expected = 0;
    on_cpu(&expected, &numbers[i], arity_of(mode) == 1 ? &parameter : &numbers[count + i], &parameter);
    if (!are_close(numbers[(2 * count) + i], expected)) return false;
  }
  return true;
}

}  // namespace

std::optional<PointwiseMode> mode_named(std::string_view formula) {
  const auto* found = std::ranges::find(pointwise_modes, formula);
  return found != pointwise_modes.end() ? std::optional(PointwiseMode(found - pointwise_modes.begin()))
                                        : std::nullopt;
}

bool agrees_with_cpu(PointwiseMode mode) {
  static constinit std::mutex mutex;
  static constinit std::array<std::optional<bool>, pointwise_modes.size()> verdicts;
  const std::scoped_lock lock(mutex);
  std::optional<bool>& verdict = verdicts[mode];
  if (!verdict) verdict = try_mode(mode);
  return *verdict;
}

}  // namespace xg::kernels::cuda
