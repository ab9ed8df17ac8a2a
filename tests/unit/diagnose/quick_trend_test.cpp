#include "daemon/diagnose/quick_trend.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>

namespace leakd {
namespace {

struct QuickClaim {
  double age;
  Trend trend;
};

// `mebibytes` is a function of the process's age.
std::optional<QuickClaim> first_quick_claim(const std::function<double(double)>& mebibytes,
                                            const TrendSettings& settings = {}) {
  constexpr Seconds kBorn{5000};
  QuickTrend quick(kBorn);
  for (int look = 1; look < 700; ++look) {
    const double age = 0.44 * look;
    quick.observe(kBorn + Seconds(age), static_cast<uint64_t>((50 + mebibytes(age)) * (1 << 20)), settings);
    if (quick.trend().direction == Direction::kGrowing) return QuickClaim{age, quick.trend()};
  }
  return std::nullopt;
}

TEST(QuickTrend, ClaimsEvenGrowthInUnderTwentySeconds) {
  const auto claim = first_quick_claim([](double age) { return age; });
  ASSERT_TRUE(claim);
  EXPECT_LT(claim->age, 17);
  EXPECT_NEAR(claim->trend.bytes_per_second, 1 << 20, 1 << 15);
}

TEST(QuickTrend, ClaimsAStepInEachEpochAtTheSecond) {
  const auto claim = first_quick_claim([](double age) { return 40 * std::floor(age / 20); });
  ASSERT_TRUE(claim);
  EXPECT_NEAR(claim->age, 41, 2);
  EXPECT_NEAR(claim->trend.step_period->count(), 20, 1);
}

TEST(QuickTrend, PassesOverCachesTeethAndTwoLateSteps) {
  EXPECT_FALSE(first_quick_claim([](double age) { return 12 * std::min(age, 9.0); }));
  EXPECT_FALSE(first_quick_claim([](double age) { return 15 * std::fmod(age, 8); }));
  EXPECT_FALSE(first_quick_claim([](double age) { return 40 * (age > 60) + 40 * (age > 80); }));
}

TEST(QuickTrend, HeedsALongWarmUp) {
  EXPECT_GT(first_quick_claim([](double age) { return age; }, {.warm_up = Seconds(200)})->age, 180);
}

}  // namespace
}  // namespace leakd
