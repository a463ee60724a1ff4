#pragma once
#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <vector>

#include "kernels/memory.hpp"
#include "xgrad/array.hpp"
#include "xgrad/runtime.hpp"

namespace xg::kernels {

/// Everything that a plan depends on, as a list of numbers.
class PlanKey {
 public:
  PlanKey() { add(threads()); }

  void add(Index value) {
    values_[size_++] = value;
    hash_ = (hash_ * 33) + static_cast<std::uint64_t>(value);
  }
  void add(const Array& array) {
    add(array.rank());
    for (Index axis = 0; axis < array.rank(); ++axis) {
      add(array.shape[axis]);
      add(array.strides[axis]);
    }
  }

  std::span<const Index> values() const { return {values_.data(), size_}; }
  std::uint64_t hash() const { return hash_ * 0x9E3779B97F4A7C15; }

 private:
  std::array<Index, (6 * max_rank) + 8> values_;  // Room for three arrays.
  std::size_t size_ = 0;
  std::uint64_t hash_ = 0;
};

/// The plans that this thread used last. Each key maps to a set of a few, newest first.
template <class Plan>
class PlanCache {
 public:
  /// Calls `use` with the plan for `key`, which `make()` returns if there is none yet.
  template <class Make, class Use>
  static void with(const PlanKey& key, const Make& make, const Use& use) {
    if (closed_) [[unlikely]] {
      use(make());
      return;
    }
    thread_local PlanCache cache;
    auto& set = cache.sets_[key.hash() >> (64 - set_bits)];
    const auto* found = std::ranges::find_if(
        set, [&](const auto& entry) { return entry && std::ranges::equal(entry->key, key.values()); });
    if (found == set.end()) [[unlikely]] {
      set.back().reset(new Entry{{key.values().begin(), key.values().end()}, make()});
      std::rotate(set.begin(), set.end() - 1, set.end());
      found = set.begin();
    }
    use((*found)->plan);
  }

  ~PlanCache() { closed_ = true; }

 private:
  struct Entry {
    PoolVector<Index> key;
    Plan plan;
  };

  static constexpr int set_bits = 5;
  static inline constinit thread_local bool closed_ = false;  // Later destructors may still run ops.
  // On the heap: a library that is loaded at run time gets little room for thread-local data.
  using Set = std::array<std::unique_ptr<Entry>, 8>;
  std::vector<Set> sets_ = std::vector<Set>(1 << set_bits);
};

}  // namespace xg::kernels
