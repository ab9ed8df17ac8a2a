#include <gmock/gmock.h>

#include <random>

#include "daemon/census/heap_census.h"
#include "tests/unit/common/child.h"

namespace leakd {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Pair;

constexpr Seconds kAmple{120};
constexpr uint64_t kCell = HeapCensus::kCellBytes;

struct Job {
  explicit Job(std::vector<std::string> command) : child(std::move(command)) {}
  HeapCensus census(Seconds limit = kAmple) const { return take_heap_census(target, limit).value(); }

  Child child;
  bool ready = child.hear();
  Target target = Target::open(child.pid()).value();
};

auto holds_rounds(uint64_t rounds) {
  return IsSupersetOf({Pair(208, 3000 * rounds), Pair(1008, 5000 * rounds), Pair(100016, 2100 * rounds),
                       Pair((1 << 20) + 4096, 5 * rounds), Pair((2 << 20) + 4096, 5 * rounds)});
}

class HeapShape : public testing::TestWithParam<std::vector<std::string>> {};

TEST_P(HeapShape, CountsEveryBlockOfEveryArena) {
  const Job job(GetParam());
  const HeapCensus before = job.census();
  EXPECT_TRUE(before.complete);
  EXPECT_EQ(before.tears, 0);
  EXPECT_THAT(before.blocks, holds_rounds(1));
  ASSERT_TRUE(job.child.ask());
  const auto growing = growing_sizes(before, job.census(), Seconds(10));
  ASSERT_GE(growing.size(), 5);
  EXPECT_THAT(std::span(growing).first(5),
              ElementsAre(FieldsAre(100016, 210), FieldsAre((2 << 20) + 4096, 0.5), FieldsAre((1 << 20) + 4096, 0.5),
                          FieldsAre(1008, 500), FieldsAre(208, 300)));
}

using Command = std::vector<std::string>;
INSTANTIATE_TEST_SUITE_P(Census, HeapShape,
                         testing::Values(Command{HEAP_JOB}, Command{HEAP_JOB, "blocked-break"},
                                         Command{HEAP_JOB, "foreign-break"},
                                         Command{"env", "MALLOC_ARENA_MAX=1", HEAP_JOB},
                                         Command{"env", "MALLOC_MMAP_MAX_=1000", HEAP_JOB}));

TEST(Census, TellsHolesFromBlocks) {
  const HeapCensus census = Job({HEAP_JOB, "holes"}).census();
  EXPECT_EQ(census.blocks.at(40016), 100);
  EXPECT_NEAR(census.free_bytes, 100 * 40016, 400'000);
}

TEST(Census, TouchesNoPageThatTheJobHasNot) {
  const Job job({HEAP_JOB});
  const auto resident = [&] {
    size_t pages = 0;
    const Fd map = open_file("pagemap", O_RDONLY, job.target.proc_directory()).value();
    for (const Mapping& mapping : job.target.mappings().value()) {
      if (!mapping.writable || mapping.inode != 0) continue;
      std::vector<uint64_t> entries((mapping.end - mapping.start) / 4096);
      EXPECT_GT(pread(map.get(), entries.data(), entries.size() * 8, static_cast<off_t>(mapping.start / 512)), 0);
      pages += std::ranges::count_if(entries, [](uint64_t entry) { return entry >> 63; });
    }
    return pages;
  };
  const size_t before = resident();
  job.census();
  EXPECT_EQ(resident(), before);
}

TEST(Census, KeepsCountWhileTheJobChurns) {
  const Job job({"env", "MALLOC_ARENA_MAX=1", HEAP_JOB, "churn"});
  for (int walk = 0; walk < 30; ++walk) {
    HeapCensus census = job.census();
    EXPECT_NEAR(census.blocks[1008], 5000, 250);
    EXPECT_NEAR(census.blocks[100016], 2100, 100);
  }
}

TEST(Census, SurvivesGarbageInHeaders) {
  const Job job({HEAP_JOB});
  job.child.signal_and_wait(SIGSTOP);
  const Fd memory = open_file("mem", O_RDWR, job.target.proc_directory()).value();
  // Words that are set are mostly the allocator's own, since the job writes nothing in its blocks.
  std::vector<uint64_t> words;
  for (const Mapping& mapping : job.target.mappings().value()) {
    if (!mapping.writable) continue;
    std::vector<uint64_t> start(std::min<uint64_t>(mapping.end - mapping.start, 256 << 10) / 8);
    job.target.read(mapping.start, std::as_writable_bytes(std::span(start)));
    for (size_t index = 0; index < start.size(); ++index) {
      if (start[index] != 0) words.push_back(mapping.start + index * 8);
    }
  }
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  for (int round = 0; round < 60; ++round) {
    for (int change = 0; change < 100; ++change) {
      const uint64_t address = words[random() % words.size()];
      const uint64_t old = job.target.read<uint64_t>(address).value();
      const std::array<uint64_t, 6> values{random(), 0, 0x11, ~uint64_t{14}, old ^ (1ULL << random() % 28), address};
      ASSERT_EQ(pwrite(memory.get(), &values[random() % values.size()], 8, static_cast<off_t>(address)), 8);
    }
    const auto census = take_heap_census(job.target, kAmple);
    if (!census) {
      EXPECT_EQ(census.error().kind, Failure::kUnsupported);
      continue;
    }
    EXPECT_TRUE(census->complete);
    EXPECT_LT(census->used_bytes + census->free_bytes, 512 << 20);
    EXPECT_GT(census->blocks.at(1008), 4000);
  }
}

TEST(Census, ClaimsNoGrowthFromAWalkThatRanOutOfTime) {
  const Job job({HEAP_JOB});
  const HeapCensus cut_short = job.census(Seconds(0));
  EXPECT_FALSE(cut_short.complete);
  EXPECT_THAT(growing_sizes(cut_short, job.census(), Seconds(1)), IsEmpty());
}

TEST(Census, RefusesOtherAllocatorsAndEndedJobs) {
  const Job job({"env", std::string("LD_PRELOAD=") + OTHER_ALLOCATOR, "sh", "-c", "echo; read line"});
  EXPECT_EQ(take_heap_census(job.target, kAmple).error().kind, Failure::kUnsupported);
  job.child.signal_and_wait(SIGKILL);
  EXPECT_EQ(take_heap_census(job.target, kAmple).error().kind, Failure::kNotFound);
}

TEST(GrowingSizes, ComparesOnlyWhatBothWalksSaw) {
  const HeapCensus before{.cells = {{0, 32, 10}, {0, 48, 9}, {2 * kCell, 64, 50}}, .unseen = {{kCell, 2 * kCell}}};
  const HeapCensus after{.cells = {{0, 32, 30}, {0, 48, 1}, {0, 64, 4}, {kCell, 96, 500}, {3 * kCell, 4096, 2}},
                         .unseen = {{2 * kCell, 3 * kCell}}};
  EXPECT_THAT(growing_sizes(before, after, Seconds(2)),
              ElementsAre(FieldsAre(4096, 1), FieldsAre(32, 10), FieldsAre(64, 2)));
  EXPECT_THAT(growing_sizes(before, after, Seconds(0)), IsEmpty());
}

}  // namespace
}  // namespace leakd
