#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <vector>

#include "bpf/events.h"
#include "daemon/stacks/unwinder.h"
#include "daemon/trace/layout_history.h"
#include "daemon/trace/program.h"

namespace leakd {

// Copies of stacks that wait to be unwound. Most blocks are freed within moments, and theirs never are.
class WaitingStacks {
 public:
  WaitingStacks(Program& program, LayoutHistory& layouts);

  void add_python(const python_event& event);
  void drop_python(uint32_t thread) { python_by_thread_.erase(thread); }
  // Gives a provisional id, which lasts until unwind_survivors().
  StackId add(const sample_event& sample);
  // Gives a lasting id.
  StackId unwind_now(const sample_event& sample);
  bool full() const;

  // Gives each block in the ledger its lasting stack, and drops all the copies.
  void unwind_survivors(std::span<Ledger* const> ledgers);
  void unwind_survivors(Ledger& ledger) { unwind_survivors(std::array{&ledger}); }

  // Stands in for the stack of each block that may pass to another line unseen. It has no frames, so no line.
  StackId recycled() const { return program_.stacks.intern({.thread_name = "recycled"}); }

  // By estimated bytes, of all that were unwound. 1 if none was.
  double whole_share() const { return unwound_bytes_ > 0 ? whole_bytes_ / unwound_bytes_ : 1; }

 private:
  struct Copy {
    size_t sample;  // offsets in the buffer
    std::optional<size_t> python;
  };

  size_t store(const void* data, size_t size);
  StackId unwind(const Copy& copy);

  Program& program_;
  LayoutHistory& layouts_;
  Unwinder unwinder_;
  std::vector<std::byte> buffer_;
  std::vector<Copy> copies_;
  absl::flat_hash_map<uint32_t, python_stack> python_by_thread_;
  double unwound_bytes_ = 0;
  double whole_bytes_ = 0;
};

inline double weight_of(const sample_event& sample) { return 0x1p32 / (sample.threshold + 1.0); }

}  // namespace leakd
