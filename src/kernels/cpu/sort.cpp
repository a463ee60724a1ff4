// Elements become unsigned keys that sort as they do, so that one sort serves every dtype.
#include "kernels/cpu/sort.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <span>

#include "kernels/cpu/copy.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"

namespace xg::kernels {
namespace {

struct Item {
  std::uint64_t key;
  Index position;
  bool operator<(const Item& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

template <class T>
std::uint64_t key_of(T x) {
  using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  constexpr Bits sign = Bits{1} << ((8 * sizeof(Bits)) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Bits>(x + T{0});  // Adding zero makes -0 into +0.
    return x != x ? ~Bits{0} : bits ^ (-(bits / sign) | sign);
  } else {
    return static_cast<Bits>(x) ^ sign;
  }
}

/// Each item goes to the place given by how many come before it. That has no branch to mispredict.
void rank_sort(std::span<const Item> items, Item* sorted) {
  for (std::size_t i = 0; i < items.size(); ++i) {
    const std::uint64_t key = items[i].key;
    Index place = 0;
    for (std::size_t j = 0; j < i; ++j) place += items[j].key <= key ? 1 : 0;
    for (std::size_t j = i + 1; j < items.size(); ++j) place += items[j].key < key ? 1 : 0;
    sorted[place] = items[i];
  }
}

void insertion_sort(Item* begin, const Item* end) {
  for (Item* next = begin; next < end; ++next) {
    const Item item = *next;
    Item* place = next;
    for (; place != begin && item.key < place[-1].key; --place) *place = place[-1];
    *place = item;
  }
}

/// Deals the items into buckets by the highest bits in which they differ, and sorts each bucket.
/// The result is in `other`, and `items` serves as working memory.
void radix_sort(std::span<Item> items, Item* other) {
  constexpr std::size_t few = 20;
  constexpr int most_bits = 10;
  if (items.size() <= few) {
    rank_sort(items, other);
    return;
  }
  const auto [lowest, highest] = std::ranges::minmax(items, {}, &Item::key);
  const int differing = static_cast<int>(std::bit_width(highest.key - lowest.key));
  if (differing == 0) {
    std::ranges::copy(items, other);
    return;
  }
  const int bits = std::min({differing, static_cast<int>(std::bit_width(items.size())), most_bits});
  const auto bucket_of = [low = lowest.key, shift = differing - bits](const Item& item) {
    return (item.key - low) >> shift;
  };
  const Index buckets = Index{1} << bits;
  const Scratch<Index> next(buckets);
  std::fill_n(next.data(), buckets, 0);
  for (const Item& item : items) ++next[bucket_of(item)];
  std::exclusive_scan(next.data(), next.data() + buckets, next.data(), Index{0});
  for (const Item& item : items) other[next[bucket_of(item)]++] = item;
  parallel_for(buckets, std::ssize(items), [&](Index first, Index last) {
    const Index start = first == 0 ? 0 : next[first - 1];
    for (Index b = first, begin = start; b < last; begin = next[b++]) {
      const auto count = static_cast<std::size_t>(next[b] - begin);
      if (count <= 4) continue;
      radix_sort({other + begin, count}, &items[begin]);
      std::copy_n(&items[begin], count, other + begin);
    }
    insertion_sort(other + start, other + next[last - 1]);  // For the buckets that were passed over.
  });
}

/// Leaves the first `kept` items of a row in order in `sorted`. Both buffers hold a row.
template <class T>
void sort_row(const T* row, Index length, std::uint64_t flip, Index kept, Item* items, Item* sorted) {
  const auto item = [&](Index i) { return Item{key_of(row[i]) ^ flip, i}; };
  if (kept > length / 16) {
    for (Index i = 0; i < length; ++i) items[i] = item(i);
    radix_sort({items, static_cast<std::size_t>(length)}, sorted);
    return;
  }
  for (Index i = 0; i < kept; ++i) sorted[i] = item(i);
  std::make_heap(sorted, sorted + kept);
  for (Index i = kept; i < length; ++i) {
    if (item(i).key >= sorted->key) continue;
    std::pop_heap(sorted, sorted + kept);
    sorted[kept - 1] = item(i);
    std::push_heap(sorted, sorted + kept);
  }
  std::sort_heap(sorted, sorted + kept);
}

}  // namespace

void argsort_rows(const Array& x, bool descending, const Array& out) {
  if (out.size == 0) return;
  const Packed packed(x);
  const Index length = x.shape.back();
  const Index kept = out.shape.back();
  const std::uint64_t flip = descending ? ~std::uint64_t{0} : 0;
  parallel_for(x.size / length, x.size + (10 * out.size), [&](Index begin, Index end) {
    const Scratch<Item> items(length);
    const Scratch<Item> sorted(length);
    for (Index row = begin; row < end; ++row) {
      with_number(x.dtype, [&]<class T> {
        sort_row(packed.as<T>() + (row * length), length, flip, kept, items.data(), sorted.data());
      });
      for (Index i = 0; i < kept; ++i) out.as<Index>()[(row * kept) + i] = sorted[i].position;
    }
  });
}

}  // namespace xg::kernels
