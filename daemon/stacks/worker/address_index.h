#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace leakd {

// Finds which of many ranges holds an address. Where several do, it is the one that starts last, and of those the one
// that was added last.
template <typename T>
class AddressIndex {
 public:
  void add(uint64_t start, uint64_t end, T value) {
    if (start < end) entries_.push_back({start, end, 0, value});
  }

  // Call it between the last `add` and the first `find`.
  void seal() {
    std::ranges::stable_sort(entries_, {}, &Entry::start);
    entries_.shrink_to_fit();
    uint64_t reach = 0;
    for (auto& entry : entries_) entry.reach = reach = std::max(reach, entry.end);
  }

  const T* find(uint64_t address) const {
    const auto beyond = std::ranges::upper_bound(entries_, address, {}, &Entry::start);
    for (auto entry = std::reverse_iterator(beyond); entry != entries_.rend() && entry->reach > address; ++entry) {
      if (entry->end > address) return &entry->value;
    }
    return nullptr;
  }

  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    uint64_t start;
    uint64_t end;
    uint64_t reach;  // the furthest end of this entry and all before it
    T value;
  };

  std::vector<Entry> entries_;
};

}  // namespace leakd
