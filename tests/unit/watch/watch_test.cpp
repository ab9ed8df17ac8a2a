#include <gmock/gmock.h>
#include <sys/stat.h>

#include <future>
#include <thread>

#include "daemon/watch/watcher.h"
#include "tests/unit/common/child.h"
#include "tests/unit/watch/fake_machine.h"

namespace leakd {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::UnorderedElementsAre;

std::vector<pid_t> pids(const std::vector<ProcessId>& ids) {
  std::vector<pid_t> found(ids.size());
  std::ranges::transform(ids, found.begin(), &ProcessId::pid);
  return found;
}

class Watch : public testing::Test {
 protected:
  void start(const Scope& scope = {}, size_t most = Watcher::kMostProcesses) {
    watcher = Watcher::create(scope, machine.roots(), most).value();
  }
  Poll poll(double later = 1) { return watcher->poll(now += Seconds(later)); }
  void use_cgroup_v2() { machine.write("cgroup/cgroup.controllers", "memory\n"); }

  Identity identity_of(FakeProcess process) {
    if (!watcher) start();
    process.pid = ++last_pid;
    machine.put(process);
    return *watcher->identity(watcher->find(process.pid).value());
  }

  FakeMachine machine;
  std::optional<Watcher> watcher;
  Seconds now{1000};
  pid_t last_pid = 100;
};

TEST_F(Watch, APidScopeKeepsOrphansAndLeavesOutLeakd) {
  for (const auto& [pid, parent] : {std::pair{10, 1}, {11, 10}, {5, 11}, {20, 1}, {50, 10}, {51, 50}}) {
    machine.put({.pid = pid, .parent = parent});
  }
  start({.pid = 10});
  EXPECT_THAT(pids(poll().started), UnorderedElementsAre(10, 11, 5));
  machine.remove(11);
  machine.put({.pid = 5, .parent = 1});
  machine.put({.pid = 6, .parent = 5});
  const Poll second = poll();
  EXPECT_THAT(pids(second.started), ElementsAre(6));
  ASSERT_THAT(pids(second.ended), ElementsAre(11));
  EXPECT_NE(watcher->identity(second.ended[0]), nullptr);
  EXPECT_THAT(poll().ended, IsEmpty());
  EXPECT_EQ(watcher->identity(second.ended[0]), nullptr);
  EXPECT_THAT(watcher->find(20).error(), FieldsAre(Failure::kDenied, HasSubstr("outside leakd's scope")));
  EXPECT_THAT(watcher->find(51).error(), FieldsAre(Failure::kDenied, HasSubstr("leakd itself")));
  EXPECT_EQ(watcher->find(99).error().kind, Failure::kNotFound);
}

TEST_F(Watch, ACgroupScopeFollowsMoves) {
  machine.write("cgroup/memory/jobs/tasks", "");
  machine.put({.pid = 10, .cgroup = "4:memory:/jobs/a"});
  machine.put({.pid = 11, .cgroup = "4:memory:/jobs2"});
  start({.cgroup = machine.roots().cgroup + "/memory/jobs/"});
  EXPECT_THAT(pids(poll().started), ElementsAre(10));
  machine.put({.pid = 10, .cgroup = "4:memory:/"});
  machine.put({.pid = 11, .cgroup = "4:memory:/jobs"});
  const Poll later = poll(60);
  EXPECT_THAT(pids(later.started), ElementsAre(11));
  EXPECT_THAT(pids(later.ended), ElementsAre(10));
}

TEST_F(Watch, RefusesABadScope) {
  machine.put({.pid = 2, .flags = 0x200000});
  const auto refusal = [&](const Scope& scope) { return Watcher::create(scope, machine.roots()).error().message; };
  EXPECT_THAT(refusal({.pid = 9}), HasSubstr("no process has pid 9"));
  EXPECT_THAT(refusal({.pid = 2}), HasSubstr("kernel thread"));
  EXPECT_THAT(refusal({.cgroup = "nowhere"}), HasSubstr("no cgroup nowhere"));
  EXPECT_THAT(refusal({.cgroup = ""}), HasSubstr("empty"));
}

TEST_F(Watch, TellsRecyclingFromExecAndIgnoresZombies) {
  machine.put({.pid = 2, .flags = 0x200000});
  machine.put({.pid = 3, .state = 'Z'});
  for (const pid_t pid : {10, 11, 12}) machine.put({.pid = pid});
  start();
  EXPECT_THAT(pids(poll().started), ElementsAre(10, 11, 12));
  machine.put({.pid = 10, .start_ticks = 200});
  machine.put({.pid = 11, .stack = 0x9000, .arguments = {"next"}});
  machine.put({.pid = 12, .state = 'Z'});
  const Poll second = poll();
  EXPECT_THAT(second.started, ElementsAre(ProcessId{10, 200}));
  EXPECT_THAT(second.ended, UnorderedElementsAre(ProcessId{10, 100}, ProcessId{12, 100}));
  ASSERT_THAT(pids(second.replaced), ElementsAre(11));
  EXPECT_EQ(watcher->identity(second.replaced[0])->name, "next");
}

TEST_F(Watch, SamplesMovingProcessesEachPollAndFlatOnesEveryFifth) {
  machine.put({.pid = 10});
  machine.put({.pid = 11});
  start();
  EXPECT_THAT(poll().samples[0].usage, FieldsAre(100 << 10, 20 << 10, 3 << 10, 0));
  std::map<pid_t, int> samples;
  for (uint64_t second = 1; second <= 30; ++second) {
    machine.put({.pid = 11, .anonymous_kib = 100 * second});
    for (const ProcessSample& sample : poll().samples) samples[sample.id.pid] += second > 10 ? 1 : 0;
  }
  EXPECT_THAT(samples, ElementsAre(FieldsAre(10, 4), FieldsAre(11, 20)));
}

TEST_F(Watch, AFrozenProcessIsStopped) {
  use_cgroup_v2();
  machine.put({.pid = 10, .cgroup = "0::/job"});
  start();
  poll();
  machine.write("cgroup/job/cgroup.events", "populated 1\nfrozen 1\n");
  EXPECT_TRUE(poll().samples.at(0).stopped);
  EXPECT_TRUE(poll().samples.at(0).stopped);
  machine.write("cgroup/job/cgroup.events", "populated 1\nfrozen 0\n");
  EXPECT_FALSE(poll().samples.at(0).stopped);
}

TEST_F(Watch, AForkStormIsTakenInTurnsUpToTheLimit) {
  start({}, 280);
  poll();
  for (pid_t pid = 100; pid < 400; ++pid) machine.put({.pid = pid});
  EXPECT_LE(poll().started.size(), 256);
  while (watcher->process_count() < 280) poll();
  EXPECT_EQ(poll().unwatched, 20);
  EXPECT_EQ(watcher->find(399).error().kind, Failure::kBusy);
  for (pid_t pid = 100; pid < 400; ++pid) machine.remove(pid);
  EXPECT_THAT(poll().ended, SizeIs(280));
  EXPECT_EQ(watcher->job_count(), 0);
}

TEST_F(Watch, AStuckProcessHoldsUpNoOther) {
  machine.put({.pid = 10});
  machine.put({.pid = 11});
  // Opening a FIFO blocks as reading behind a held mmap lock does.
  const std::string stuck = machine.roots().proc + "/10/cmdline";
  ASSERT_EQ(unlink(stuck.c_str()) | mkfifo(stuck.c_str(), 0600), 0);
  start();
  while (watcher->process_count() == 0) poll();
  EXPECT_EQ(watcher->find(10).error().kind, Failure::kBusy);
  ASSERT_TRUE(open_file(stuck, O_WRONLY));
  while (watcher->process_count() == 1) poll();
}

TEST_F(Watch, NamesTheScriptOfAnInterpreter) {
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{"/venv/bin/python3.12", "-u", "-X", "dev", "/src/train.py", "-m"}, "train.py"},
      {{"python", "-um", "torch.distributed.run"}, "torch.distributed.run"},
      {{"python", "-c", "pass"}, "python"},
      {{"bash", "-ec", "sleep 1"}, "bash"},
      {{"java", "-cp", "lib", "-Xmx1g", "-jar", "/app.jar"}, "app.jar"},
      {{"/opt/trainer", "data.py"}, "trainer"},
      {{"worker: idle in /data"}, "a) b"},
      {{"é\x1b[2J\xff"}, "é\\x1b[2J\\xff"},
  };
  for (const auto& [arguments, name] : cases) EXPECT_EQ(identity_of({.arguments = arguments}).name, name);
  EXPECT_LT(identity_of({.arguments = {"job", std::string(100'000, 'x')}}).command.size(), 520);
}

TEST_F(Watch, ReadsClaimsFromTheEnvironment) {
  const Identity identity = identity_of(
      {.uid = 0, .environment = {"SLURM_PROCID=0", "RANK=3", "SLURM_JOB_ID=88", "SLURM_NNODES=4", "LEAKD_DISABLE=1"}});
  EXPECT_EQ(identity.user, "root");
  EXPECT_EQ(identity.rank, 3);
  EXPECT_EQ(identity.slurm_job, "88");
  EXPECT_EQ(identity.node_count, 4);
  EXPECT_EQ(identity.age, Seconds(60));
  EXPECT_TRUE(identity.opted_out);
  EXPECT_TRUE(identity_of({.parent = last_pid, .flags = 0x40}).opted_out);
  EXPECT_FALSE(identity_of({.environment = {"LEAKD_DISABLE=0", "LEAKD_DISABLED=1"}}).opted_out);
}

TEST_F(Watch, FindsTheJobAndLetsNobodyClaimAnothers) {
  const std::string id(64, 'a');
  const std::pair<std::string, const char*> cases[] = {
      {"4:memory:/slurm/uid_1000/job_88/step_0\n0::/system.slice/slurmd.service", "slurm:88"},
      {"0::/system.slice/slurmstepd.scope/job_88/step_0/user/task_0", "slurm:88"},
      {"0::/kubepods.slice/kubepods-pod0123abcd_0000_1111_2222_333344445555.slice/cri-containerd-" + id + ".scope",
       "pod:0123abcd-0000-1111-2222-333344445555"},
      {"4:memory:/docker/" + id, "container:aaaaaaaaaaaa"},
      {"0::/machine.slice/libpod-" + id + ".scope/container", "container:aaaaaaaaaaaa"},
      {"0::/machine.slice/libpod-conmon-" + id + ".scope", "session:7"},
      {"0::/system.slice/web.service", "service:web.service"},
      {"0::/system.slice/own.service", "session:7"},
      {"0::/user.slice/user-1000.slice/session-3.scope", "session:7"},
      {"0::/user.slice/user-1000.slice/user@1000.service/web.service", "service:web.service@1000"},
      {"0::/user.slice/user-1000.slice/user@1000.service/slurm/job_88", "slurm:88@1000"},
      {"0::/lxc.payload.box/slurm/job_88", "slurm:88@1000"},
      {"0::/docker/" + id + "/slurm/job_88", "slurm:88@1000/aaaaaaaaaaaa"},
  };
  machine.put({.pid = 50, .cgroup = "0::/system.slice/own.service"});
  for (const auto& [cgroup, job] : cases) EXPECT_EQ(identity_of({.cgroup = cgroup}).job, job) << cgroup;
  EXPECT_EQ(identity_of({.uid = 1001, .environment = {"SLURM_JOB_ID=88"}}).job, "slurm:88@1001");
  EXPECT_EQ(identity_of({.cgroup = "0::/slurm/job_5", .environment = {"SLURM_JOB_ID=88"}}).job, "slurm:5");
}

TEST_F(Watch, AJobIsItsCgroupOrTheSumOfItsProcesses) {
  machine.write("cgroup/memory/slurm/job_5/memory.stat", "rss 1\ntotal_cache 9\ntotal_rss 700\ntotal_shmem 80\n");
  for (const pid_t pid : {10, 11}) machine.put({.pid = pid, .cgroup = "4:memory:/slurm/job_5/step_0"});
  for (const pid_t pid : {20, 21}) machine.put({.pid = pid});
  start();
  EXPECT_THAT(poll().jobs, UnorderedElementsAre(FieldsAre("slurm:5", Usage{700, 80, 0}),
                                                FieldsAre("session:7", Usage{200 << 10, 40 << 10, 6 << 10})));
  machine.remove(21);
  machine.put({.pid = 22, .anonymous_kib = 400});
  EXPECT_THAT(poll().jobs, ElementsAre(FieldsAre("session:7", Usage{500 << 10, 40 << 10, 6 << 10})));
}

TEST_F(Watch, HeadroomUnderCgroupV2CountsCacheAndAllowedSwap) {
  use_cgroup_v2();
  machine.write("proc/meminfo", "MemTotal: 100 kB\nMemAvailable: 60 kB\nSwapTotal: 10 kB\nSwapFree: 8 kB\n");
  machine.write("cgroup/a/b.service/memory.max", "max\n");
  machine.write("cgroup/a/b.service/memory.swap.max", "50\n");
  machine.write("cgroup/a/b.service/memory.swap.current", "20\n");
  machine.write("cgroup/a/b.service/memory.stat", "anon 500\nanon_thp 1\nshmem 6\nswapcached 5\n");
  machine.write("cgroup/a/memory.max", "1000\n");
  machine.write("cgroup/a/memory.current", "900\n");
  machine.write("cgroup/a/memory.stat", "anon 600\ninactive_file 200\nactive_file 100\n");
  machine.put({.pid = 10, .cgroup = "0::/a/b.service"});
  machine.write("proc/10/limits", "Limit Soft Hard\nMax address space    6000000    unlimited    bytes\n");
  start();
  const Poll first = poll();
  EXPECT_EQ(first.jobs.at(0).usage, (Usage{500, 6, 15}));
  EXPECT_THAT(watcher->limits(first.started.at(0)),
              ElementsAre(FieldsAre("cgroup /a", 1000, 430, false, false),
                          FieldsAre("RLIMIT_AS", 6'000'000, 880'000, true, false),
                          FieldsAre("machine", 110 << 10, 68 << 10, false, false)));
}

TEST_F(Watch, HeadroomUnderCgroupV1StopsAtTheLimitWithSwap) {
  machine.write("proc/meminfo", "SwapFree: 8 kB\n");
  machine.write("cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  machine.write("cgroup/memory/a/memory.limit_in_bytes", "1000\n");
  machine.write("cgroup/memory/a/memory.usage_in_bytes", "900\n");
  machine.write("cgroup/memory/a/memory.memsw.limit_in_bytes", "1200\n");
  machine.write("cgroup/memory/a/memory.memsw.usage_in_bytes", "950\n");
  machine.write("cgroup/memory/a/memory.stat", "total_inactive_file 300\n");
  machine.put({.pid = 10, .cgroup = "4:cpu,memory:/a/b"});
  start();
  EXPECT_THAT(watcher->limits(watcher->find(10).value()), ElementsAre(FieldsAre("cgroup /a", 1000, 550, false, false)));
}

TEST(WatchRealProcesses, FollowsAChildThroughGrowthExecStopAndDeath) {
  const Child child({"sh", "-c",
                     "echo; read x; big=$(head -c 4000000 /dev/zero | tr '\\0' x); echo; read x;"
                     "ulimit -v 4000000; LEAKD_DISABLE=1 exec sh -c 'echo; read x'"});
  ASSERT_TRUE(child.hear());
  Watcher watcher = Watcher::create({.pid = child.pid()}).value();
  Seconds now{0};
  const auto poll = [&] { return watcher.poll(now += Seconds(5)); };
  const ProcessId id = watcher.find(child.pid()).value();
  const Poll first = poll();
  EXPECT_THAT(first.started, ElementsAre(id));
  EXPECT_EQ(watcher.find(getppid()).error().kind, Failure::kDenied);

  ASSERT_TRUE(child.ask());
  const Poll grown = poll();
  EXPECT_GT(grown.samples.at(0).usage.anonymous, first.samples.at(0).usage.anonymous + 2'000'000);
  EXPECT_THAT(grown.replaced, IsEmpty());

  ASSERT_TRUE(child.ask());
  while (poll().replaced.empty()) std::this_thread::yield();
  EXPECT_TRUE(watcher.identity(id)->opted_out);
  EXPECT_THAT(watcher.limits(id), testing::Contains(FieldsAre("RLIMIT_AS", 4'096'000'000, testing::_, true, false)));

  child.signal_and_wait(SIGSTOP);
  EXPECT_TRUE(poll().samples.at(0).stopped);
  child.signal_and_wait(SIGKILL);
  EXPECT_THAT(poll().ended, ElementsAre(id));
  EXPECT_EQ(watcher.find(child.pid()).error().kind, Failure::kNotFound);
}

TEST(WatchRealProcesses, FindsANewbornBetweenWholeListings) {
  const Child child({"sh", "-c", "echo; read x; sh -c 'echo; read x'; exit"});
  ASSERT_TRUE(child.hear());
  Watcher watcher = Watcher::create({.pid = child.pid()}).value();
  watcher.poll(Seconds(1));
  watcher.find(child.pid()).value();
  ASSERT_TRUE(child.ask());
  while (watcher.process_count() < 2) watcher.poll(Seconds(2));
}

TEST(WatchRealProcesses, AThreadIdNamesItsProcess) {
  const auto refusal = std::async(std::launch::async, [] { return Watcher::create({.pid = gettid()}).error(); }).get();
  EXPECT_THAT(refusal.message, HasSubstr(std::format("thread of process {}", getpid())));
}

}  // namespace
}  // namespace leakd
