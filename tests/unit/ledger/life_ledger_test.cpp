#include "daemon/ledger/life_ledger.h"

#include <gtest/gtest.h>

#include "daemon/ledger/ranking.h"

namespace leakd {
namespace {

Block sample_of(StackId stack, uint64_t size, float weight = 1, Seconds born = {}) {
  return {.size = size,
          .footprint = size,
          .weight = weight,
          .born = static_cast<float>(born.count()),
          .stack = stack,
          .size_class = size_class_of(HEAP_MALLOC, size)};
}

void mark_any_peak(LifeLedger& life, Seconds now) {
  if (life.is_at_new_peak()) life.mark_peak(now);
}

TEST(LifeLedger, KeepsWhoHeldThePeak) {
  LifeLedger life;
  life.allocate(1, sample_of(7, 100 << 20));
  life.allocate(2, sample_of(LifeLedger::kEarlier, 5 << 20));
  mark_any_peak(life, Seconds(3));
  life.release(1);
  life.allocate(3, sample_of(8, 60 << 20));
  mark_any_peak(life, Seconds(4));

  EXPECT_EQ(life.peak().time, Seconds(3));
  EXPECT_EQ(life.peak().total.bytes, 105 << 20);
  EXPECT_EQ(life.peak().earlier_bytes, 5 << 20);
  EXPECT_EQ(life.peak().by_stack.at(7).bytes, 100 << 20);
  EXPECT_EQ(life.stock(Seconds(4)).total.bytes, 65 << 20);
}

TEST(LifeLedger, TakesNoHeavySampleInFlightForAPeak) {
  LifeLedger life;
  life.allocate(1, sample_of(7, 10 << 20));
  mark_any_peak(life, Seconds(1));
  life.allocate(2, sample_of(8, 64, 2e6));
  EXPECT_FALSE(life.is_at_new_peak());
}

TEST(LifeLedger, ReconcilesWithWhatTheProcessHolds) {
  LifeLedger life;
  life.allocate(1, sample_of(7, 1000));
  life.allocate(2, sample_of(7, 20000));
  life.allocate(3, sample_of(7, 300));
  life.allocate(4, {.weight = 0, .stack = LifeLedger::kEarlier});  // other samples stand for it
  const auto earlier = [](uint64_t size) { return sample_of(LifeLedger::kEarlier, size); };
  life.reconcile({{1, earlier(1000)}, {3, earlier(50)}, {4, earlier(900000)}, {5, earlier(4000)}});

  const HeapStock stock = life.stock({});
  EXPECT_EQ(stock.by_stack.at(7).bytes, 1000);
  EXPECT_EQ(stock.earlier_bytes, 4050);
}

TEST(LifeLedger, TellsALeakFromAQueueThatIsOlderThanTheProbes) {
  constexpr uint64_t kSteps = 200;
  LifeLedger life;
  for (uint64_t step = 0; step < kSteps; ++step) life.allocate(step, sample_of(LifeLedger::kEarlier, 500000));
  for (uint64_t step = 0; step < kSteps; ++step) {
    const Seconds now = Seconds(0.1) * step;
    life.release(step);
    life.allocate(step, sample_of(1, 500000, 1, now));
    life.allocate(kSteps + step, sample_of(2, 100000, 1, now));
    life.record(now, std::nullopt);
  }
  const Ranking ranking = rank(life.look_back({}), [](StackId stack) { return Place{stack, stack}; });
  ASSERT_EQ(ranking.lines.size(), 1);
  EXPECT_EQ(ranking.lines[0].stacks[0].id, 2);
  EXPECT_NEAR(ranking.lines[0].bytes_per_second, 1e6, 5e4);
}

TEST(LifeLedger, LooksBackOnAWeekAsOnAMinute) {
  constexpr Seconds kWeek{7 * 24 * 3600};
  LifeLedger life;
  Seconds last{};
  for (Seconds now{}; now < kWeek; now += now < kWeek - Seconds(3600) ? Seconds(600) : Seconds(1)) {
    life.record(last = now, now.count());
  }
  for (const Seconds span : {Seconds(60), Seconds(3000), last}) {
    const auto moments = life.look_back(last - span).moments;
    for (size_t index = 0; index < moments.size(); ++index) {
      const Seconds wanted = last - span + span * index / (moments.size() - 1);
      EXPECT_NEAR(moments[index]->time.count(), wanted.count(), span.count() / 25);
    }
  }
}

}  // namespace
}  // namespace leakd
