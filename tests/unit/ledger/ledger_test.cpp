#include "daemon/ledger/ledger.h"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <ranges>

#include "tests/unit/ledger/simulated_heap.h"

namespace leakd {
namespace {

using Allocation = SimulatedHeap::Allocation;

constexpr StackId kLeak = 10;
constexpr StackId kInnocent = 20;

TEST(SizeClass, IsOrderedAndWithinASixteenthOfTheFootprint) {
  uint32_t previous = 0;
  for (uint64_t footprint = 16; footprint < uint64_t{1} << 40; footprint += std::max(16UL, footprint / 640 * 16)) {
    const uint32_t size_class = size_class_of(HEAP_MALLOC, footprint);
    ASSERT_GE(size_class, previous);
    ASSERT_LT(size_class, FIRST_PYTHON_CLASS);
    ASSERT_LE(size_class_bytes(size_class), footprint);
    ASSERT_LE(footprint - size_class_bytes(size_class), footprint / 16);
    previous = size_class;
  }
  EXPECT_EQ(size_class_of(HEAP_MALLOC, UINT64_MAX), FIRST_PYTHON_CLASS - 1);
  EXPECT_EQ(size_class_of(HEAP_PYTHON, PYTHON_BLOCK_BYTES), SIZE_CLASSES - 1);
}

TEST(SizeClass, BinsHoldTheRequestWithLittleToSpare) {
  for (uint64_t size = 0; size < 100'000; ++size) {
    ASSERT_GE(binned_size(size, 2), std::max(size, 16UL));
    ASSERT_LE(binned_size(size, 2), size + std::max(size / 4, 16UL));
    ASSERT_LE(binned_size(size, 3), binned_size(size, 2));
  }
  EXPECT_EQ(binned_size(2048, 2), 2048);
  EXPECT_EQ(binned_size(2049, 2), 2560);
  EXPECT_EQ(binned_size(2049, 3), 2304);
}

TEST(Timeline, StaysBoundedAndEven) {
  Timeline timeline;
  for (int tick = 1; tick <= 20'000; ++tick) timeline.record({}, {.time = Seconds(0.04 * tick)});
  const auto moments = timeline.evidence({}, Seconds(800)).moments;
  ASSERT_LE(moments.size(), Timeline::kMostMoments);
  ASSERT_GE(moments.size(), Timeline::kMostMoments / 2);
  for (const auto [at, moment] : std::views::enumerate(moments)) {
    EXPECT_NEAR(moment->time.count(), 800.0 * static_cast<double>(at) / static_cast<double>(moments.size()), 15);
  }
}

class Seeded : public testing::TestWithParam<int> {
 protected:
  SimulatedHeap heap_{static_cast<uint64_t>(GetParam())};

  uint64_t between(uint64_t low, uint64_t high) { return std::uniform_int_distribution(low, high)(heap_.random); }

  static std::vector<GrowingLine> blamed(const Ranking& ranking) {
    return ranking.lines | std::views::filter(&GrowingLine::repeated) | std::ranges::to<std::vector>();
  }

  static void expect_only_leak(const Ranking& ranking, StackId stack, double rate, double tolerance) {
    const auto lines = blamed(ranking);
    ASSERT_FALSE(lines.empty());
    EXPECT_EQ(lines[0].stacks[0].id, stack);
    EXPECT_FALSE(lines[0].ambiguous);
    EXPECT_NEAR(lines[0].bytes_per_second, rate, tolerance * rate);
    for (const auto& other : lines | std::views::drop(1)) EXPECT_LT(other.bytes_per_second, 0.2 * rate);
  }
};

INSTANTIATE_TEST_SUITE_P(Ledger, Seeded, testing::Range(1, 13));

TEST_P(Seeded, WithoutHeadersTellsALeakFromALargerOrASmallerQueue) {
  heap_.headerless = true;
  const auto [leaked, queued] = GetParam() % 2 == 0 ? std::pair(12'000, 50'000) : std::pair(50'000, 12'000);
  std::vector<Allocation> queue(3000);
  const Ranking ranking = heap_.capture(40, [&](int step) {
    heap_.replace(queue[step % queue.size()], kInnocent, between(queued * 9 / 10, queued * 11 / 10));
    heap_.allocate(kLeak, leaked);
  });
  expect_only_leak(ranking, kLeak, 100.0 * leaked, 0.15);
}

TEST_P(Seeded, WithoutHeadersFindsALeakUnderTheChurnOfSmallOldBlocks) {
  heap_.headerless = true;
  std::vector<Allocation> cache(50'000);
  for (Allocation& slot : cache) heap_.replace(slot, kInnocent, between(16, 400));
  const Ranking ranking = heap_.capture(1, [&](int) {
    for (int turn = 0; turn < 50; ++turn)
      heap_.replace(cache[between(0, cache.size() - 1)], kInnocent, between(16, 400));
    heap_.allocate(kLeak, 30'000);
  });
  expect_only_leak(ranking, kLeak, 3e6, 0.15);
}

TEST_P(Seeded, WithoutHeadersAQueueIsNotBlamedForGrowthElsewhere) {
  heap_.headerless = true;
  std::vector<Allocation> queue(3000);
  const Ranking ranking = heap_.capture(40, [&](int step) {
    heap_.replace(queue[step % queue.size()], kInnocent, 50'000);
    heap_.grow_outside_the_heap(50'000);
  });
  EXPECT_TRUE(blamed(ranking).empty());
}

TEST_P(Seeded, WithoutHeadersALeakAndAQueueAreAmbiguousIfGrowthFitsNeither) {
  heap_.headerless = true;
  std::vector<Allocation> queue(3000);
  const Ranking ranking = heap_.capture(40, [&](int step) {
    heap_.replace(queue[step % queue.size()], kInnocent, 50'000);
    heap_.allocate(kLeak, 12'000);
    heap_.grow_outside_the_heap(200'000);
  });
  ASSERT_FALSE(ranking.lines.empty());
  EXPECT_TRUE(std::ranges::all_of(ranking.lines, &GrowingLine::ambiguous));
}

TEST_P(Seeded, AgreesWithAModelUnderRandomEvents) {
  Ledger ledger;
  std::map<uint64_t, uint64_t> sizes;
  for (int event = 0; event < 20'000; ++event) {
    const uint64_t address = between(1, 300);
    const uint64_t other = between(1, 300);
    const uint64_t kind = between(0, 999);
    if (kind < 450) {
      ledger.allocate(address, {.size = sizes[address] = other});
    } else if (kind < 800) {
      ledger.release(address);
      sizes.erase(address);
    } else if (kind < 999) {
      ledger.move(address, other);
      if (auto node = sizes.extract(address)) sizes[other] = node.mapped();
    } else {
      ledger.keep_only([&](uint64_t kept) { return kept < address; });
      sizes.erase(sizes.lower_bound(address), sizes.end());
    }
    ASSERT_EQ(ledger.blocks().size(), sizes.size());
  }
  for (const auto [address, size] : sizes) EXPECT_EQ(ledger.blocks().at(address).size, size);
}

TEST_P(Seeded, EstimatesAreWithinTheirOwnError) {
  const Chances chances = chances_at_interval(64 << 10);
  Estimate estimate;
  double truth = 0;
  for (int count = 0; count < 50'000; ++count) {
    const uint64_t size = between(16, 1UL << between(5, 18));
    const double chance = chances[size_class_of(HEAP_MALLOC, size)];
    truth += static_cast<double>(size);
    if (std::bernoulli_distribution(chance)(heap_.random)) {
      estimate.add({.footprint = size, .weight = static_cast<float>(1 / chance)});
    }
  }
  EXPECT_NEAR(estimate.bytes, truth, 4 * std::sqrt(estimate.variance));
  EXPECT_LT(std::sqrt(estimate.variance), 0.02 * truth);
}

TEST_P(Seeded, FindsOneLostBlockInAThousandOfOneSizeAndLine) {
  const auto ranking = heap_.capture(0, [&](int) {
    for (int count = 0; count < 1000; ++count) heap_.free(heap_.allocate(kLeak + 1, 2048));
    heap_.allocate(kLeak, 2048);
  });
  expect_only_leak(ranking, kLeak, 204'800, 0.1);
}

TEST_P(Seeded, BlamesNoQueueOfAnyDepth) {
  std::vector<Allocation> queue(static_cast<size_t>(8 * std::exp2(GetParam())));
  const auto ranking = heap_.capture(400, [&](int step) {
    heap_.replace(queue[step % queue.size()], kInnocent, 50'000);
    heap_.allocate(kLeak, 12'000);
  });
  expect_only_leak(ranking, kLeak, 1.2e6, 0.02);
}

TEST_P(Seeded, SeparatesALeakFromALongQueueOfVaryingSizes) {
  std::vector<Allocation> queue(50'000);
  const auto ranking = heap_.capture(100, [&](int step) {
    for (int count = 0; count < 5; ++count) {
      heap_.replace(queue[(5 * step + count) % queue.size()], kInnocent, between(4000, 40'000));
    }
    heap_.allocate(kLeak, 20'000);
  });
  expect_only_leak(ranking, kLeak, 2e6, 0.25);
}

TEST_P(Seeded, SeparatesALeakFromALongQueueOfItsOwnSizeByTheirRates) {
  std::vector<Allocation> queue(30'000);
  const auto ranking = heap_.capture(100, [&](int step) {
    heap_.replace(queue[step % 10'000], kInnocent, 8192);
    if (step % 4 == 0) heap_.allocate(kLeak, 8192);
  });
  expect_only_leak(ranking, kLeak, 25 * 8192, 0.1);
}

TEST_P(Seeded, SaysSoWhereAQueueAndALeakCannotBeToldApart) {
  std::vector<Allocation> queue(5000);
  const auto lines = blamed(heap_.capture(60, [&](int step) {
    heap_.replace(queue[step % queue.size()], kInnocent, 8192);
    heap_.allocate(kLeak, 8192);
  }));
  ASSERT_EQ(lines.size(), 2);
  EXPECT_TRUE(lines[0].ambiguous && lines[1].ambiguous);
}

TEST_P(Seeded, BlamesNoFullCacheWithRandomEviction) {
  std::vector<Allocation> cache(100UL << (GetParam() % 8));
  const bool fixed_size = GetParam() % 2 == 0;
  const auto ranking = heap_.capture(100, [&](int step) {
    for (size_t count = 0; count < 20; ++count) {
      const size_t filled = 20UZ * step + count;
      heap_.replace(cache[filled < cache.size() ? filled : between(0, cache.size() - 1)], kInnocent,
                    fixed_size ? 50'000 : between(100, 100'000));
    }
  });
  EXPECT_TRUE(blamed(ranking).empty());
}

TEST_P(Seeded, BlamesNeitherOneAllocationNorACacheThatFillsEarly) {
  const auto moment = static_cast<int>(between(0, 999));
  const auto ranking = heap_.capture(0, [&](int step) {
    if (step == moment) heap_.allocate(kInnocent, 40 << 20);
    if (step < 450) heap_.allocate(kInnocent + 10, 50'000);
  });
  EXPECT_TRUE(blamed(ranking).empty());
}

TEST_P(Seeded, BlamesNoSawtoothWhoseDropItSees) {
  for (int period = 20 + GetParam(); period < 450; period += 12) {
    SCOPED_TRACE(period);
    SimulatedHeap heap(period);
    std::vector<Allocation> outputs;
    const auto ranking = heap.capture(static_cast<int>(between(5, 9)), [&](int step) {
      outputs.push_back(heap.allocate(kInnocent, 400'000));
      heap.allocate(kLeak, 20'000);
      if (step % period != 0) return;
      for (const Allocation block : std::exchange(outputs, {})) heap.free(block);
    });
    expect_only_leak(ranking, kLeak, 2e6, 0.02);
  }
}

TEST_P(Seeded, FindsALeakUnderTheTeethOfItsOwnLine) {
  std::vector<Allocation> outputs;
  const auto ranking = heap_.capture(5, [&](int step) {
    outputs.push_back(heap_.allocate(kLeak, 400'000));
    if (step % 10 == 0) outputs.pop_back();
    if (step % (30 + GetParam()) != 0) return;
    for (const Allocation block : std::exchange(outputs, {})) heap_.free(block);
  });
  expect_only_leak(ranking, kLeak, 4e6, 0.15);
}

TEST_P(Seeded, CountsOnlyTheGrowthOfABufferThatReplacesItself) {
  Allocation history;
  const int every = GetParam() * GetParam();
  const auto ranking = heap_.capture(100, [&](int step) {
    if (step % every == 0) heap_.replace(history, kLeak, 20'000UL * (step + 1));
  });
  expect_only_leak(ranking, kLeak, 2e6, 0.25);
}

}  // namespace
}  // namespace leakd
