// A data set is an array of Tensors, such as images and labels, whose rows along axis 0 belong together.
#pragma once
#include <array>
#include <functional>
#include <vector>

#include "xgrad/state.hpp"

namespace xg {

template <std::size_t N>
using Dataset = std::array<Tensor, N>;

/// Gives the rows of an epoch, in order. It may repeat rows and leave rows out.
using Sampler = std::function<std::vector<Index>(Index epoch)>;

struct BatchOptions {
  Index size = 32;
  bool shuffle = true;
  std::uint64_t seed = 0;  ///< The order depends only on this and on the epoch's number.
  bool drop_last = false;  ///< Leaves out a last batch that would be short.
  Sampler sampler{};       ///< In place of `shuffle` and `seed`.
};

struct SplitOptions {
  double test_fraction = 0.2;  ///< Rounded to the nearest row.
  bool shuffle = true;         ///< Without it, the last rows are the test set.
  std::uint64_t seed = 0;
};

namespace detail {

/// Which rows each batch of one epoch has.
class RowOrder {
 public:
  RowOrder(std::span<const Tensor> data, const BatchOptions& options, Index epoch);
  Index batch_count() const { return batch_count_; }
  void gather(std::span<const Tensor> data, Index batch, std::span<Tensor> into) const;

 private:
  Tensor rows_;
  Index batch_size_;
  Index batch_count_ = 0;
};

/// A place in an endless run of epochs.
class BatchCursor {
 public:
  /// Of the next batch.
  Index epoch() const { return epoch_.value().item<Index>(); }
  Index position() const { return rows_.value().item<Index>() / options_.size; }
  State state() const { return {{"seed", seed_}, {"epoch", epoch_}, {"rows", rows_}}; }

 protected:
  BatchCursor(std::span<const Tensor> data, BatchOptions options);
  void advance(std::span<const Tensor> data, std::span<Tensor> into);

 private:
  BatchOptions options_;
  Variable seed_, epoch_;
  Variable rows_;  // Not batches, so that a run that resumes with another batch size skips none.
  Index ordered_epoch_ = 0;
  RowOrder order_;
};

void split_rows(std::span<const Tensor> data, const SplitOptions& options, std::span<Tensor> train,
                std::span<Tensor> test);

}  // namespace detail

/// One epoch's batches: `for (const auto& [x, y] : Batches(data, {.size = 64}, epoch))`. Any batch of any
/// epoch can be had directly, so those two numbers are all that resuming needs.
template <std::size_t N>
class Batches {
 public:
  explicit Batches(const Dataset<N>& data, const BatchOptions& options = {}, Index epoch = 0)
      : data_(data), order_(data, options, epoch) {}

  Index size() const { return order_.batch_count(); }
  Dataset<N> operator[](Index position) const {
    Dataset<N> batch;
    order_.gather(data_, position, batch);
    return batch;
  }

  struct Iterator {
    using value_type = Dataset<N>;
    using difference_type = Index;

    Dataset<N> operator*() const { return (*batches)[position]; }
    Iterator& operator++() { return *this = {batches, position + 1}; }
    Iterator operator++(int) { return std::exchange(*this, {batches, position + 1}); }
    bool operator==(const Iterator&) const = default;

    const Batches* batches = nullptr;
    Index position = 0;
  };
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

 private:
  Dataset<N> data_;
  detail::RowOrder order_;
};

/// The same batches, epoch after epoch without end. It keeps its place in its `state()`, for checkpoints.
template <std::size_t N>
class BatchStream : public detail::BatchCursor {
 public:
  explicit BatchStream(const Dataset<N>& data, const BatchOptions& options = {})
      : BatchCursor(data, options), data_(data) {}

  Dataset<N> next() {
    Dataset<N> batch;
    advance(data_, batch);
    return batch;
  }

 private:
  Dataset<N> data_;
};

template <std::size_t N>
struct Split {
  Dataset<N> train, test;
};

template <std::size_t N>
Split<N> train_test_split(const Dataset<N>& data, const SplitOptions& options = {}) {
  Split<N> split;
  detail::split_rows(data, options, split.train, split.test);
  return split;
}

}  // namespace xg
