#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include "bpf/events.h"
#include "daemon/python/object_shares.h"
#include "daemon/trace/link_holder.h"
#include "daemon/trace/program.h"

namespace leakd {

// Finds the lines that make the small Python objects that stay. A thread of its own counts them, with no trap. Each
// hardware watchpoint waits on a free block until an object is born there and gets old. For the recorder's thread.
class ObjectWatch {
 public:
  using Shared = std::span<watchpoint, WATCHPOINTS>;

  // `started` is the zero of all its times.
  ObjectWatch(const Program& program, std::unique_ptr<LinkHolder> holder, Shared shared, Seconds started);

  void on_birth(const sample_event& sample, StackId stack);
  void leave_busy_blocks(Seconds now);
  // Call it often. If the watchpoints are lost, what they have shown stands.
  void tend(Seconds now);
  void stop();

  uint64_t hits() const;
  Seconds time_armed() const { return time_armed_; }  // that the job ran with any watchpoint on
  std::shared_ptr<const ObjectGrowth> growth() const;
  std::span<const WatchedObject> objects() const { return objects_; }

 private:
  struct Slot {
    Seconds since{};     // it has waited here; or, while off, when it may start again
    uint64_t birth = 0;  // as watchpoint::birth
    Seconds born{};
    StackId stack = 0;
    std::optional<size_t> object;  // its occupant, in `objects_`
    bool searched = false;         // for the blocks that it owns
  };

  void count_objects(const std::stop_token& stop);
  void follow_occupant(size_t index, const ObjectGrowth& growth, Seconds now);
  bool is_done(size_t index, const ObjectGrowth& growth, Seconds now) const;
  const ObjectKind* most_wanted(const ObjectGrowth& growth) const;
  void seek(size_t index, const ObjectGrowth& growth, Seconds now);
  void move(size_t index, uint64_t address);

  const Program& program_;
  std::unique_ptr<LinkHolder> holder_;
  Shared shared_;
  Seconds started_;
  Seconds tended_{};
  Seconds processor_time_{};
  Seconds time_armed_{};
  std::array<Slot, WATCHPOINTS> slots_{};
  std::vector<WatchedObject> objects_;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, double> effort_;  // by type and size
  std::mt19937_64 random_{std::random_device()()};

  mutable std::mutex mutex_;
  std::shared_ptr<const ObjectGrowth> growth_ = std::make_shared<ObjectGrowth>();
  std::jthread counter_;
};

}  // namespace leakd
