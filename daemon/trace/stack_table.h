#pragma once

#include <absl/container/node_hash_map.h>

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/ledger/ledger.h"
#include "daemon/stacks/modules.h"

namespace leakd {

struct Stack {
  std::vector<CodeAddress> frames;  // innermost first
  // These two are set only in a Python process, for a thread that ran no Python.
  std::string thread_name;
  std::optional<CodeAddress> main_thread_line;

  bool operator==(const Stack&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Stack& stack) {
    return Hash::combine(std::move(hash), stack.frames, stack.thread_name);
  }
};

// Numbers the distinct stacks of one capture. Any thread may call it.
class StackTable {
 public:
  static constexpr size_t kMostFrames = 1 << 21;  // in all its stacks

  // Once the table is full, every new stack is the empty one.
  StackId intern(Stack stack) {
    const std::scoped_lock lock(mutex_);
    if (frames_ + stack.frames.size() > kMostFrames && !ids_.contains(stack)) {
      overflowed_ = true;
      stack = {};
    }
    const auto [entry, is_new] = ids_.try_emplace(std::move(stack), stacks_.size());
    if (is_new) {
      stacks_.push_back(&entry->first);
      frames_ += entry->first.frames.size();
    }
    return entry->second;
  }

  // The reference stays valid.
  const Stack& at(StackId id) const {
    const std::scoped_lock lock(mutex_);
    return *stacks_[id];
  }

  bool overflowed() const {
    const std::scoped_lock lock(mutex_);
    return overflowed_;
  }

 private:
  mutable std::mutex mutex_;
  absl::node_hash_map<Stack, StackId> ids_;
  std::vector<const Stack*> stacks_;
  size_t frames_ = 0;
  bool overflowed_ = false;
};

}  // namespace leakd
