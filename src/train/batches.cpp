#include "xgrad/batches.hpp"

#include <cmath>

#include "kernels/philox.hpp"
#include "xgrad/creation.hpp"
#include "xgrad/index.hpp"
#include "xgrad/random.hpp"
#include "xgrad/shaping.hpp"

namespace xg::detail {
namespace {

/// No epoch has this number, so a split is unrelated to the batches of the same seed.
constexpr Index split_stream = -1;

Index row_count(std::string_view op, std::span<const Tensor> data) {
  if (data.empty()) fail(op, "the data set has no tensors");
  for (const Tensor& column : data) {
    if (column.rank() == 0) fail(op, "a tensor of shape () has no rows");
    if (column.size(0) != data[0].size(0)) {
      fail(op, "shapes ", data[0].shape(), " and ", column.shape(), " differ in their number of rows");
    }
  }
  return data[0].size(0);
}

Tensor all_rows(Index count, bool shuffle, std::uint64_t seed, Index stream) {
  return shuffle ? permutation(count, Generator(kernels::derive_key(seed, stream))) : arange(count);
}

Tensor sampled_rows(Index count, const Sampler& sampler, Index epoch) {
  std::vector<Index> rows = sampler(epoch);
  for (const Index row : rows) {
    if (row < 0 || row >= count)
      fail("Batches", "the sampler gave row ", row, ", but there are ", count, " rows");
  }
  const Shape shape{std::ssize(rows)};
  return adopt(std::move(rows), shape);
}

void take_rows(std::span<const Tensor> data, const Tensor& rows, std::span<Tensor> into) {
  for (std::size_t i = 0; i < data.size(); ++i) into[i] = take(data[i], rows, 0);
}

}  // namespace

RowOrder::RowOrder(std::span<const Tensor> data, const BatchOptions& options, Index epoch)
    : batch_size_(options.size) {
  const Index count = row_count("Batches", data);
  if (batch_size_ < 1) fail("Batches", "the batch size is ", batch_size_, "; it must be at least 1");
  if (epoch < 0) fail("Batches", "the epoch is ", epoch, "; epochs count from 0");
  rows_ = options.sampler ? sampled_rows(count, options.sampler, epoch)
                          : all_rows(count, options.shuffle, options.seed, epoch);
  const bool short_last = rows_.size() % batch_size_ != 0 && !options.drop_last;
  batch_count_ = (rows_.size() / batch_size_) + (short_last ? 1 : 0);
}

void RowOrder::gather(std::span<const Tensor> data, Index batch, std::span<Tensor> into) const {
  if (batch < 0 || batch >= batch_count_)
    fail("Batches", "there is no batch ", batch, " among ", batch_count_);
  take_rows(data, slice(rows_, 0, batch * batch_size_, (batch + 1) * batch_size_), into);
}

BatchCursor::BatchCursor(std::span<const Tensor> data, BatchOptions options)
    : options_(std::move(options)),
      seed_(scalar(static_cast<Index>(options_.seed))),
      epoch_(scalar(Index{0})),
      rows_(scalar(Index{0})),
      order_(data, options_, 0) {}

void BatchCursor::advance(std::span<const Tensor> data, std::span<Tensor> into) {
  // The Variables have the last word, since a checkpoint may have been loaded into them.
  const auto seed = static_cast<std::uint64_t>(seed_.value().item<Index>());
  const Index now = epoch();
  if (seed != options_.seed || now != ordered_epoch_) {
    options_.seed = seed;
    ordered_epoch_ = -1;
    order_ = RowOrder(data, options_, now);
    ordered_epoch_ = now;
  }
  const Index batch = position();
  order_.gather(data, batch, into);
  const bool is_last = batch + 1 == order_.batch_count();
  rows_.assign(scalar(is_last ? 0 : (batch + 1) * options_.size));
  if (is_last) epoch_.assign(scalar(now + 1));
}

void split_rows(std::span<const Tensor> data, const SplitOptions& options, std::span<Tensor> train,
                std::span<Tensor> test) {
  const Index count = row_count("train_test_split", data);
  const double held_out = std::round(options.test_fraction * static_cast<double>(count));
  if (!(held_out >= 1 && held_out < static_cast<double>(count))) {
    fail("train_test_split", "a test_fraction of ", options.test_fraction, " of ", count,
         " rows does not leave a row on each side");
  }
  const Index boundary = count - static_cast<Index>(held_out);
  const Tensor rows = all_rows(count, options.shuffle, options.seed, split_stream);
  take_rows(data, slice(rows, 0, 0, boundary), train);
  take_rows(data, slice(rows, 0, boundary, count), test);
}

}  // namespace xg::detail
