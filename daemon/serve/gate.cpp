#include "daemon/serve/gate.h"

#include <algorithm>
#include <ranges>

namespace leakd {
namespace {

constexpr size_t kMostIdleUsers = 1024;
// Of all who do not see all. It leaves room for automatic captures.
constexpr int kMostUserCaptures = 3;

}  // namespace

bool Gate::Bucket::take(Seconds now, Allowance allowance, double weight) {
  const Seconds later = std::max(full_at, now) + Seconds(weight / allowance.per_second);
  if (later - now > Seconds(allowance.burst / allowance.per_second)) return false;
  full_at = later;
  return true;
}

Gate::User& Gate::user(uid_t uid, Seconds now) {
  if (users_.size() > kMostIdleUsers) {
    std::erase_if(users_, [&](const auto& entry) {
      const User& idle = entry.second;
      return std::max(idle.calls.full_at, idle.captures.full_at) < now && idle.capture.expired();
    });
  }
  return users_[uid];
}

Result<> Gate::admit(const Viewer& viewer, Seconds now, double weight) {
  const Allowance allowance = viewer.sees_all ? Allowance{1000, 200} : Allowance{100, 20};
  const std::scoped_lock lock(mutex_);
  if (user(viewer.uid, now).calls.take(now, allowance, weight)) return {};
  ++refusals_;
  return fail(Failure::kBusy, "too many requests; make at most {} a second", allowance.per_second / weight);
}

Result<Gate::Ticket> Gate::admit_capture(const Viewer& viewer, Seconds now) {
  // Placing probes holds up every fork on the machine for a moment.
  constexpr Allowance kCaptures{.burst = 8, .per_second = 0.1};
  if (viewer.sees_all) return Ticket();
  const std::scoped_lock lock(mutex_);
  User& asker = user(viewer.uid, now);
  const auto refuse = [&](std::string_view why) {
    ++refusals_;
    return fail(Failure::kBusy, "{}", why);
  };
  if (!asker.capture.expired()) return refuse("you have a capture running; wait for it to end");
  const auto captures = [](const User& other) { return !other.capture.expired(); };
  if (std::ranges::count_if(users_ | std::views::values, captures) >= kMostUserCaptures) {
    return refuse("leakd runs as many captures for users as it may; try again in a minute");
  }
  if (!asker.captures.take(now, kCaptures, 1)) return refuse("too many captures; start at most one in 10 s");
  Ticket ticket = std::make_shared<char>();
  asker.capture = ticket;
  return ticket;
}

}  // namespace leakd
