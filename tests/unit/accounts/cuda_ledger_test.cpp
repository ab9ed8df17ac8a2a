#include "daemon/accounts/cuda_ledger.h"

#include <gtest/gtest.h>

#include "daemon/accounts/stack_histories.h"

namespace leakd {
namespace {

using enum CudaCall::Kind;

constexpr uint64_t kContext = 0xc0;
constexpr int64_t kBlock = 1 << 20;

class CudaBooks : public testing::Test {
 protected:
  CudaBooks() {
    call({.kind = kRetainPrimary, .subject = kContext, .device = 0});
    call({.kind = kSetContext, .subject = kContext});
  }

  uint64_t ticket() { return ++tickets_; }

  void call(CudaCall made, Maker maker = {}) {
    if (made.began == 0) made.began = ticket();
    made.ended = ticket();
    ledger_.apply(made, maker);
  }

  int64_t live() const { return ledger_.balances().at(0).live; }

  // A minute in which `step` runs once a second. Each stack is a line.
  Ranking minute_of(const std::function<void(uint64_t)>& step) {
    StackHistories histories;
    for (uint64_t second = 1; second <= 60; ++second) {
      step(second);
      histories.record(Seconds(second), ledger_.balances().at(0));
    }
    return rank(histories.look_back(Seconds(0), Seconds(60)), [](StackId stack) { return Place{stack, stack}; });
  }

  CudaLedger ledger_;
  uint64_t tickets_ = 0;
};

TEST_F(CudaBooks, AFreeThatReturnsLateSparesTheNextBlockAtItsAddress) {
  call({.kind = kAllocate, .subject = 0x1000, .bytes = 10});
  const uint64_t free_began = ticket();
  call({.kind = kAllocate, .subject = 0x1000, .bytes = 7});
  call({.kind = kFree, .began = free_began, .subject = 0x1000});
  EXPECT_EQ(live(), 7);
}

TEST_F(CudaBooks, PhysicalMemoryLastsUntilItsHandlesAndMappingsAreGone) {
  call({.kind = kCreateHandle, .subject = 5, .bytes = 64, .device = 0});
  call({.kind = kMap, .subject = 0x1000, .other = 5, .bytes = 64});
  call({.kind = kReleaseHandle, .subject = 5});
  call({.kind = kRetainHandle, .subject = 5, .other = 0x1010});
  call({.kind = kUnmap, .subject = 0x1000, .bytes = 64});
  EXPECT_EQ(live(), 64);
  call({.kind = kReleaseHandle, .subject = 5});
  EXPECT_EQ(live(), 0);
}

TEST_F(CudaBooks, OnlyTheLastReleaseEmptiesAContextAndPoolMemorySurvivesIt) {
  call({.kind = kRetainPrimary, .subject = kContext, .device = 0});
  call({.kind = kAllocate, .subject = 0x1000, .bytes = 10});
  call({.kind = kAllocateAsync, .subject = 0x2000, .bytes = 3});
  call({.kind = kReleasePrimary, .device = 0});
  EXPECT_EQ(live(), 13);
  call({.kind = kReleasePrimary, .device = 0});
  EXPECT_EQ(live(), 3);
}

TEST_F(CudaBooks, AMarkNeitherDoublesNorFreesWhatTheDriverShowed) {
  call({.kind = kAllocate, .subject = 0x1000, .bytes = 10});
  call({.kind = kMarkAllocated, .subject = 0x1000, .bytes = 10, .device = 0});
  call({.kind = kMarkAllocated, .subject = 0x2000, .bytes = 4, .device = 0});
  EXPECT_EQ(live(), 14);
  call({.kind = kMarkFreed, .subject = 0x1000, .device = 0});
  call({.kind = kMarkFreed, .subject = 0x2000, .device = 0});
  EXPECT_EQ(live(), 10);
}

TEST_F(CudaBooks, RanksTheLeakAndNotTheWorkspaceTheCacheOrTheSlabs) {
  const Ranking ranking = minute_of([&](uint64_t second) {
    call({.kind = kAllocate, .subject = 1000 + second, .bytes = kBlock}, {.stack = 1, .weight = 1});
    if (second == 30) call({.kind = kAllocate, .subject = 1, .bytes = 99 * kBlock}, {.stack = 2, .weight = 1});
    if (second < 25) call({.kind = kAllocate, .subject = 2000 + second, .bytes = kBlock}, {.stack = 3, .weight = 1});
    call({.kind = kAllocate, .subject = 3000 + second, .bytes = kBlock}, {.stack = 4, .weight = 1, .slab = true});
  });
  std::vector<StackId> repeated;
  for (const GrowingLine& line : ranking.lines) {
    if (!line.repeated) continue;
    repeated.push_back(line.stacks.front().id);
    EXPECT_NEAR(line.bytes_per_second, kBlock, 0.05 * kBlock);
    EXPECT_FALSE(line.ambiguous);
  }
  EXPECT_EQ(repeated, std::vector<StackId>{1});
}

TEST_F(CudaBooks, AQueueThatIsOlderThanTheLedgerHasNoLevelAndIsAmbiguous) {
  const Ranking ranking = minute_of([&](uint64_t second) {
    call({.kind = kAllocate, .subject = 1000 + second, .bytes = kBlock}, {.stack = 1, .weight = 1});
    call({.kind = kFree, .subject = second});
  });
  ledger_.start_interval();
  EXPECT_EQ(ledger_.balances().at(0).low, 0);
  ASSERT_EQ(ranking.lines.size(), 1U);
  EXPECT_TRUE(ranking.lines.front().ambiguous);
}

}  // namespace
}  // namespace leakd
