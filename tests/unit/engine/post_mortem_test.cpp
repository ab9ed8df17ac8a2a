#include "daemon/engine/post_mortem.h"

#include <gmock/gmock.h>

#include <functional>

namespace leakd {
namespace {

using testing::HasSubstr;

constexpr double kPercent = 10 << 20;

struct Life {
  int seconds;
  std::function<double(int)> percent_at;  // of the limit, at each second
  double percent_per_second = 0;          // as the trend has it
  double percent_at_kill = 99;
  int first_seen = 1;
  int unseen = 1;
};

v1::Ending ending_of(const Life& life) {
  RunUp run_up{.bytes_at_kill = static_cast<uint64_t>(life.percent_at_kill * kPercent),
               .bytes_per_second = life.percent_per_second * kPercent};
  for (int second = life.first_seen; second <= life.seconds - life.unseen; ++second) {
    v1::Series::Point& point = *run_up.series.add_points();
    point.mutable_time()->set_seconds(second);
    point.set_high_bytes(static_cast<uint64_t>(life.percent_at(second) * kPercent));
  }
  v1::Ending ending;
  ending.mutable_time()->set_seconds(life.seconds);
  ending.set_lifetime_seconds(life.seconds);
  ending.set_limit_bytes(static_cast<uint64_t>(100 * kPercent));
  find_cause(ending, run_up);
  return ending;
}

double one_percent_in_ten_seconds(int second) { return second / 10.0; }

TEST(PostMortem, GrowthThatMeetsTheLimitIsALeak) {
  EXPECT_EQ(ending_of({1000, one_percent_in_ten_seconds, 0.1}).cause(), v1::Ending::CAUSE_LEAK);
  EXPECT_EQ(ending_of({1000, one_percent_in_ten_seconds}).cause(), v1::Ending::CAUSE_LEAK) << "though never claimed";
  EXPECT_EQ(
      ending_of({.seconds = 1000, .percent_at = one_percent_in_ten_seconds, .percent_per_second = 0.1, .unseen = 500})
          .cause(),
      v1::Ending::CAUSE_LEAK);
}

TEST(PostMortem, AJumpIsASpikeEvenInAJobThatLeaks) {
  const v1::Ending ending = ending_of({1000, [](int second) { return second < 990 ? 30 : 70; }});
  EXPECT_EQ(ending.cause(), v1::Ending::CAUSE_SPIKE);
  EXPECT_THAT(ending.evidence(), HasSubstr("300 MiB at most"));
  EXPECT_EQ(ending_of({400, one_percent_in_ten_seconds, 0.1}).cause(), v1::Ending::CAUSE_SPIKE);
}

TEST(PostMortem, TheLimitIsTooLowWhereNothingNewHappened) {
  const auto peaks = [](int second) { return second % 200 < 10 ? 95 : 40; };
  EXPECT_EQ(ending_of({1000, peaks}).cause(), v1::Ending::CAUSE_LIMIT_TOO_LOW);
  EXPECT_EQ(ending_of({1, peaks}).cause(), v1::Ending::CAUSE_LIMIT_TOO_LOW);
}

TEST(PostMortem, NamesNoCauseWithoutEvidence) {
  const v1::Ending loading_or_leaking = ending_of({20, [](int second) { return second * 5; }});
  EXPECT_EQ(loading_or_leaking.cause(), v1::Ending::CAUSE_UNSPECIFIED);
  EXPECT_THAT(loading_or_leaking.evidence(), HasSubstr("of its start"));
  const auto level = [](int) { return 30; };
  EXPECT_EQ(ending_of({.seconds = 1000, .percent_at = level, .percent_at_kill = 30}).cause(),
            v1::Ending::CAUSE_UNSPECIFIED);
  EXPECT_EQ(ending_of({.seconds = 1000, .percent_at = level, .first_seen = 995}).cause(),
            v1::Ending::CAUSE_UNSPECIFIED);
}

}  // namespace
}  // namespace leakd
