#include <gtest/gtest.h>

#include <string>

#include "daemon/diagnose/alerts.h"
#include "daemon/diagnose/budget.h"

namespace leakd {
namespace {

using namespace std::chrono_literals;

TEST(Budget, GrantsSlicesAndKeepsAReserve) {
  Budget budget(0s, {});
  for (int slice = 0; slice < 3; ++slice) {
    EXPECT_EQ(budget.grant(0s, false), 3s);
    budget.charge(0s, 3s);
  }
  EXPECT_EQ(budget.grant(0s, false), 0s);
  EXPECT_EQ(budget.grant(0s, true), 1s);
}

TEST(Budget, PaysOffDebtFirstAndSavesNoMoreThanTheBurst) {
  Budget budget(0s, {});
  budget.charge(0s, 15s);
  EXPECT_EQ(budget.available(900s), 0s);
  EXPECT_EQ(budget.grant(900s, true), 0s);
  EXPECT_NEAR(budget.available(1200s).count(), 1, 1e-9);
  EXPECT_EQ(budget.available(100h), 10s);
}

TEST(Budget, EagerSpenderOnFourNodesStaysWithinItsShare) {
  Budget budget(0s, {}, 4);
  Seconds spent{};
  for (auto now = 0s; now < 24h; ++now) {
    const Seconds cost = budget.grant(now, true) * 1.2;
    budget.charge(now, cost);
    spent += cost;
  }
  EXPECT_NEAR(spent.count(), 10 + 86400 * 0.005 / 4, 1);
}

TEST(Budget, ReloadChangesTheTermsButRefillsNothing) {
  Budget budget(0s, {});
  budget.charge(0s, 10s);
  budget.reconfigure(200s, {.burst = 60s, .refill_share = 0.1});
  EXPECT_NEAR(budget.available(210s).count(), 2, 1e-9);
  budget.reconfigure(210s, {.burst = 0s});
  EXPECT_EQ(budget.grant(1h, true), 0s);
}

class AlertsTest : public testing::Test {
 protected:
  // Reports a state each second, and spells the events as R, U and D (done), with ! where urgent.
  std::string hold(Seconds duration, const SubjectState& state, const std::string& key = "a") {
    std::string events;
    for (const Seconds end = now_ + duration; now_ < end; now_ += 1s) {
      if (const auto* event = alerts_.report(now_, key, state, [&] { return state.line; })) {
        events += "RUD"[std::to_underlying(event->change)];
        if (event->urgent) events += '!';
      }
    }
    return events;
  }

  static SubjectState growing(double rate, std::string line = "", std::optional<Seconds> left = {}) {
    return {.growing = true, .line = std::move(line), .bytes_per_second = rate, .time_left = left};
  }

  Seconds now_{};
  Alerts<std::string> alerts_{100, {}, 4};
};

TEST_F(AlertsTest, UpdatesOnlyOnMaterialChange) {
  EXPECT_EQ(hold(1min, {}), "");
  EXPECT_EQ(hold(5s, growing(10)), "R");
  EXPECT_EQ(hold(1s, growing(10, "a.c:1")), "U");
  EXPECT_EQ(hold(5s, growing(10, "a.c:2")), "");
  EXPECT_EQ(hold(1h, growing(15, "a.c:1")), "");
  EXPECT_EQ(hold(1h, growing(30, "a.c:1")), "U");
  EXPECT_EQ(hold(1h, growing(30, "a.c:2")), "U");
  EXPECT_EQ(hold(1h, {}), "D");
}

TEST_F(AlertsTest, UrgencyComesAtOnceAndGoesSlowly) {
  EXPECT_EQ(hold(1s, growing(1, "", 31min)), "R");
  EXPECT_EQ(hold(1s, growing(1, "", 29min)), "U!");
  EXPECT_EQ(hold(5min, growing(1, "", 40min)), "");
  EXPECT_TRUE(alerts_.urgent("a"));
  EXPECT_EQ(hold(5min, growing(1, "", 10min)), "U!");
  EXPECT_EQ(hold(5min, growing(1, "", 2h)), "U");
}

TEST_F(AlertsTest, GrowthThatComesAndGoesEndsAsOneAlert) {
  std::string events;
  for (int round = 0; round < 50; ++round) {
    events += hold(10s, growing(1));
    events += hold(100s, {});
  }
  EXPECT_EQ(events, "RDRDR");
}

TEST_F(AlertsTest, EndResolvesWithTheSameIdAndLatestPayload) {
  hold(1s, growing(1));
  hold(1s, growing(1), "b");
  hold(1s, growing(1, "a.c:1"));
  ASSERT_EQ(alerts_.open().size(), 2);
  EXPECT_EQ(alerts_.open()[1].sequence, 102);

  const auto* event = alerts_.end(now_, "a");
  ASSERT_NE(event, nullptr);
  EXPECT_EQ(event->change, AlertChange::kResolved);
  EXPECT_EQ(event->id, 100);
  EXPECT_EQ(event->payload, "a.c:1");
  EXPECT_EQ(alerts_.end(now_, "a"), nullptr);
  EXPECT_EQ(alerts_.open().size(), 1);
}

TEST_F(AlertsTest, ReadersResumeOrLearnWhyNot) {
  EXPECT_TRUE(alerts_.after(99).value().empty());
  for (const char* key : {"a", "b", "c", "d", "e", "f"}) hold(1s, growing(1), key);
  EXPECT_EQ(alerts_.after(101).value().front().sequence, 102);
  EXPECT_TRUE(alerts_.after(105).value().empty());
  EXPECT_EQ(alerts_.after(100).error().kind, Failure::kNotFound);
  EXPECT_EQ(alerts_.after(106).error().kind, Failure::kInvalid);
  EXPECT_EQ(alerts_.open().size(), 6);
}

}  // namespace
}  // namespace leakd
