#include "xgrad/batches.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

#include "support.hpp"
#include "xgrad/random.hpp"

namespace xg {
namespace {

static_assert(std::ranges::forward_range<Batches<2>>);

/// Row i has the label i and the features (i, -i).
Dataset<2> numbered(Index rows) { return {stack({arange(rows), -arange(rows)}, 1) * 1.0, arange(rows)}; }

Numbers labels_of(const Dataset<2>& data) {
  CHECK(numbers(data[0]) == numbers(stack({data[1], -data[1]}, 1)));
  return numbers(data[1]);
}

std::vector<Numbers> labels_of(const Batches<2>& batches) {
  std::vector<Numbers> all;
  for (const Dataset<2>& batch : batches) all.push_back(labels_of(batch));
  return all;
}

Numbers sorted(const std::vector<Numbers>& parts) {
  Numbers all;
  for (const Numbers& part : parts) all.insert(all.end(), part.begin(), part.end());
  std::ranges::sort(all);
  return all;
}

TEST_CASE("batches: the last is short, or dropped on request") {
  using Lists = std::vector<Numbers>;
  CHECK(labels_of(Batches(numbered(5), {.size = 2, .shuffle = false})) == Lists{{0, 1}, {2, 3}, {4}});
  CHECK(labels_of(Batches(numbered(5), {.size = 2, .shuffle = false, .drop_last = true})) ==
        Lists{{0, 1}, {2, 3}});
  CHECK(Batches(numbered(4), {.size = 2}).size() == 2);
  CHECK(Batches(numbered(3), {.size = INT64_MAX})[0][1].size() == 3);
  CHECK(Batches(numbered(0)).size() == 0);
}

TEST_CASE("batches: a shuffle has each row once, and depends only on the seed and the epoch") {
  const auto epoch = [](std::uint64_t seed, Index number) {
    return labels_of(Batches(numbered(50), {.size = 8, .seed = seed}, number));
  };
  const Numbers random_state = numbers(default_generator().state());
  const auto first = epoch(0, 1);
  CHECK(numbers(default_generator().state()) == random_state);
  CHECK(sorted(first) == numbers(arange(50)));
  rand({1});
  CHECK(first == epoch(0, 1));
  CHECK(first != epoch(0, 2));
  CHECK(first != epoch(1, 1));
  CHECK(first != epoch(1, 0));
  CHECK(first[3] == labels_of(Batches(numbered(50), {.size = 8}, 1)[3]));
}

TEST_CASE("batches: a stream that resumes with another batch size skips no row") {
  const Dataset<1> data{arange(12)};
  BatchStream small(data, {.size = 2, .shuffle = false}), large(data, {.size = 4, .shuffle = false});
  for (int i = 0; i < 2; ++i) small.next();
  for (const auto& [name, variable] : small.state()) large.state()[name].assign(variable);
  CHECK(numbers(large.next()[0]) == Numbers{4, 5, 6, 7});
}

TEST_CASE("batches: a sampler chooses the rows") {
  const BatchOptions options{.size = 2,
                             .sampler = [](Index epoch) { return std::vector<Index>{epoch, 0, 0}; }};
  CHECK(labels_of(Batches(numbered(5), options, 4)) == std::vector<Numbers>{{4, 0}, {0}});
  CHECK_FAILS("the sampler gave row 5", Batches(numbered(5), options, 5));
}

TEST_CASE("batches: a split puts each row on one side") {
  const auto [train, test] = train_test_split(numbered(50), {.seed = 1});
  CHECK(test[1].size() == 10);
  CHECK(sorted({labels_of(train), labels_of(test)}) == numbers(arange(50)));
  CHECK(labels_of(test) == labels_of(train_test_split(numbered(50), {.seed = 1}).test));
  CHECK(labels_of(test) != labels_of(train_test_split(numbered(50), {.seed = 2}).test));
  CHECK(labels_of(train_test_split(numbered(5), {.test_fraction = 0.4, .shuffle = false}).test) ==
        Numbers{3, 4});
}

TEST_CASE("batches: mistakes are errors") {
  CHECK_FAILS("(3, 2) and (4, 1)", Batches(Dataset<2>{ones({3, 2}), ones({4, 1})}));
  CHECK_FAILS("no rows", Batches(Dataset<1>{scalar(1)}));
  CHECK_FAILS("batch size is 0", Batches(numbered(5), {.size = 0}));
  CHECK_FAILS("no batch 1 among 1", Batches(numbered(5))[1]);
  for (const double fraction : {0.0, 0.01, 1.0, 7.0, std::numeric_limits<double>::quiet_NaN()}) {
    CHECK_FAILS("a row on each side", train_test_split(numbered(5), {.test_fraction = fraction}));
  }
}

}  // namespace
}  // namespace xg
