#include <random>

#include "client/text/cells.h"
#include "client/text/spans.h"
#include "client/top/session.h"
#include "tests/unit/client/messages.h"

namespace leakd::client {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

HostJobs host(const std::string& jobs, const std::string& name = "node") {
  return {"socket", parsed<v1::ListJobsResponse>(std::format("status {{ hostname: '{}' }} {}", name, jobs))};
}

// Its processes have the pids from `pid` on, and the last is the worst.
std::string job_of(const std::string& name, int pid, int processes = 1, const std::string& summary = "") {
  std::string members;
  for (int member = pid + processes - 1; member >= pid; --member) {
    members += std::format("processes {{ process {{ pid: {} name: '{}' }} summary {{ {} }} }}", member, name, summary);
  }
  return std::format(
      "jobs {{ id: 'job{0}' leader {{ pid: {0} name: '{1}' user: 'ml' }} process_count: {2} "
      "worst_pid: {3} summary {{ {4} }} {5} }}",
      pid, name, processes, pid + processes - 1, summary, members);
}

std::string uncoloured(std::string_view line) {
  std::string text;
  for (const Span& span : spans_of(line)) text += span.text;
  return text;
}

class Top : public testing::Test {
 protected:
  std::string screen() {
    std::string text;
    for (const auto& line : session.draw()) text += uncoloured(line) + '\n';
    return text;
  }

  void type(std::u32string_view keys) {
    for (const char32_t key : keys) session.press(key);
  }

  Session session{{}, "1000"};
};

constexpr auto kGpuLeak = R"pb(
  verdict: VERDICT_LEAK
  usage { anonymous_bytes: 10737418240 }
  gpu_bytes: 68719476736
  memory: MEMORY_GPU
  bytes_per_second: 924611
  seconds_left: 7800
  sparkline: [ 1, 2, 3, 4, 5, 6, 7, 8 ]
  line { function: "finetune" file: "/src/train.py" line: 122 source: "model = load(path)" }
)pb";

TEST_F(Top, KeepsWhatMattersInEightyColumns) {
  session.update({host(job_of("train.py", 4121000, 1, kGpuLeak))});
  EXPECT_THAT(screen(), AllOf(ContainsRegex("train.py +10.0G 64.0G ▁▂▃▄▄▅▆▇ +.3.1G/h +2h10m LEAK:gpu train.py:122"),
                              HasSubstr("First to reach a limit: train.py, in 2 h 10 min."),
                              HasSubstr("train.py:122 in finetune   model = load(path)\n"), Not(HasSubstr("JOB"))));
  session.resize({160, 24});
  EXPECT_THAT(screen(), ContainsRegex("4121000 +ml +job4121000 +train.py"));
}

TEST_F(Top, ShowsHowFullEachGpuIs) {
  auto node = host("");
  *node.list.mutable_status()->add_gpus() =
      parsed<v1::Gpu>("uuid: 'GPU-5f3a90c1-00' used_bytes: 256 total_bytes: 1024");
  session.update({node});
  EXPECT_THAT(screen(), HasSubstr("GPU-5f3a90c1 [||||||    25% of 1.0 KiB]"));
}

TEST_F(Top, ActsOnTheSelectedJobAfterRowsChangePlaces) {
  session.update({host(job_of("a", 10) + job_of("b", 20, 2) + job_of("c", 30))});
  session.press(kDown);
  session.update({host(job_of("c", 30) + job_of("a", 10) + job_of("b", 20, 2))});
  session.press(kEnter);
  EXPECT_EQ(session.opened()->pid, 21);
}

TEST_F(Top, CapturesOnlyTheProcessThatWasConfirmed) {
  session.update({host(job_of("a", 10) + job_of("b", 20))});
  type(U"cn");
  EXPECT_FALSE(session.take_capture_request());
  type(U"c");
  session.update({host(job_of("b", 20) + job_of("a", 10))});
  type(U"y");
  EXPECT_EQ(session.take_capture_request()->pid, 10);
}

TEST_F(Top, UnfoldsAndFoldsAJob) {
  session.update({host(job_of("a", 10, 9))});
  EXPECT_THAT(screen(), AllOf(HasSubstr("a (9)"), HasSubstr("└ 5 more"), Not(HasSubstr(" 11 "))));
  type(U"+");
  EXPECT_THAT(screen(), AllOf(HasSubstr(" 11 "), Not(HasSubstr("more"))));
  EXPECT_TRUE(session.listing().all_processes);
  type(U"-");
  EXPECT_THAT(screen(), Not(HasSubstr("├")));
}

TEST_F(Top, TurnsKeysIntoAListing) {
  type(U"MIu/qé");
  EXPECT_EQ(session.listing(), (Listing{v1::ORDER_MEMORY, true, "qé", "1000"}));
  session.press(kBackspace);
  EXPECT_EQ(session.listing().filter, "q");
  session.press(kEscape);
  EXPECT_EQ(session.listing().filter, "");
  EXPECT_FALSE(session.finished());
}

TEST_F(Top, AsksForMoreJobsAtTheEndOfAPage) {
  std::string jobs = "next_page_token: 'more'";
  for (int pid = 1; pid <= 100; ++pid) jobs += job_of("a", pid);
  session.update({host(jobs)});
  session.press(kDown);
  EXPECT_EQ(session.listing().jobs, 100);
  session.press(kEnd);
  EXPECT_EQ(session.listing().jobs, 200);
}

TEST_F(Top, MergesHostsWorstFirstAndNamesOneThatFails) {
  session.update({host(job_of("calm", 1), "one"), host(job_of("leaky", 2, 1, kGpuLeak), "two"),
                  HostJobs{.address = "three", .problem = "cannot reach three"}});
  EXPECT_THAT(screen(), AllOf(ContainsRegex("two +2 .*leaky.*one +1 .*calm"), HasSubstr("cannot reach three")));
  session.press(kEnter);
  EXPECT_EQ(session.opened()->host, 1);
}

TEST_F(Top, FillsAnyScreenAndLeavesAJobsEscapesAsText) {
  HostJobs hostile = host(job_of("日本語の名前がとても長いプロセス", 1, 9, kGpuLeak));
  v1::Report report;
  poison(hostile.list);
  poison(report);
  constexpr std::u32string_view kKeys = U"hcyZ/\\u<>IMt+-jkal";
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run takes the same steps
  for (int step = 0; step < 1500; ++step) {
    const Size size{1 + (random() % 150), 2 + (random() % 40)};
    session.resize(size);
    session.update(std::vector(1 + (random() % 6), random() % 8 == 0 ? host("") : hostile));
    session.update(Details{report});
    session.press(random() % 2 == 0 ? kKeys[random() % kKeys.size()] : kBackspace + (random() % (kF0 - kBackspace)));
    const auto lines = session.draw();
    ASSERT_EQ(lines.size(), size.height);
    for (const auto& line : lines) ASSERT_THAT(line, Not(HasSubstr("\x1b[2J")));
  }
}

TEST(Sparkline, IsFlatForAFlutter) {
  EXPECT_EQ(sparkline_cell(parsed<v1::Summary>("verdict: VERDICT_STEADY sparkline: [1000, 1010, 1000]")).text, "▁▁▁");
}

TEST(Wrapping, BreaksBetweenWordsAndKeepsColours) {
  EXPECT_THAT(
      wrapped("aaaa \x1b[1mbbbb cccc\x1b[0m\n\n日本語日本語日\n", 10),
      ElementsAre("aaaa \x1b[1mbbbb\x1b[0m\x1b[1m \x1b[0m", "     \x1b[1mcccc\x1b[0m", "", "日本語日本", "     語日"));
}

}  // namespace
}  // namespace leakd::client
