#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <fstream>
#include <iterator>
#include <set>

#include "tests/unit/stacks/scene.h"
#include "tests/unit/stacks/scripted_parser.h"

namespace leakd {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr auto kWhenever = std::chrono::nanoseconds::max();

// Among this test's own descendants.
std::vector<pid_t> processes_named(std::string_view name, pid_t parent = getpid()) {
  std::vector<pid_t> found;
  std::ifstream children(std::format("/proc/{0}/task/{0}/children", parent));
  for (const pid_t child : std::views::istream<pid_t>(children)) {
    if (read_file(std::format("/proc/{}/comm", child)) == std::format("{}\n", name)) found.push_back(child);
    found.append_range(processes_named(name, child));
  }
  return found;
}

std::set<std::string> files_open_in(pid_t pid) {
  std::set<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(std::format("/proc/{}/fd", pid))) {
    const std::string path = std::filesystem::read_symlink(entry);
    if (path.starts_with('/') && path != "/dev/null") paths.insert(path);
  }
  return paths;
}

void signal_all(std::string_view name, int number) {
  const auto processes = processes_named(name);
  ASSERT_FALSE(processes.empty()) << name;
  for (const pid_t pid : processes) kill(pid, number);
}

using Workers = SceneTest;

TEST_F(Workers, HaveNoPrivileges) {
  for (const auto& [user, scene_name] : {std::pair("0", "inlined"), {"65534", "nobody"}}) {
    Scene scene({program(), scene_name});
    ASSERT_THAT(scene.functions(), Contains("main"));
    for (const std::string_view name : {"leakd-parser", "leakd-opener"}) {
      SCOPED_TRACE(std::format("{} of user {}", name, user));
      const bool reads_for_root = name == "leakd-opener" && std::string_view(user) == "0";
      ASSERT_EQ(processes_named(name).size(), 2U);
      for (const pid_t pid : processes_named(name)) {
        const Target worker = Target::open(pid).value();
        EXPECT_EQ(worker.status_field("Uid"), std::format("{0}\t{0}\t{0}\t{0}", reads_for_root ? "0" : "65534"));
        EXPECT_EQ(worker.status_field("CapPrm"), reads_for_root ? "0000000000000004" : "0000000000000000");
        EXPECT_EQ(worker.status_field("NoNewPrivs"), "1");
        EXPECT_EQ(worker.status_field("Seccomp"), "2");
        EXPECT_EQ(read_file("oom_score_adj", worker.proc_directory()), "1000\n");
        struct stat memory{};
        ASSERT_EQ(fstatat(worker.proc_directory(), "mem", &memory, 0), 0);
        EXPECT_EQ(memory.st_uid, 0U) << "so its user cannot debug it";
      }
    }
  }
}

TEST_F(Workers, AreRefusedFilesSocketsSignalsCodeAndMuchMemory) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "the filter lets a sanitizer write its report";
#endif
  const auto try_everything = [] {
    const pid_t self = getpid();
    const auto map = [](size_t size, int access, int flags) {
      return mmap(nullptr, size, access, flags | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
    };
    struct stat status{};
    if (!confine_to(User()) || !forbid_system_calls()) _exit(100);
    const std::array as_expected{open("/dev/null", O_RDONLY) < 0,
                                 stat("/", &status) < 0,
                                 socket(AF_UNIX, SOCK_STREAM, 0) < 0,
                                 kill(self, 0) < 0,
                                 syscall(SYS_fork) < 0,
                                 !map(4096, PROT_EXEC, MAP_PRIVATE),
                                 !map(4096, PROT_WRITE, MAP_SHARED),
                                 !map(2 * kMostWorkerHeapBytes, PROT_WRITE, MAP_PRIVATE),
                                 map(4096, PROT_WRITE, MAP_PRIVATE)};
    _exit(static_cast<int>(std::ranges::find(as_expected, false) - as_expected.begin()));
  };
  EXPECT_EXIT(try_everything(), testing::ExitedWithCode(9), "");
}

TEST_F(Workers, AreReplacedWhenKilled) {
  for (const char* name : {"leakd-parser", "leakd-opener", "leakd-nursery"}) {
    SCOPED_TRACE(name);
    Scene scene({program(), "inlined"});
    ASSERT_TRUE(scene.symbolizer->has_debug_info(0));
    signal_all(name, SIGKILL);
    const auto frames = scene.frames();
    EXPECT_EQ(frames.at(3).source, "Cart::fill();  // @checkout");
    EXPECT_THAT(scene.functions(), Contains("__libc_start_call_main"));
    EXPECT_THAT(scene.modules.problems(), IsEmpty());
  }
}

TEST_F(Workers, CostOneFileWhenStopped) {
  Scene scene({program(), "inlined"}, {.deadline = Seconds(3)});
  const auto frames = scene.unwind().frames;
  ASSERT_TRUE(scene.symbolizer->has_debug_info(0));
  signal_all("leakd-parser", SIGSTOP);
  int errands = 0;
  const WhileWaiting counting([&] { ++errands; });
  EXPECT_EQ(scene.symbolizer->describe(frames.front().code).front().function, "");
  EXPECT_GT(errands, 0);
  EXPECT_THAT(scene.functions(), Contains(HasSubstr("__libc_start_main")));
  EXPECT_THAT(scene.modules.problems(),
              ElementsAre(HasSubstr(program() + ", as the worker that read it did not answer")));
}

TEST_F(Workers, GiveUpOnAFileThatCrashesThemTwiceOrMakesThemLie) {
  const auto too_long = ScriptedParsers::answering<ask::SourceLine>(std::string(ask::SourceLine::kLongest + 1, 'x'));
  for (const auto& [scripts, cause] : {std::pair(std::deque<std::string>{"", ""}, "crashed"),
                                       {{too_long}, "nonsense"},
                                       {{"\xff\xff\xff\xff"}, "nonsense"}}) {
    const ScriptedParsers parsers(scripts, start_parser);
    std::vector<std::string> notes;
    const JobFiles files(
        Target::open(getpid()).value(),
        {.start = ScriptedParsers::start, .note = [&](std::string note) { notes.push_back(std::move(note)); }});
    for (int time = 0; time < 2; ++time) EXPECT_EQ(files.source_line(SCENES_SOURCE, 1, kWhenever), "");
    EXPECT_THAT(notes, ElementsAre(HasSubstr(cause)));
    EXPECT_TRUE(files.status(program()));
  }
}

TEST_F(Workers, ThatHaveSeenOtherFilesHaveNoSayInWhereProbesGo) {
  const ElfReader truth = read_elf(program("old")).value();
  const ElfSymbol function = truth.find_exported("stop_here").value();
  ElfSummary shifted = truth.summary();
  for (Elf64_Phdr& segment : shifted.segments) ++segment.p_offset;
  const ScriptedParsers liar({ScriptedParsers::answering<ask::Summary>(shifted) +
                              ScriptedParsers::answering<ask::Symbol>(ElfSymbol{function.address + 1, 1})},
                             start_parser);
  ElfWorkers workers(User::of(Target::open(getpid()).value()), {.start = ScriptedParsers::start});
  const ElfFile elf = ElfFile::open(workers, {"job", 0}, open_file(program("old"), O_PATH).value()).value();
  EXPECT_EQ(elf.find_exported("stop_here").value().address, function.address);
  EXPECT_EQ(elf.file_offset(function.address), truth.summary().file_offset(function.address));
}

TEST_F(Workers, ThatPlaceProbesSeeOneFileEach) {
  const Scene scene({program(), "inlined"});
  const pid_t shared = processes_named("leakd-parser").at(0);
  int seen = 0;
  for (uint32_t id = 0; id < scene.modules.size(); ++id) {
    const Module& module = scene.modules.at(id);
    if (!module.elf.find_symbol("stop_here") && !module.elf.find_exported("malloc")) continue;
    auto parsers = processes_named("leakd-parser");
    std::erase(parsers, shared);
    ASSERT_EQ(parsers.size(), 1U);
    EXPECT_THAT(files_open_in(parsers.front()), ElementsAre(module.path));
    ++seen;
  }
  EXPECT_EQ(seen, 2);
}

TEST_F(Workers, ReadNoProgramThatItsUserMayOnlyRun) {
  Scene scene({folder.prepare(program(), "chmod 711 job"), "nobody"});
  EXPECT_EQ(scene.frames().at(0).function, "");
  EXPECT_THAT(scene.modules.problems(), ElementsAre(HasSubstr("as the job's user: Permission denied")));
}

TEST_F(Workers, StayInsideTheJobsRoot) {
  folder.prepare(program(), std::format("mkdir root && echo inside >root/text && echo outside >text && "
                                        "ln -s {} root/absolute && ln -s ../text root/relative",
                                        folder / "text"));
  const Child job({"/usr/bin/python3", "-c",
                   std::format("import os; os.chroot('{}'); print(flush=True); input()", folder / "root")});
  char ready = 0;
  ASSERT_EQ(read(job.from.get(), &ready, 1), 1);
  const JobFiles files(Target::open(job.pid).value());
  for (const char* path : {"/text", "/../text", "/relative"})
    EXPECT_EQ(files.source_line(path, 1, kWhenever), "inside");
  for (const std::string& path : {folder / "text", std::string("/absolute")}) EXPECT_FALSE(files.status(path)) << path;
}

TEST_F(Workers, InflateNoSectionBeyondItsClaimOrTheLimit) {
  for (const auto& [claimed, cause] : {std::pair(uint64_t{1} << 40, "larger than 4 GiB"), {16, "damaged"}}) {
    const std::string job = folder.prepare(program(), "objcopy --compress-debug-sections=zlib job");
    const auto place = read_elf(job).value().section(".debug_info")->header.sh_offset + offsetof(Elf64_Chdr, ch_size);
    ASSERT_EQ(pwrite(open_file(job, O_WRONLY)->get(), &claimed, sizeof claimed, static_cast<off_t>(place)), 8);
    Scene scene({job, "inlined"});
    EXPECT_THAT(scene.functions(), Contains("main"));
    EXPECT_THAT(scene.modules.problems(), ElementsAre(HasSubstr(cause)));
  }
}

TEST_F(Workers, EndWithTheirUsers) {
  EXPECT_THAT(Scene({program(), "inlined"}).functions(), Contains("main"));
  EXPECT_THAT(processes_named("leakd-nursery"), IsEmpty());
}

}  // namespace
}  // namespace leakd
