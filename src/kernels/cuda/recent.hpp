#pragma once
#include <cstddef>
#include <list>
#include <map>

namespace xg::kernels::cuda {

/// A cache that forgets the entry that was used longest ago.
template <class Key, class Value>
class Recent {
 public:
  explicit Recent(std::size_t capacity) : capacity_(capacity) {}

  /// The reference lasts until the next call.
  template <class Make>
  Value& find_or(const Key& key, const Make& make) {
    if (const auto found = positions_.find(key); found != positions_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return entries_.front().second;
    }
    Entries fresh;
    fresh.emplace_back(key, make());
    positions_.emplace(key, fresh.begin());
    entries_.splice(entries_.begin(), fresh);
    if (entries_.size() > capacity_) {
      positions_.erase(entries_.back().first);
      entries_.pop_back();
    }
    return entries_.front().second;
  }

 private:
  using Entries = std::list<std::pair<Key, Value>>;
  std::size_t capacity_;
  Entries entries_;
  std::map<Key, typename Entries::iterator> positions_;
};

}  // namespace xg::kernels::cuda
