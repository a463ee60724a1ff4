// Rows are padded to whole vectors, so stores need no mask. Loads have one: the padding starts undefined.
#include "kernels/cpu/nn/attention.hpp"

#include "kernels/cpu/vector/maths.hpp"
#include "kernels/cpu/vector/rows.hpp"

namespace xg::kernels {
namespace {

template <class T>
[[gnu::flatten]] void softmax(const ScoreBlock<T>& given, bool with_factors) {
  const ScoreBlock<T> block = given;
  const Vec<T> hidden(-std::numeric_limits<T>::infinity());
  const T* const factors = with_factors ? block.factors : nullptr;
  for_each_vector<T>(block.queries, [&](Index query, auto count) {
    const Index last_key = block.last_key + query;
    const Index keys = std::min(block.keys, last_key + lanes_in<T>(count));
    T* const column = block.weights + query;

    Vec<T> largest = hidden;
    for (Index key = 0; key < keys; ++key) {
      Vec<T> score = load(column + (key * block.stride), count) * block.scale;
      if (block.mask != nullptr) score += load(block.mask + query + (key * block.stride), count);
      if (key > last_key) score = xsimd::select(in_first_lanes<T>(key - last_key), hidden, score);
      store(column + (key * block.stride), score);
      largest = xsimd::max(largest, score);
    }
    largest = xsimd::select(largest == hidden, Vec<T>(0), largest);

    Vec<T> sum(0);
    for (Index first = 0; first < keys; first += stretch) {
      Vec<T> part(0);
      for (Index key = first; key < std::min(keys, first + stretch); ++key) {
        const Vec<T> weight = formulas::exponential(load(column + (key * block.stride)) - largest);
        store(column + (key * block.stride), weight);
        part += weight;
      }
      sum += part;
    }

    const Vec<T> inverse = xsimd::select(sum == T(0), Vec<T>(0), T(1) / sum);
    for (Index key = 0; key < keys; ++key) {
      Vec<T> weight = load(column + (key * block.stride)) * inverse;
      if (factors != nullptr) weight *= load(factors + query + (key * block.stride), count);
      store(column + (key * block.stride), weight);
    }
    for (Index key = keys; key < block.keys; ++key) store(column + (key * block.stride), Vec<T>(0));
  });
}

template <class T>
[[gnu::flatten]] void softmax_backward(const ScoreBlock<T>& given, T* g) {
  const ScoreBlock<T> block = given;
  for_each_vector<T>(block.queries, [&](Index query, auto count) {
    const auto gradient = [&](Index at) {
      return block.factors != nullptr ? load(g + at, count) * load(block.factors + at, count)
                                      : load(g + at, count);
    };
    const Index end = block.keys * block.stride;
    Vec<T> mean(0);
    for (Index at = query; at < end; at += block.stride) mean += load(block.weights + at) * gradient(at);
    for (Index at = query; at < end; at += block.stride) {
      const Vec<T> weight = load(block.weights + at);
      const Vec<T> of_score = weight * (gradient(at) - mean);
      if (block.mask != nullptr) store(block.mask + at, of_score);
      if (block.factors != nullptr) {
        store(block.weights + at, weight * load(block.factors + at, count));
        store(block.factors + at, weight * load(g + at, count));
      }
      store(g + at, of_score * block.scale);
    }
  });
}

}  // namespace

template <>
AttentionLoops<float> make_loops<this_isa>() {
  return {softmax<float>, softmax_backward<float>};
}

template <>
AttentionLoops<double> make_loops<this_isa>() {
  return {softmax<double>, softmax_backward<double>};
}

}  // namespace xg::kernels
