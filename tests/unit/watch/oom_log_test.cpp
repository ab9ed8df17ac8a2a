#include "daemon/watch/oom_log.h"

#include <gmock/gmock.h>

namespace leakd {
namespace {

std::string kernel_record(std::string_view text, int priority = 3) {
  return std::format("{},812,90000000,-;{}\n", priority, text);
}

std::string kill_line(pid_t pid, std::string_view name = "job", std::string_view by = "Memory cgroup out of memory") {
  return std::format(
      "{}: Killed process {} ({}) total-vm:9000kB, anon-rss:4000kB, file-rss:70kB, shmem-rss:96kB, UID:1000 "
      "pgtables:52kB oom_score_adj:0",
      by, pid, name);
}

OomRecords after_preamble() {
  OomRecords records;
  records.add(kernel_record("memory: usage 8000kB, limit 8192kB, failcnt 53"), std::nullopt);
  records.add(kernel_record("memory+swap: usage 8000kB, limit 9007199254740988kB, failcnt 0"), std::nullopt);
  records.add(kernel_record("oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0,"
                            "oom_memcg=/slurm/job_7,task_memcg=/slurm/job_7/step_0,task=a,pid=1,pid=42,uid=1000"),
              std::nullopt);
  return records;
}

TEST(OomRecords, JoinsAKillWithItsLimit) {
  OomRecords records = after_preamble();
  records.add(kernel_record(kill_line(42, "anon-rss:1kB")), std::nullopt);
  const OomKill kill = records.find(42, Seconds(10)).value();
  EXPECT_EQ(kill.uid, 1000);
  EXPECT_EQ(kill.time, Seconds(90));
  EXPECT_EQ(kill.bytes, 4 << 20);
  EXPECT_EQ(kill.limit, "cgroup /slurm/job_7");
  EXPECT_EQ(kill.limit_bytes, 8 << 20);
  EXPECT_FALSE(records.find(42, Seconds(95))) << "a later process with the same pid";
}

TEST(OomRecords, GivesTheLimitToAnotherVictimOnlyInAGroupKill) {
  OomRecords records = after_preamble();
  records.add(kernel_record(kill_line(43)), Seconds(5));
  records.add(kernel_record("Tasks in /slurm/job_7 are going to be killed due to memory.oom.group set"), Seconds(5));
  records.add(kernel_record(kill_line(44)), Seconds(5));
  records.add(kernel_record(kill_line(45, "job", "Out of memory")), Seconds(5));
  records.add(kernel_record(kill_line(46)), Seconds(500));
  EXPECT_EQ(records.find(43, {})->limit, "");
  EXPECT_EQ(records.find(44, {})->limit, "cgroup /slurm/job_7");
  EXPECT_EQ(records.find(45, {})->limit, "machine");
  EXPECT_EQ(records.find(46, {})->limit, "");
}

TEST(OomRecords, BelievesOnlyTheKernel) {
  OomRecords records;
  records.add(kernel_record(kill_line(42), 11), std::nullopt);
  records.add(kernel_record("segfault in " + kill_line(42)), std::nullopt);
  for (const char* scrap : {"", ";", "3,1,x;Out of memory", "3,1,1;Tasks in memory.oom.group"}) records.add(scrap, {});
  EXPECT_FALSE(records.find(42, {}));
}

}  // namespace
}  // namespace leakd
