#include "daemon/trace/profiler_race.h"

#include <gtest/gtest.h>

namespace leakd {
namespace {

TEST(ProfilerRace, IsSuspectedBetweenItsCauseAndItsFix) {
  EXPECT_TRUE(may_have_profiler_race("6.6.58-talos", "#1 SMP"));
  EXPECT_TRUE(may_have_profiler_race("6.12.0", "#1 SMP"));
  EXPECT_TRUE(may_have_profiler_race("6.1.0-28-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.119-1 (2024-11-22)"));
  EXPECT_FALSE(may_have_profiler_race("6.1.0-37-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.140-1 (2025-05-22)"));
  EXPECT_FALSE(may_have_profiler_race("5.15.0-91-generic", "#101-Ubuntu SMP"));
  EXPECT_FALSE(may_have_profiler_race("6.13.0", "#1 SMP"));
  EXPECT_FALSE(may_have_profiler_race("", ""));
}

}  // namespace
}  // namespace leakd
