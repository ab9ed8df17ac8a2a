#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "common/result.h"
#include "daemon/engine/viewer.h"

namespace leakd {

// Refuses a caller who asks too much, before that costs anyone else anything. Any thread may call it.
class Gate {
 public:
  // A capture's place, for as long as it is held.
  using Ticket = std::shared_ptr<void>;

  // `weight` is in ordinary calls.
  Result<> admit(const Viewer& viewer, Seconds now, double weight = 1);
  Result<Ticket> admit_capture(const Viewer& viewer, Seconds now);

  uint64_t refusals() const { return refusals_; }

 private:
  struct Allowance {
    double burst;
    double per_second;
  };

  // A token bucket, kept as the time at which it will be full again.
  struct Bucket {
    Seconds full_at{};
    bool take(Seconds now, Allowance allowance, double weight);
  };

  struct User {
    Bucket calls;
    Bucket captures;
    std::weak_ptr<void> capture;
  };

  User& user(uid_t uid, Seconds now);

  std::mutex mutex_;
  std::map<uid_t, User> users_;
  std::atomic<uint64_t> refusals_;
};

}  // namespace leakd
