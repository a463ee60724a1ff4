// A block of one head's queries meets all of its keys at a time, so memory is linear in their number.
#include "kernels/cpu/nn/attention.hpp"

#include <algorithm>

#include "kernels/cpu/matrix/blocks.hpp"
#include "kernels/cpu/nn/optional_outputs.hpp"
#include "kernels/cpu/nn/strided_product.hpp"
#include "kernels/dispatch.hpp"
#include "xgrad/error.hpp"

namespace xg::kernels {
namespace {

/// The matrix of one head, counted through the leading axes.
template <class T>
Matrix<T> head_of(const Array& array, Index head) {
  T* data = array.as<T>();
  for (Index axis = array.rank() - 3; head > 0; head /= array.shape[axis--])
    data += head % array.shape[axis] * array.strides[axis];
  return {data, array.strides[array.rank() - 2], array.strides.back()};
}

Index row_step(const Array& array) { return array.strides[array.rank() - 2]; }

/// An operand with contiguous rows. Rows that are read many times over also lie together.
class Rows {
 public:
  Rows(const Array& source, bool reused) : array(source) {
    if (source.row_major || (source.strides.back() == 1 && !reused)) return;
    array = Array(const_cast<void*>(copy_.emplace(source).as<void>()), source.dtype, source.shape);
  }
  Array array;

 private:
  std::optional<Packed> copy_;
};

struct Sizes {
  explicit Sizes(const AttentionArrays& in)
      : heads(in.query->shape.sub(0, in.query->rank() - 2).product()),
        queries(in.query->shape[in.query->rank() - 2]),
        keys(in.key->shape[in.key->rank() - 2]),
        width(in.key->shape.back()),
        value_width(in.value->shape.back()) {}

  bool empty() const { return heads == 0 || queries == 0 || keys == 0 || value_width == 0; }
  Index heads, queries, keys, width, value_width;
};

/// What both directions share: the operands, and the weights of a block.
template <class T>
class Heads : public Sizes {
 public:
  Heads(const AttentionSettings& settings, const AttentionArrays& in)
      : Sizes(in),
        block(std::min(queries, loops<TileLoops<T>>().panel)),
        blocks(ceil_div(queries, block)),
        stride(round_up(block, loops<TileLoops<T>>().lanes)),
        query(*in.query, false),
        key(*in.key, blocks > 2),
        value(*in.value, blocks > 2),
        settings_(settings),
        in_(in),
        dot_products_(against_block(key.array)) {}

  /// One thread's working memory.
  struct Room {
    explicit Room(const Heads& heads)
        : transposed(std::max(heads.width, heads.value_width) * heads.stride),
          weights(heads.keys * heads.stride),
          mask(heads.in_.mask != nullptr ? heads.keys * heads.stride : 0),
          factors(heads.in_.factors != nullptr ? heads.keys * heads.stride : 0) {}
    Scratch<T> transposed, weights, mask, factors;
  };

  /// An estimate for the forward pass, in nanoseconds.
  Index time() const {
    const double vectors = 1.0 * heads * blocks * keys * stride / loops<TileLoops<T>>().lanes;
    return (100 * heads) + multiply_time(vectors * (width + value_width + 24));
  }

  /// Multiplies a head of `by_key` by a transposed block, which gives a row per key.
  StridedProduct<T> against_block(const Array& by_key) const {
    return {{keys, block, by_key.shape.back()}, {row_step(by_key), 1, stride, stride}};
  }
  /// Sums the rows of a head of `by_key`, with the weights that each query of a block gives them.
  StridedProduct<T> over_keys(const Array& by_key, const Array& out) const {
    return {{block, by_key.shape.back(), keys}, {1, stride, row_step(by_key), row_step(out)}};
  }
  /// Sums a block of `by_query`, with the weights that each key has.
  StridedProduct<T> over_queries(const Array& by_query, const Array& out) const {
    return {{keys, by_query.shape.back(), block}, {stride, 1, row_step(by_query), row_step(out)}};
  }

  /// Copies the first `columns` columns of a block of `by_query` to rows of `to`.
  void transpose(const Array& by_query, Index head, Index first, Index columns, T* to) const {
    copy_matrix(head_of<const T>(by_query, head).from(first, 0).transposed(), {to, stride}, columns,
                std::min(block, queries - first));
  }

  /// The weights of the block that starts at query `first`, for the keys that it can see.
  ScoreBlock<T> weigh(const Room& space, Index head, Index first, bool with_factors) const {
    const Index count = std::min(block, queries - first);
    const ScoreBlock<T> scores{.keys = settings_.causal ? std::min(keys, first + count) : keys,
                               .queries = count,
                               .stride = stride,
                               .last_key = settings_.causal ? first : keys,
                               .scale = static_cast<T>(settings_.scale),
                               .weights = space.weights.data(),
                               .mask = space.mask.data(),
                               .factors = space.factors.data()};
    if (count <= 2) {
      // So few queries would leave the tile's vectors nearly empty.
      const T zero = 0;
      loops<MatrixLoops<T>>().dots(head_of<const T>(key.array, head),
                                   head_of<const T>(query.array, head).from(first, 0).transposed(),
                                   {&zero, 0, 0}, {scores.weights, stride}, {scores.keys, count, width});
    } else {
      transpose(query.array, head, first, width, space.transposed.data());
      dot_products_({scores.keys, count, width}, head_of<T>(key.array, head).data, space.transposed.data(),
                    scores.weights);
    }
    if (in_.mask != nullptr) transpose(*in_.mask, head, first, scores.keys, scores.mask);
    if (in_.factors != nullptr) transpose(*in_.factors, head, first, scores.keys, scores.factors);
    loops<AttentionLoops<T>>().softmax(scores, with_factors);
    return scores;
  }

  const Index block, blocks, stride;
  const Rows query, key, value;

 private:
  const AttentionSettings& settings_;
  const AttentionArrays& in_;
  StridedProduct<T> dot_products_;
};

template <class T>
void forward(const Heads<T>& heads, const Array& out) {
  const StridedProduct<T> mix = heads.over_keys(heads.value.array, out);
  parallel_for(heads.heads * heads.blocks, heads.time(), [&](Index begin, Index end) {
    const typename Heads<T>::Room space(heads);
    for (Index item = begin; item < end; ++item) {
      // Blocks come from the two ends in turn, which evens out a causal head's work between threads.
      const Index head = item / heads.blocks;
      const Index turn = item % heads.blocks;
      const Index first = heads.block * (turn % 2 == 0 ? turn / 2 : heads.blocks - 1 - (turn / 2));
      const ScoreBlock<T> scores = heads.weigh(space, head, first, true);
      mix({scores.queries, heads.value_width, scores.keys}, scores.weights,
          head_of<T>(heads.value.array, head).data, head_of<T>(out, head).from(first, 0).data);
    }
  });
}

template <class T>
void backward(const Heads<T>& heads, const Array& g, const AttentionArrays& gradients) {
  const auto wanted_or = [](const Array* gradient, const Rows& operand) -> const Array& {
    return gradient != nullptr ? *gradient : operand.array;
  };
  const StridedProduct<T> to_weights = heads.against_block(heads.value.array);
  const StridedProduct<T> to_query =
      heads.over_keys(heads.key.array, wanted_or(gradients.query, heads.query));
  const StridedProduct<T> to_key = heads.over_queries(heads.query.array, wanted_or(gradients.key, heads.key));
  const StridedProduct<T> to_value = heads.over_queries(g, wanted_or(gradients.value, heads.value));

  parallel_for(heads.heads, 2 * heads.time(), [&](Index begin, Index end) {
    const typename Heads<T>::Room space(heads);
    const Scratch<T> score_gradient(heads.keys * heads.stride);
    for (Index head = begin; head < end; ++head) {
      const auto row = [&](const Array& array, Index i) { return head_of<T>(array, head).from(i, 0).data; };
      // The last block sees the most keys, so it starts their gradients and the others add on.
      for (Index first = (heads.blocks - 1) * heads.block; first >= 0; first -= heads.block) {
        const bool adds = first + heads.block < heads.queries;
        const ScoreBlock<T> scores = heads.weigh(space, head, first, false);
        const Index keys = scores.keys;
        const Index queries = scores.queries;
        heads.transpose(g, head, first, heads.value_width, space.transposed.data());
        to_weights({keys, queries, heads.value_width}, row(heads.value.array, 0), space.transposed.data(),
                   score_gradient.data());
        loops<AttentionLoops<T>>().softmax_backward(scores, score_gradient.data());
        if (gradients.value != nullptr)
          to_value({keys, heads.value_width, queries}, scores.weights, row(g, first),
                   row(*gradients.value, 0), adds);
        if (gradients.key != nullptr) {
          to_key({keys, heads.width, queries}, score_gradient.data(), row(heads.query.array, first),
                 row(*gradients.key, 0), adds);
        }
        if (gradients.query != nullptr) {
          to_query({queries, heads.width, keys}, score_gradient.data(), row(heads.key.array, 0),
                   row(*gradients.query, first));
        }
        for (const auto& [from, to] :
             {std::pair{scores.mask, gradients.mask}, {scores.factors, gradients.factors}}) {
          if (to != nullptr)
            copy_matrix<T>({from, 1, heads.stride}, head_of<T>(*to, head).from(first, 0), queries, keys);
        }
      }
    }
  });
}

}  // namespace

void attention(const AttentionSettings& settings, const AttentionArrays& in, const Array& out) {
  const Sizes sizes(in);
  if (sizes.empty()) return fill_zero(out);
  // Only a broadcast can be this long, and the size of its scores would overflow.
  if (sizes.keys > Index{1} << 48) fail("scaled_dot_product_attention", sizes.keys, " keys are too many");
  with_float(out.dtype, [&]<class T> { forward(Heads<T>(settings, in), out); });
}

void attention_backward(const AttentionSettings& settings, const AttentionArrays& in, const Array& g,
                        const AttentionArrays& gradients) {
  const Sizes sizes(in);
  const auto& [query, key, value, mask, factors] = gradients;
  if (sizes.empty()) return zero_all({query, key, value, mask, factors});
  // The loops pass over whatever the causal rule hides from a whole block.
  if (settings.causal) zero_all({mask, factors});
  if (settings.causal && sizes.keys > sizes.queries) zero_all({key, value});
  with_float(g.dtype, [&]<class T> { backward(Heads<T>(settings, in), Rows(g, false).array, gradients); });
}

}  // namespace xg::kernels
