#include <gmock/gmock.h>

#include <cstdlib>
#include <ctime>

#include "client/text/alert_text.h"
#include "client/text/checks_text.h"
#include "client/text/history_text.h"
#include "client/text/json.h"
#include "client/text/report_text.h"
#include "client/text/status_text.h"
#include "tests/unit/client/messages.h"

namespace leakd::client {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

std::string report(const std::string& text, const TextStyle& style = {}) {
  return report_text(parsed<v1::Report>(text), style);
}

std::string stack(const std::string& text, const TextStyle& style = {}) {
  const auto finding = parsed<v1::Finding>(text);
  return stack_text(finding.stack(), finding.line(), style);
}

constexpr auto kLeak = R"pb(
  process { pid: 4121 name: "train.py" user: "alice" slurm_job: "88213" }
  verdict: VERDICT_LEAK
  usage { anonymous_bytes: 10737418240 swapped_bytes: 1048576 }
  growth {
    bytes_per_second: 924611
    low_bytes_per_second: 865000
    high_bytes_per_second: 984000
    evidence: "troughs rose for 20 min"
  }
  exhaustion { seconds_left: 7800 limit: "cgroup /slurm/job_88213" limit_bytes: 17179869184 }
  findings {
    memory: MEMORY_HEAP
    bytes_per_second: 865000
    share: 0.94
    line { function: "finetune" file: "/src/train.py" line: 122 source: "  model = load(path)" }
    stack { function: "malloc" module: "/lib/libc.so.6" offset: 0x98930 origin: ORIGIN_RUNTIME }
    stack { module: "/lib/libfast.so" build_id: "5f3a" offset: 0x1a2b origin: ORIGIN_LIBRARY }
    stack { function: "_PyEval_EvalFrameDefault" origin: ORIGIN_PLUMBING }
    stack { function: "finetune" file: "/src/train.py" line: 122 source: "  model = load(path)" origin: ORIGIN_USER }
    stack { function: "<module>" file: "/src/train.py" line: 140 origin: ORIGIN_USER }
    other_stacks {
      bytes_per_second: 1000
      frames { function: "calloc" }
    }
  }
  findings {
    memory: MEMORY_HEAP
    bytes_per_second: 30000
    share: 0.04
    line { function: "label_path" file: "/src/loader.c" line: 189 }
    stack { function: "label_path" file: "/src/loader.c" line: 189 origin: ORIGIN_USER }
  }
  unexplained_share: 0.02
  heap_sizes { size_bytes: 4096 blocks_per_second: 200 }
  python_types { name: "dict" objects_per_second: 666.67 }
  python_types { name: "Model" objects_per_second: 0.025 }
  notes: "libfast.so has no symbols"
  cost_seconds: 1.2
  captures { reason: "it grows" duration_seconds: 10 probe_hits: 2000000 samples: 1 }
)pb";

TEST(Report, GivesTheAnswerThenTheEvidence) {
  EXPECT_EQ(report(kLeak),
            R"(train.py (pid 4121, alice, Slurm job 88213)  LEAK  host memory +3.1 GiB/h, limit reached in 2 h 10 min
  94%  +2.9 GiB/h  heap  train.py:122 in finetune   model = load(path)
   4%  +103 MiB/h  heap  loader.c:189 in label_path
   2%  not explained

Stack of train.py:122 in finetune, innermost call first:
    ... 1 runtime frame
    libfast.so+0x1a2b (build id 5f3a)
  > /src/train.py:122 in finetune
        model = load(path)
    /src/train.py:140 in <module>
  1 lighter stack through this line: see --all-frames

Memory   10.0 GiB anonymous, 1.0 MiB swapped
Growth   between +2.9 GiB/h and +3.3 GiB/h
         troughs rose for 20 min
Limit    16.0 GiB (cgroup /slurm/job_88213)
Heap     4.0 KiB blocks +12,000/min
Objects  dict +40,000/min, Model +1.5/min
Note     libfast.so has no symbols
Cost     1.2 s of the job's time, in 1 capture
         it ran for 10 s: 2,000,000 probe hits, 1 sample (it grows)
Next     follow what train.py:122 in finetune allocates: something keeps it, or nothing frees it
)");
}

TEST(Report, ShowsEveryStackAndFrameOnRequest) {
  EXPECT_THAT(report(kLeak, {.all_frames = true}),
              AllOf(HasSubstr("    /lib/libc.so.6+0x98930 in malloc\n"), HasSubstr("    _PyEval_EvalFrameDefault\n"),
                    HasSubstr("Another stack through that line, +3.4 MiB/h:\n    calloc\n"),
                    HasSubstr("  > /src/loader.c:189 in label_path\n")));
}

TEST(Report, IsOneLineWhenThereIsNothingToSay) {
  EXPECT_EQ(report(R"pb(process { pid: 7 name: "serve" }
                        verdict: VERDICT_STEADY)pb"),
            "serve (pid 7)  STEADY  host memory is not growing\n");
}

TEST(Report, SuggestsACaptureOnlyWhileTheProcessRuns) {
  EXPECT_THAT(report(R"pb(process { pid: 7 name: "a" })pb"),
              AllOf(StartsWith("a (pid 7)  UNKNOWN  too early to tell\n"), HasSubstr("'leakctl capture 7'")));
  EXPECT_EQ(report(R"pb(process { pid: 7 name: "a" ended: true })pb"),
            "a (pid 7, ended)  UNKNOWN  it ended too early to tell\n");
}

TEST(Report, AdmitsDoubtAndLoss) {
  EXPECT_THAT(report(R"pb(verdict: VERDICT_GROWING
                          incomplete: true
                          findings { ambiguous: true share: 0.001 }
                          captures { lost_events: 1234 duration_seconds: 90 })pb"),
              AllOf(HasSubstr("GROWING  host memory grows, cause not known yet  (incomplete)\n"), HasSubstr("  <1%"),
                    HasSubstr("uncertain: a queue"), HasSubstr("1,234 lost events"), HasSubstr("--duration 3m")));
}

TEST(Report, PlacesAThreadWithoutPython) {
  EXPECT_THAT(report(R"pb(findings {
                            stack { function: "run" }
                            thread {
                              name: "pt_autograd_0"
                              operation: "MulBackward0"
                              main_thread { function: "step" file: "/t.py" line: 9 source: "loss.backward()" }
                            }
                          })pb"),
              HasSubstr("       on a thread that runs no Python, 'pt_autograd_0', in MulBackward0\n"
                        "       while the main thread was at t.py:9 in step   loss.backward()\n"));
}

TEST(Report, ListsTheJobsMembers) {
  EXPECT_THAT(report(R"pb(job {
                            id: "session 5"
                            verdict: VERDICT_GROWING
                            processes: 3
                            usage { anonymous_bytes: 3072 }
                            members { pid: 6 name: "worker" verdict: VERDICT_LEAK bytes: 2048 }
                          })pb"),
              HasSubstr("Job      session 5  GROWING  3 processes, 3.0 KiB\n"
                        "                 6    2.0 KiB  worker  LEAK\n"
                        "           ... and 2 more\n"));
}

TEST(Report, SetsAPoolsUseAgainstItsReserve) {
  EXPECT_EQ(report(R"pb(
              process { pid: 7 name: "a" }
              verdict: VERDICT_LEAK
              memory: MEMORY_POOL
              device: "GPU-5f3a90c1-0000-1111-2222-333344445555"
              growth { bytes_per_second: 924611 }
              findings {
                memory: MEMORY_POOL
                device: "cuda:1"
                share: 0.9
                line { file: "a.py" line: 3 }
              }
              findings {
                memory: MEMORY_PINNED
                device: "host"
                share: 0.1
                line { file: "a.py" line: 4 }
              }
              accounts {
                memory: MEMORY_POOL
                device: "cuda:1"
                allocator: "PyTorch"
                used_bytes: 1024
                reserved_bytes: 4096
                verdict: VERDICT_LEAK
                growth { bytes_per_second: 924611 }
                exhaustion { seconds_left: 60 }
              }
              accounts {
                memory: MEMORY_GPU
                device: "cuda:1"
                used_bytes: 8192
                earlier_bytes: 2048
                unexplained_bytes: 512
                verdict: VERDICT_STEADY
              }
              accounts { memory: MEMORY_PINNED device: "host" used_bytes: 64 }
              accounts { memory: MEMORY_GPU device: "cuda:0" }
            )pb"),
            R"(a (pid 7)  LEAK  pool memory (GPU-5f3a90c1) +3.1 GiB/h
  90%  +0 B/h  pool cuda:1  a.py:3
  10%  +0 B/h  pinned       a.py:4

GPU      cuda:1  STEADY  8.0 KiB in use
           2.0 KiB of it is from before leakd attached, or the driver's own
           512 B of it appeared with no call to explain it
Pool     PyTorch on cuda:1  LEAK  1.0 KiB in use of 4.0 KiB reserved, +3.1 GiB/h, limit reached in 1 min
Pinned   UNKNOWN  64 B in use
Next     follow what a.py:3 allocates: something keeps it, or nothing frees it
)");
}

TEST(Report, BlamesNoLineForFragmentation) {
  EXPECT_THAT(report("verdict: VERDICT_FRAGMENTATION memory: MEMORY_POOL accounts { allocator: 'PyTorch' }"),
              AllOf(HasSubstr("FRAGMENTATION  pool memory grows, reserved but not used\n"),
                    HasSubstr("expandable_segments"), Not(HasSubstr("leakctl capture"))));
}

TEST(Report, ShowsWhatWasLiveAtARefusal) {
  EXPECT_THAT(report(R"pb(out_of_memory {
                            requested_bytes: 2048
                            device: "cuda:0"
                            stack { function: "cuMemAlloc" origin: ORIGIN_LIBRARY }
                            stack { file: "a.cu" line: 9 origin: ORIGIN_USER }
                            holders {
                              memory: MEMORY_GPU
                              live_bytes: 4096
                              line { file: "a.cu" line: 3 }
                            }
                          })pb"),
              HasSubstr(": cuda:0 refused 2.0 KiB\n    cuMemAlloc\n  > a.cu:9\n"
                        "What was live then:\n    4.0 KiB  gpu  a.cu:3\n"));
}

TEST(Report, OpensWithTheCauseOfAnOomKill) {
  const auto killed_by = [](std::string_view cause) {
    return report(std::format(R"(process {{ pid: 7 name: "a" ended: true }} exhaustion {{ seconds_left: 1 }}
        ending {{ kind: KIND_OOM_KILLED cause: {} limit: "cgroup /a" limit_bytes: 1024 evidence: "why" }})",
                              cause));
  };
  EXPECT_THAT(killed_by("CAUSE_LEAK"),
              AllOf(StartsWith("a (pid 7, ended)  OOM-KILLED  a leak filled its limit of 1.0 KiB\n"),
                    HasSubstr("         why\nLimit    1.0 KiB (cgroup /a)\n")));
  EXPECT_THAT(killed_by("CAUSE_SPIKE"), AllOf(HasSubstr("a spike took it past"), HasSubstr("smaller batch")));
  EXPECT_THAT(killed_by("CAUSE_LIMIT_TOO_LOW"), AllOf(HasSubstr("1.0 KiB was too low"), HasSubstr("ask for more")));
}

TEST(Report, PointsToTheWorkerThatLeaks) {
  EXPECT_THAT(report("process { pid: 5 } verdict: VERDICT_STEADY job { members { pid: 6 verdict: VERDICT_LEAK } }"),
              HasSubstr("'leakctl report 6'"));
}

TEST(Text, NeverCarriesAJobsEscapeSequences) {
  auto poisoned_report = parsed<v1::Report>("job { processes: 2 }");
  auto alert = parsed<v1::Alert>("whole_job: true change: CHANGE_RESOLVED");
  v1::Status status;
  poison(poisoned_report);
  poison(alert);
  poison(status);
  v1::ListHistoryResponse history;
  v1::RunChecksResponse checks;
  poison(history);
  poison(checks);
  for (const auto& text :
       {report_text(poisoned_report, {}), report_text(poisoned_report, {.all_frames = true}), alert_text(alert, {}),
        status_text(status, {}), history_text(history, {}), checks_text(checks, 1, {})}) {
    EXPECT_THAT(text, AllOf(HasSubstr("\\x1b[2J"), Not(HasSubstr("\x1b"))));
  }
}

TEST(Text, IsColouredOnRequest) {
  EXPECT_THAT(report(kLeak, {.palette = {.coloured = true}}), HasSubstr("\x1b[1;31mLEAK\x1b[0m"));
}

TEST(Stack, FoldsTheMiddleOfALibrary) {
  std::string frames;
  for (const char name : std::string_view("abcdefgh")) {
    frames += std::format("stack {{ function: '{}' origin: ORIGIN_LIBRARY }}", name);
  }
  EXPECT_EQ(stack(frames), "    a\n    b\n    c\n    ... 3 library frames\n    g\n    h\n");
}

TEST(Stack, ShortensWhatIsInstalled) {
  constexpr auto kFrames = R"pb(
    stack { function: "alloc" module: "/venv/site-packages/libc10.so" offset: 16 build_id: "0123456789abcdef" }
    stack { function: "fetch" file: "/venv/site-packages/torch/fetch.py" line: 35 }
  )pb";
  EXPECT_EQ(stack(kFrames), "    libc10.so+0x10 in alloc (build id 0123456789ab)\n    torch/fetch.py:35 in fetch\n");
  EXPECT_EQ(stack(kFrames, {.all_frames = true}),
            "    /venv/site-packages/libc10.so+0x10 in alloc (build id 0123456789abcdef)\n"
            "    /venv/site-packages/torch/fetch.py:35 in fetch\n");
}

TEST(Stack, FoldsRecursionAcrossPlumbing) {
  std::string frames = "line { function: 'walk' file: 'a.py' line: 3 }";
  for (int depth = 0; depth < 1500; ++depth) {
    frames += "stack { function: 'walk' file: 'a.py' line: 3 origin: ORIGIN_USER } stack { origin: ORIGIN_PLUMBING }";
  }
  EXPECT_EQ(stack(frames), "  > a.py:3 in walk (1,500 times)\n");
}

TEST(Stack, NeverFoldsTheBlamedFrame) {
  EXPECT_EQ(stack(R"pb(line { function: "strdup" }
                       stack { function: "malloc" origin: ORIGIN_RUNTIME }
                       stack { function: "strdup" origin: ORIGIN_RUNTIME inlined: true })pb"),
            "    ... 1 runtime frame\n  > strdup (inlined)\n");
}

constexpr auto kSuspect = R"pb(
  process { pid: 7 name: "a.py" container: "0123456789abcdef" rank: 0 }
  verdict: VERDICT_LEAK
  bytes_per_second: 924611
  seconds_left: 90
  line { function: "f" file: "/a.py" line: 3 }
)pb";

TEST(Alert, IsOneLine) {
  setenv("TZ", "CET-1", 1);
  tzset();
  auto alert =
      parsed<v1::Alert>(std::format("sequence: 12 change: CHANGE_RAISED urgent: true suspect {{{}}}", kSuspect));
  EXPECT_EQ(alert_text(alert, {}),
            "1970-01-01 01:00:00  #12  raised    URGENT  a.py (pid 7, container 0123456789ab, rank 0)  LEAK  "
            "+3.1 GiB/h, limit reached in 1 min 30 s  a.py:3 in f\n");
  alert.set_change(v1::Alert::CHANGE_RESOLVED);
  alert.set_reason("growth stopped");
  EXPECT_EQ(alert_text(alert, {}),
            "1970-01-01 01:00:00  #12  resolved  a.py (pid 7, container 0123456789ab, rank 0)  growth stopped\n");
}

TEST(Status, SaysWhatIsWatchedAndWhatGrows) {
  auto status = parsed<v1::Status>(R"pb(version: "1.0"
                                        uptime_seconds: 30
                                        scope: "every process"
                                        processes: 1200
                                        jobs: 1
                                        probe_method: "session"
                                        probe_hit_seconds: 6e-7)pb");
  EXPECT_EQ(status_text(status, {}),
            "leakd 1.0 watches 1,200 processes in 1 job, and has run for 30 s.\n"
            "Scope   every process\nProbes  session, 600 ns a hit\n\nNo growth found.\n");
  *status.add_suspects() = parsed<v1::Suspect>(kSuspect);
  EXPECT_THAT(status_text(status, {}), AllOf(HasSubstr("a.py:3 in f\n"), HasSubstr("leakctl report 7\n")));
}

TEST(Status, ListsGpusAndWhatIsNotCovered) {
  EXPECT_THAT(status_text(parsed<v1::Status>(R"pb(
                            gpus { uuid: "GPU-5f3a90c1-0000" name: "H100" total_bytes: 4096 used_bytes: 1024 }
                            not_covered: "JAX has no symbols"
                            suspects { memory: MEMORY_GPU device: "cuda:0" bytes_per_second: 924611 }
                          )pb"),
                          {}),
              AllOf(HasSubstr("GPU     GPU-5f3a90c1-0000  H100, 1.0 KiB of 4.0 KiB in use\n"),
                    HasSubstr("Not covered: JAX has no symbols\n"), HasSubstr("GPU memory (cuda:0) +3.1 GiB/h\n")));
}

TEST(Status, SaysWhyNothingCanBeProbed) {
  EXPECT_THAT(status_text(parsed<v1::Status>("probe_problem: 'no BTF'"), {}), HasSubstr("unavailable: no BTF\n"));
}

TEST(History, SaysHowEachEnded) {
  setenv("TZ", "UTC", 1);
  tzset();
  EXPECT_EQ(history_text(parsed<v1::ListHistoryResponse>(R"pb(
                           entries {
                             history_id: 12
                             process { pid: 7 name: "a.py" user: "ml" }
                             job: "slurm:5"
                             summary {
                               verdict: VERDICT_LEAK
                               line { file: "/a.py" line: 3 }
                             }
                             ending { kind: KIND_OOM_KILLED cause: CAUSE_LEAK peak_bytes: 2048 lifetime_seconds: 7800 }
                           }
                           next_page_token: "more"
                         )pb"),
                         {}),
            R"(ID  ENDED                PID  USER  NAME  JOB        RAN  PEAK  HOW       VERDICT  LINE
12  1970-01-01 00:00:00    7  ml    a.py  slurm:5  2h10m  2.0K  OOM:leak  LEAK     a.py:3

For the details: leakctl report --id 12
There are older ones: raise --limit.
)");
}

TEST(Checks, GiveTheRemedyUnderTheCause) {
  EXPECT_EQ(checks_text(parsed<v1::RunChecksResponse>(R"pb(
                          machine { name: "probes" state: STATE_OK detail: "session" }
                          process { name: "libc" state: STATE_FAILED detail: "static" remedy: "link it" }
                        )pb"),
                        7, {}),
            "Machine\n  ok       probes  session\n\nProcess 7\n  FAILED   libc  static\n"
            "                 fix: link it\n\nleakd cannot name a line: 1 check failed.\n");
}

TEST(Json, AlwaysHasAVerdictAndUsesTheProtosNames) {
  EXPECT_THAT(to_json(v1::Report{}, Layout::kIndented),
              AllOf(HasSubstr(R"("verdict": "VERDICT_UNKNOWN")"), HasSubstr(R"("unexplained_share": 0)")));
}

TEST(Json, FitsAnAlertOnOneLine) {
  const auto text = to_json(parsed<v1::Alert>(R"(reason: "a\nb")"), Layout::kOneLine);
  EXPECT_EQ(text.find('\n'), text.size() - 1);
}

}  // namespace
}  // namespace leakd::client
