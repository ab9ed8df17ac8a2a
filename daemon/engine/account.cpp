#include "daemon/engine/account.h"

#include <algorithm>
#include <cmath>

#include "daemon/diagnose/exhaustion.h"

namespace leakd {
namespace {

constexpr double kSwingKept = 0.98;  // from one reading to the next

bool grows(const TrendTracker& tracker) { return tracker.trend().direction == Direction::kGrowing; }

}  // namespace

void Account::observe(Seconds now, const AccountReading& reading, Surroundings around, const TrendSettings& settings) {
  if (reading.epoch != reading_.epoch) {
    blocks_ = TrendTracker(Seconds::zero());
    case_file = {};
    first_outside_.reset();
  }
  if (around.device != device_) {
    first_outside_.reset();
    if (key_.kind == AccountKind::kGpu) rest_ = TrendTracker(Seconds::zero());
  }
  reading_ = reading;
  device_ = std::move(around.device);
  if (!reading.judged) return;
  if (reading.fresh) {
    const int64_t level = around.pooled > 0
                              ? reading.low_without_slabs + std::max<int64_t>(reading.slabs - around.pooled, 0)
                              : reading.low;
    blocks_.observe(now, std::max<int64_t>(level, 0), settings);
    swing_ = std::max(kSwingKept * swing_, static_cast<double>(reading.high - reading.low));
  }
  observe_rest(now, around.share, settings);
  case_file.review(now, own_trend());
  estimate_time_left(now, around.device_limit);
}

void Account::observe_rest(Seconds now, const std::optional<DeviceShare>& share, const TrendSettings& settings) {
  if (key_.kind == AccountKind::kPool) {
    // A pool that only caches holds little more than its fullest moment took.
    if (reading_.fresh) rest_.observe(now, std::max<int64_t>(reading_.reserved - reading_.peak, 0), settings);
    return;
  }
  if (!share) {
    outside_ = 0;
    return;
  }
  // NVML looked at another moment than the probes, so only what is above their peak is sure to be outside.
  const int64_t high = std::max(share->probed_high, std::exchange(last_probed_high_, share->probed_high));
  if (std::exchange(share_time_, share->time) == share->time) return;
  outside_ = std::max<int64_t>(share->used - share->probed, 0);
  rest_.observe(now, std::max<int64_t>(share->used - high, 0), settings);
  if (!first_outside_) first_outside_ = outside_;
}

void Account::estimate_time_left(Seconds now, const std::optional<Limit>& device_limit) {
  time_left_.reset();
  const bool pool = key_.kind == AccountKind::kPool;
  const Trend& growth = pool ? own_trend() : trend();
  const int64_t level = grows(blocks_) ? reading_.low : outside_;
  const auto consider = [&](Limit limit, int64_t headroom) {
    const int64_t room = std::max<int64_t>(headroom + reading_.used - reading_.low - std::llround(swing_), 0);
    const auto left = time_to_exhaustion(growth, now, level, room);
    if (left && (!time_left_ || *left < time_left_->left)) time_left_ = {*left, std::move(limit)};
  };
  const int64_t cached = pool ? std::max<int64_t>(reading_.reserved - reading_.used, 0) : 0;
  if (device_limit) consider(*device_limit, static_cast<int64_t>(device_limit->headroom_bytes) + cached);
  if (reading_.limit > 0) {
    consider({std::format("{}'s pool", reading_.allocator), static_cast<uint64_t>(reading_.limit)},
             reading_.limit - reading_.used);
  }
}

int64_t Account::used_bytes() const { return reading_.used + outside_; }

const Trend& Account::trend() const { return !grows(blocks_) && grows(rest_) ? rest_.trend() : own_trend(); }

Conclusion Account::conclude() const {
  if (grows(blocks_) || !grows(rest_)) {
    Conclusion conclusion = case_file.conclude(own_trend());
    if (conclusion.verdict == Verdict::kUnknown && !reading_.fresh) conclusion.verdict = verdict_of(rest_.trend());
    return conclusion;
  }
  return {key_.kind == AccountKind::kPool ? Verdict::kFragmentation : Verdict::kGrowing,
          rest_.trend().bytes_per_second};
}

Account* Accounts::find(AccountKey key) {
  const auto found = std::ranges::find(all, key, &Account::key);
  return found != all.end() ? &*found : nullptr;
}

void Accounts::remember_growth(Seconds now) {
  constexpr Seconds kLongestTeardown{30};
  if (std::ranges::any_of(all,
                          [](const Account& account) { return account.trend().direction == Direction::kGrowing; })) {
    last_growing = all;
    last_grew = now;
  } else if (now - last_grew > kLongestTeardown) {
    last_growing.clear();
  }
}

void Accounts::close() {
  if (!last_growing.empty()) all = std::exchange(last_growing, {});
}

}  // namespace leakd
