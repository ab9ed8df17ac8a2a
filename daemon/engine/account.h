#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/accounts/reading.h"
#include "daemon/engine/case_file.h"
#include "daemon/watch/process.h"

namespace leakd {

struct TimeLeft {
  Seconds left;
  Limit limit;
};

// What NVML says of one process on one GPU.
struct DeviceShare {
  Seconds time{};
  int64_t used = 0;
  int64_t probed = 0;       // by all the process's accounts on that GPU,
  int64_t probed_high = 0;  // and the most since the last reading
};

// Memory that a process's counters do not show: what it holds of one GPU, of pinned memory or of one pool. Pure.
class Account {
 public:
  explicit Account(AccountKey key) : key_(key) {}

  struct Surroundings {
    std::string device;
    std::optional<DeviceShare> share;  // told to one account for each GPU
    std::optional<Limit> device_limit;
    int64_t pooled = 0;  // the most of its slabs that pools answer for
  };

  void observe(Seconds now, const AccountReading& reading, Surroundings around, const TrendSettings& settings);

  AccountKey key() const { return key_; }
  const AccountReading& reading() const { return reading_; }
  const std::string& device() const { return device_; }
  int64_t used_bytes() const;
  int64_t earlier_bytes() const { return std::min(first_outside_.value_or(0), outside_); }
  int64_t unexplained_bytes() const { return outside_ - earlier_bytes(); }

  // Of the blocks that lines answer for.
  const Trend& own_trend() const { return blocks_.trend(); }
  // That, unless only the rest grows: what NVML sees and no probe does, or what a pool holds beyond its peak use.
  const Trend& trend() const;
  Conclusion conclude() const;
  // CUDA's own blocks always have stacks, and need none.
  bool needs_capture() const { return reading_.capturable && own_trend().suspected; }
  const std::optional<TimeLeft>& time_left() const { return time_left_; }

  CaseFile case_file;

 private:
  void observe_rest(Seconds now, const std::optional<DeviceShare>& share, const TrendSettings& settings);
  void estimate_time_left(Seconds now, const std::optional<Limit>& device_limit);

  AccountKey key_;
  AccountReading reading_;
  std::string device_;
  TrendTracker blocks_{Seconds::zero()};
  TrendTracker rest_{Seconds::zero()};
  std::optional<TimeLeft> time_left_;
  double swing_ = 0;  // how far the peaks have lately stood above the troughs
  int64_t last_probed_high_ = 0;
  Seconds share_time_{-1};
  int64_t outside_ = 0;
  std::optional<int64_t> first_outside_;
};

// The last allocation that a device refused.
struct OutOfMemory {
  std::chrono::system_clock::time_point time;
  uint64_t bytes = 0;
  AccountKey account;
  NamedStack stack;
  std::vector<Finding> holders;  // most live bytes first
  double slab_bytes = 0;
};

struct Accounts {
  bool followed = false;  // it has a library that calls for them
  bool uses_cuda = false;
  bool monitored = false;  // more may be heard, also for a moment after the process has ended
  bool given_up = false;   // its probes failed
  uint64_t scanned_address_space = 0;
  Seconds scan_due{};
  Seconds scan_interval{2};

  std::vector<Account> all;
  std::shared_ptr<const OutOfMemory> out_of_memory;
  std::vector<std::string> problems;
  Seconds cost{};

  Account* find(AccountKey key);

  // A job that dies of its leak frees it on the way out. So its accounts go back to when they last grew, if that was
  // just before. Call the first after each update.
  void remember_growth(Seconds now);
  void close();

  std::vector<Account> last_growing;
  Seconds last_grew{};
};

}  // namespace leakd
