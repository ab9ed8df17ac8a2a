#include "daemon/diagnose/trend.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <random>

#include "daemon/diagnose/exhaustion.h"
#include "tests/bench/trend/trial.h"

namespace leakd {
namespace {

constexpr double kMB = 1e6;
constexpr double kHour = 3600;
constexpr double kNever = std::numeric_limits<double>::infinity();

double ramp(double age, double start, double duration) { return std::clamp((age - start) / duration, 0.0, 1.0); }
double tooth(double age, double period) { return std::fmod(std::max(age, 0.0), period) / period; }

// Samples a function of the process's age, on a clock that is that age plus the time spent suspended.
class Watch {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run samples alike
  Watch(double first_age, std::function<double(double)> bytes_above_base)
      : age_(first_age), bytes_(std::move(bytes_above_base)), tracker_(Seconds{first_age}) {}

  const Trend& until(double age) {
    for (; age_ <= age; age_ += std::uniform_real_distribution(0.95, 1.1)(random_)) {
      const Direction before = trend().direction;
      tracker_.observe(now(), bytes(), settings);
      if (trend().suspected) first_suspected = std::min(first_suspected, age_);
      if (trend().direction == before) continue;
      changed = age_;
      if (trend().direction == Direction::kGrowing) ++claims;
    }
    return trend();
  }

  void suspend(double seconds) {
    tracker_.pause();
    suspended_ += seconds;
  }

  Seconds now() const { return Seconds{age_ + suspended_}; }
  uint64_t bytes() const { return static_cast<uint64_t>(100 * kMB + bytes_(age_)); }
  const Trend& trend() const { return tracker_.trend(); }
  size_t footprint_bytes() const { return tracker_.footprint_bytes(); }

  TrendSettings settings;
  double first_suspected = kNever;
  double changed = kNever;  // the age at the latest change of direction
  int claims = 0;

 private:
  double age_;
  double suspended_ = 0;
  std::function<double(double)> bytes_;
  TrendTracker tracker_;
  std::minstd_rand random_;
};

// Runs a test on many drawn variants of one kind of job.
class Variants : public testing::Test {  // NOLINT(bugprone-random-generator-seed): seeded for each variant
 protected:
  void for_each_variant(const std::function<void()>& test) {
    for (unsigned seed = 0; seed < 300 && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      random_.seed(seed);
      test();
    }
  }

  double between(double low, double high) { return std::uniform_real_distribution(low, high)(random_); }
  double around(double low, double high) { return std::exp(between(std::log(low), std::log(high))); }
  // The top of the heap, which malloc trims and takes again.
  double jitter(double bytes) { return between(0, 1) < 0.3 ? bytes : 0; }

 private:
  std::mt19937 random_;
};

TEST_F(Variants, SteadyLeakIsGrowingSoonThoughCapturesSlowIt) {
  for_each_variant([&] {
    const double rate = around(0.2, 200) * kMB;
    const double capture = between(21, 30);
    const double length = between(1, 10);
    const double trimmed = between(0, 0.5) * rate;
    Watch watch(
        10, [&](double age) { return rate * (age - length * ramp(age, capture, length) * 2 / 3) + jitter(trimmed); });
    for (int age = 36; age < 120; ++age) {
      ASSERT_EQ(watch.until(age).direction, Direction::kGrowing) << age;
      ASSERT_NEAR(watch.trend().bytes_per_second / rate, 0.85, 0.35) << age;
    }
    EXPECT_LE(watch.first_suspected, 24);
  });
}

TEST_F(Variants, StepsAreGrowingByTheThirdAndTheNextIsPredicted) {
  for_each_variant([&] {
    const double period = between(18, 32);
    const double step = around(4, 400) * kMB;
    Watch watch(10, [&](double age) { return step * std::floor(age / period) + jitter(0.3 * kMB); });
    EXPECT_TRUE(watch.until(2 * period + 3).suspected);
    for (int steps = 3; steps < 20; ++steps) {
      const Trend& trend = watch.until(steps * period + 3);
      ASSERT_EQ(trend.direction, Direction::kGrowing) << steps;
      EXPECT_NEAR(trend.next_step.value_or(Seconds{}).count(), (steps + 1) * period, 1.5);
      EXPECT_NEAR(trend.bytes_per_second * period / step, 1, 0.25);
    }
    EXPECT_EQ(watch.claims, 1);
  });
}

TEST_F(Variants, QuickStepsAreGrowingAsSoonAsASteadyLeak) {
  for_each_variant([&] {
    const double period = between(1.5, 6);
    const double step = around(0.2, 20) * kMB * period;
    Watch watch(10, [&](double age) { return step * std::floor(age / period); });
    EXPECT_EQ(watch.until(120).direction, Direction::kGrowing);
    EXPECT_LE(watch.changed, 36 + period);
  });
}

TEST_F(Variants, LeakUnderShortEpochsIsGrowingWithinAMinute) {
  for_each_variant([&] {
    const double period = between(2, 8);
    const double rate = around(1, 10) * kMB;
    const double height = rate * between(1, 10);
    Watch watch(10, [&](double age) { return rate * age + height * tooth(age, period); });
    EXPECT_EQ(watch.until(200).direction, Direction::kGrowing);
    EXPECT_LE(watch.changed, 70);
  });
}

TEST_F(Variants, HealthyJobsAreSteadyAndNeverGrowing) {
  for_each_variant([&] {
    const double warm_up = between(0.1, 22);
    const double loaded = around(10, 500) * kMB;
    const double start = between(0, 3);
    const double period = between(2, 25);
    const double height = between(0, 1) < 0.5 ? 0 : around(5, 500) * kMB;
    const double jump_age = between(20, 200);
    const double jump = between(0, 1) < 0.5 ? 0 : around(5, 500) * kMB;
    const double trimmed = around(0.1, 20) * kMB;
    Watch watch(0.3, [&](double age) {
      return loaded * ramp(age, 0, warm_up) + height * tooth(age - start, period) + jump * ramp(age, jump_age, 2) +
             jitter(trimmed);
    });
    EXPECT_EQ(watch.until(400).direction, Direction::kSteady);
    EXPECT_EQ(watch.claims, 0);
    EXPECT_LE(watch.changed, 47);
  });
}

TEST_F(Variants, SlowCacheIsSteadySoonAfterItIsFull) {
  for_each_variant([&] {
    const double filling = between(40, 90);
    const double size = around(20, 2000) * kMB;
    const double capture = between(20, 35);
    const double length = between(1, 10);
    Watch watch(0.3, [&](double age) {
      return size * ramp(age - length * ramp(age, capture, length) * 2 / 3, 0, filling) + jitter(0.5 * kMB);
    });
    EXPECT_EQ(watch.until(1000).direction, Direction::kSteady);
    EXPECT_LE(watch.claims, 1);
    EXPECT_LE(watch.changed, filling + length + 35);
  });
}

TEST_F(Variants, NoToothAfterTheFirstDropIsGrowth) {
  for_each_variant([&] {
    const double period = around(40, 1000);
    Watch watch(period * between(10, 11), [&](double age) { return 2000 * kMB * tooth(age, period); });
    EXPECT_NE(watch.until(11 * period + 3).direction, Direction::kGrowing);
    watch.claims = 0;
    watch.until(16 * period);
    EXPECT_EQ(watch.claims, 0);
  });
}

TEST(Trend, LateLeakIsFoundWithItsOwnRateAndStart) {
  Watch watch(0, [](double age) { return kMB * std::max(age - 5 * kHour, 0.0); });
  EXPECT_FALSE(watch.until(5 * kHour).suspected);
  EXPECT_TRUE(watch.until(5 * kHour + 15).suspected);
  const Trend& trend = watch.until(5 * kHour + 150);
  EXPECT_EQ(trend.direction, Direction::kGrowing);
  EXPECT_NEAR(trend.bytes_per_second, kMB, 0.02 * kMB);
  EXPECT_NEAR(trend.since.count(), 5 * kHour, 60);
  EXPECT_TRUE(trend.evidence.starts_with("the troughs rose by")) << trend.evidence;
}

// As under tcmalloc: at each growth by a half, a copy as large again, which later fills the hole before it takes more.
TEST(Trend, BlockThatIsCopiedAsItGrowsIsGrowingSoon) {
  Watch watch(10, [](double age) {
    const double moved_at = 5 * std::pow(1.6, std::floor(std::log(age / 5) / std::log(1.6)));
    return 20 * kMB * (2 * moved_at + std::min(age - moved_at, 0.35 * moved_at));
  });
  EXPECT_EQ(watch.until(45).direction, Direction::kGrowing);
  EXPECT_EQ(watch.until(600).direction, Direction::kGrowing);
}

TEST(Trend, FastLeakOnTopOfASlowOneSetsTheRate) {
  Watch watch(0, [](double age) { return 0.01 * kMB * age + 5 * kMB * std::max(age - 10 * kHour, 0.0); });
  EXPECT_NEAR(watch.until(10 * kHour).bytes_per_second, 0.01 * kMB, 0.001 * kMB);
  for (int later = 180; later < 4000; later += 10) {
    ASSERT_NEAR(watch.until(10 * kHour + later).bytes_per_second, 5 * kMB, 0.5 * kMB) << later;
  }
  EXPECT_EQ(watch.claims, 1);
}

TEST(Trend, LongLeakSurvivesAPauseInItsGrowth) {
  Watch watch(10, [](double age) { return kMB * (age - 300 * ramp(age, kHour, 300)); });
  EXPECT_EQ(watch.until(2 * kHour).direction, Direction::kGrowing);
  EXPECT_EQ(watch.claims, 1);
}

TEST(Trend, LargeStepInAFlatProcessIsOnlySuspected) {
  Watch watch(0, [](double age) { return age < 100 ? 0 : 50 * kMB; });
  EXPECT_TRUE(watch.until(103).suspected);
  EXPECT_FALSE(watch.until(160).suspected);
  EXPECT_EQ(watch.claims, 0);
}

TEST(Trend, SuspensionChangesNeitherVerdictNorRate) {
  Watch watch(10, [](double age) { return 20 * kMB * std::floor(age / 20); });
  watch.until(110);
  watch.suspend(kHour);
  const Trend& trend = watch.until(115);
  EXPECT_EQ(trend.direction, Direction::kGrowing);
  EXPECT_NEAR(trend.bytes_per_second, kMB, 0.05 * kMB);
  EXPECT_NEAR(trend.next_step.value_or(Seconds{}).count(), kHour + 120, 2);
}

TEST(Trend, SettingsSetWhatIsTooSlow) {
  Watch watch(10, [](double age) { return kMB * age; });
  watch.settings.min_bytes_per_second = 2 * kMB;
  EXPECT_EQ(watch.until(kHour).direction, Direction::kSteady);
  EXPECT_EQ(watch.first_suspected, kNever);
}

TEST(Trend, OddSamplesAreHarmless) {
  const TrendSettings none{.min_bytes_per_second = 0, .min_growth_bytes = 0, .warm_up{}};
  TrendTracker tracker(Seconds{-5});
  for (const double now : {100.0, 100.0, 50.0, 101.0, 102.0, 1e9, 1e9 + 1, 0.0, 1e9 + 2}) {
    tracker.observe(Seconds{now}, now == 101 ? UINT64_MAX : 0, none);
    EXPECT_NE(tracker.trend().direction, Direction::kGrowing);
  }
}

TEST(Trend, MemoryIsBounded) {
  Watch flat(0, [](double) { return 0; });
  flat.until(24 * kHour);
  EXPECT_LT(flat.footprint_bytes(), 1200);
  Watch busy(0, [](double age) { return 100 * kMB * tooth(age, 7); });
  busy.until(10 * 24 * kHour);
  EXPECT_LT(busy.footprint_bytes(), 6 << 10);
}

TEST(Trend, SimulatedSeriesAreJudgedRightly) {
  simulation::Tally tally;
  for (uint64_t seed = 0; seed < 320; ++seed) {
    // Each slow leak takes days, so a few stand for them.
    const bool slow =
        seed % simulation::kShapeNames.size() == size_t{std::to_underlying(simulation::Shape::kSlowLeakUnderSawtooth)};
    if (slow && seed > 48) continue;
    const auto outcome = simulation::run_trial(seed, 6 * kHour);
    EXPECT_TRUE(outcome.found || !slow) << seed;
    tally.add(outcome);
  }
  EXPECT_GE(tally.precision(), 0.97);
  EXPECT_GE(tally.recall(), 0.97);
  EXPECT_GE(tally.exhaustion_within_tenth, 0.9 * tally.leaks);
}

double seconds_left(const Watch& watch, double limit_above_base) {
  const auto headroom = static_cast<uint64_t>(100 * kMB + limit_above_base) - watch.bytes();
  return time_to_exhaustion(watch.trend(), watch.now(), watch.bytes(), headroom).value_or(Seconds{kNever}).count();
}

TEST(Exhaustion, PeaksReachTheLimitFirst) {
  Watch watch(0, [](double age) { return kMB * age + 1000 * kMB * tooth(age, 100); });
  watch.until(3010);
  EXPECT_NEAR(seconds_left(watch, 6000 * kMB), 2000, 200);
  EXPECT_EQ(seconds_left(watch, 3500 * kMB), 0);
}

TEST(Exhaustion, LimitFallsAtAStep) {
  Watch watch(10, [](double age) { return 100 * kMB * std::floor(age / 100); });
  watch.until(430);
  EXPECT_NEAR(seconds_left(watch, 450 * kMB), 70, 3);
  EXPECT_NEAR(seconds_left(watch, 750 * kMB), 370, 5);
}

TEST(Exhaustion, NeedsAClaim) {
  Watch watch(10, [](double age) { return kMB * age; });
  EXPECT_TRUE(watch.until(25).suspected);
  EXPECT_EQ(seconds_left(watch, 100 * kMB), kNever);
}

}  // namespace
}  // namespace leakd
