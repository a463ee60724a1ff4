// Both directions are the same two passes: sums over each channel, and then a linear map of each
// channel. What lies between them is small, and is done in float64.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/isa.hpp"
#include "kernels/cpu/nn/norm.hpp"
#include "kernels/cpu/nn/optional_outputs.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/layout.hpp"

namespace xg::kernels {
namespace {

/// Also if so few cells would leave vectors nearly empty.
bool has_channels_last(const Array& x) {
  return x.shape[2] == 1 || (x.shape[1] > 1 && x.strides[1] == 1) ||
         x.shape[2] < std::min<Index>(x.shape[1], 32);
}

struct Sums {
  double of_g = 0, of_products = 0;
};

struct Group {
  Index number, first_slot, first_channel, channels;
  Sums means;
};

/// How the threads share the samples of an `x` that is not empty.
struct Sharing {
  Sharing(const ChannelNorm& norm, const Array& x)
      : samples(x.shape[0]),
        time(streaming_time(2 * x.bytes()) + (4 * samples * x.shape[1])),
        by_sample(!norm.across_batch && samples >= 2 * threads()),
        parts(by_sample ? parts_for(samples, time) : 1),
        run(by_sample ? std::max<Index>((64 << 10) / (x.bytes() / samples), 1) : samples) {}

  /// Calls `body(part, samples)`.
  template <class Body>
  void for_each_run(const Body& body) const {
    run_parts(parts, [&](int part) {
      const Span share = share_of(samples, part, parts);
      for (Index first = share.begin; first < share.end; first += run)
        body(part, Span{first, std::min(first + run, share.end)});
    });
  }

  Index samples, time;
  bool by_sample;  ///< A thread takes a few samples through every pass. Otherwise they share each pass.
  int parts;
  Index run;
};

/// The passes over a run of samples. A slot is one channel of one sample, or of the whole batch.
template <class T>
class Passes {
 public:
  /// `data` and, unless it is null, `g` are dense in the layout that suits `x`.
  Passes(const ChannelNorm& norm, const Sharing& sharing, Span samples, const Array& x, const T* data,
         const T* g)
      : x_(data),
        g_(g),
        start_(samples.begin * x.shape[1] * x.shape[2]),
        first_group_(samples.begin * norm.groups),
        channels_last_(has_channels_last(x)),
        across_batch_(norm.across_batch),
        samples_(samples.size()),
        channels_(x.shape[1]),
        cells_(x.shape[2]),
        group_channels_(channels_ / norm.groups),
        group_size_(static_cast<double>(group_channels_ * cells_ * (across_batch_ ? samples_ : 1))),
        time_(sharing.by_sample ? 0 : sharing.time),
        loops_(channels_last_ ? loops<NormLoops<T>>().by_column : loops<NormLoops<T>>().by_row) {
    if (channels_last_ && across_batch_) cells_ *= std::exchange(samples_, 1);
    rows_ = channels_last_ ? cells_ : channels_;
    block_rows_ = channels_last_ ? 128 : std::max<Index>(4096 / cells_, 1);
    blocks_per_sample_ = ceil_div(rows_, block_rows_);
    for (PoolVector<T>* values : {&centre, &g_scale, &x_scale, &shift}) values->resize(slots());
  }

  /// Takes each slot's centre from its group's mean.
  void centre_on(const T* statistics) {
    for (Index slot = 0, group = first_group_; slot < slots(); slot += group_channels_, ++group)
      std::fill_n(&centre[slot], group_channels_, statistics[2 * group]);
  }

  /// By slot; see `NormLoops::Channels::sums`.
  PoolVector<Sums> sums() const {
    const Index pieces = channels_last_ ? blocks_per_sample_ : 1;
    const Index count = samples_ * pieces * channels_;
    const Scratch<T> partial(2 * count);
    for_each_block([&](const Place& place) {
      const Index at = channels_last_ ? place.number * channels_ : (place.sample * channels_) + place.row;
      loops_.sums(place.block, &centre[place.slot], &partial[at], &partial[count + at]);
    });
    PoolVector<Sums> totals(slots());
    for (Index piece = 0; piece < samples_ * pieces; ++piece) {
      Sums* const total = &totals[first_slot(piece / pieces)];
      for (Index c = 0; c < channels_; ++c) {
        total[c].of_g += partial[(piece * channels_) + c];
        total[c].of_products += partial[count + (piece * channels_) + c];
      }
    }
    return totals;
  }

  /// Calls `body(group)`, whose means are those of `sums` times `weight`, unless that is null.
  template <class Body>
  void for_each_group(const PoolVector<Sums>& sums, const T* weight, const Body& body) const {
    Index channel = 0;
    for (Index slot = 0, number = first_group_; slot < slots();
         slot += group_channels_, channel += group_channels_, ++number) {
      if (channel == channels_) channel = 0;
      Sums total;
      for (Index i = 0; i < group_channels_; ++i) {
        const double factor = weight == nullptr ? 1 : weight[channel + i];
        total.of_g += factor * sums[slot + i].of_g;
        total.of_products += factor * sums[slot + i].of_products;
      }
      body(Group{number,
                 slot,
                 channel,
                 group_channels_,
                 {total.of_g / group_size_, total.of_products / group_size_}});
    }
  }

  void map(T* out) const {
    for_each_block([&](const Place& place) {
      const Index slot = place.slot;
      loops_.map(place.block, {&centre[slot], &g_scale[slot], &x_scale[slot], &shift[slot]},
                 out + (place.block.x - x_));
    });
  }

  PoolVector<T> centre, g_scale, x_scale, shift;  ///< By slot, as in a ChannelMap. They start as zeros.

 private:
  struct Place {
    Index number, sample, row, slot;
    NormBlock<T> block;
  };

  Index slots() const { return (across_batch_ ? 1 : samples_) * channels_; }
  Index first_slot(Index sample) const { return across_batch_ ? 0 : sample * channels_; }

  template <class Body>
  void for_each_block(const Body& body) const {
    const Index length = channels_last_ ? channels_ : cells_;
    parallel_for(samples_ * blocks_per_sample_, time_, [&](Index begin, Index end) {
      for (Index number = begin; number < end; ++number) {
        const Index sample = number / blocks_per_sample_;
        const Index row = number % blocks_per_sample_ * block_rows_;
        const Index at = start_ + (((sample * rows_) + row) * length);
        const NormBlock<T> block{x_ + at, g_ == nullptr ? nullptr : g_ + at,
                                 std::min(block_rows_, rows_ - row), length};
        body(Place{number, sample, row, first_slot(sample) + (channels_last_ ? 0 : row), block});
      }
    });
  }

  const T *x_, *g_;
  Index start_, first_group_;
  bool channels_last_, across_batch_;
  Index samples_, channels_, cells_, group_channels_;
  double group_size_;
  Index time_;
  typename NormLoops<T>::Channels loops_;
  Index rows_, block_rows_, blocks_per_sample_;  // Of one sample, as a matrix in memory.
};

template <class T>
void normalize(Passes<T> passes, double eps, const T* weight, const T* bias, T* y, T* statistics) {
  passes.for_each_group(passes.sums(), nullptr, [&](const Group& group) {
    statistics[2 * group.number] = static_cast<T>(group.means.of_g);
  });
  // Around that first mean nothing cancels, and what it was off by shows.
  passes.centre_on(statistics);
  passes.for_each_group(passes.sums(), nullptr, [&](const Group& group) {
    const double error = group.means.of_g;
    const double variance = std::max(group.means.of_products - (error * error), 0.0);
    const double inverse = 1 / std::sqrt(variance + eps);
    statistics[2 * group.number] += static_cast<T>(error);
    statistics[(2 * group.number) + 1] = static_cast<T>(variance);
    for (Index i = 0; i < group.channels; ++i) {
      const double slope = weight[group.first_channel + i] * inverse;
      passes.x_scale[group.first_slot + i] = static_cast<T>(slope);
      passes.shift[group.first_slot + i] = static_cast<T>(bias[group.first_channel + i] - (slope * error));
    }
  });
  passes.map(y);
}

/// Adds the gradients of the bias and the weight to `by_channel`. `dx` may be null.
template <class T>
void differentiate(Passes<T> passes, double eps, const T* weight, const T* statistics, T* dx,
                   Sums* by_channel) {
  passes.centre_on(statistics);
  const PoolVector<Sums> sums = passes.sums();
  passes.for_each_group(sums, weight, [&](const Group& group) {
    const double inverse = 1 / std::sqrt(statistics[(2 * group.number) + 1] + eps);
    for (Index i = 0; i < group.channels; ++i) {
      const Index slot = group.first_slot + i;
      const Index channel = group.first_channel + i;
      passes.g_scale[slot] = static_cast<T>(inverse * weight[channel]);
      passes.x_scale[slot] = static_cast<T>(-inverse * inverse * inverse * group.means.of_products);
      passes.shift[slot] = static_cast<T>(-inverse * group.means.of_g);
      by_channel[channel].of_g += sums[slot].of_g;
      by_channel[channel].of_products += inverse * sums[slot].of_products;
    }
  });
  if (dx != nullptr) passes.map(dx);
}

}  // namespace

Strides ChannelNorm::strides_for(const Array& x) {
  return has_channels_last(x) ? strides_in_order(x.shape, {0, 2, 1}) : row_major_strides(x.shape);
}

void ChannelNorm::forward(const Array& x, const Array& weight, const Array& bias, const Array& y,
                          const Array& statistics) const {
  if (x.size == 0) return fill_zero(statistics);
  const Packed in(x, strides_for(x));
  const Packed scale(weight);
  const Packed shift(bias);
  const Sharing sharing(*this, x);
  with_float(x.dtype, [&]<class T> {
    sharing.for_each_run([&](int /*part*/, Span samples) {
      normalize(Passes<T>(*this, sharing, samples, x, in.as<T>(), nullptr), eps, scale.as<T>(), shift.as<T>(),
                y.as<T>(), statistics.as<T>());
    });
  });
}

void ChannelNorm::backward(const Array& g, const Array& x, const Array& weight, const Array& statistics,
                           const NormGradients& gradients) const {
  if (x.size == 0) return zero_all({gradients.weight, gradients.bias});
  const Packed gradient(g, strides_for(x));
  const Packed in(x, strides_for(x));
  const Packed scale(weight);
  const Packed saved(statistics);
  const Sharing sharing(*this, x);
  const Index channels = weight.size;
  PoolVector<Sums> by_part(sharing.parts * channels);
  with_float(x.dtype, [&]<class T> {
    sharing.for_each_run([&](int part, Span samples) {
      differentiate(Passes<T>(*this, sharing, samples, x, in.as<T>(), gradient.as<T>()), eps, scale.as<T>(),
                    saved.as<T>(), gradients.x == nullptr ? nullptr : gradients.x->as<T>(),
                    &by_part[part * channels]);
    });
    for (const auto& [result, sum] :
         {std::pair{gradients.weight, &Sums::of_products}, {gradients.bias, &Sums::of_g}}) {
      for (Index c = 0; c < channels && result != nullptr; ++c) {
        double total = 0;
        for (int part = 0; part < sharing.parts; ++part) total += by_part[(part * channels) + c].*sum;
        result->template as<T>()[c] = static_cast<T>(total);
      }
    }
  });
}

}  // namespace xg::kernels
