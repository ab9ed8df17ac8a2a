#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <absl/cleanup/cleanup.h>

#include <fstream>
#include <random>
#include <thread>

#include "daemon/stacks/origin.h"
#include "daemon/stacks/worker/function_name.h"
#include "tests/unit/stacks/scene.h"

namespace leakd {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::string_view kSplit = "objcopy --only-keep-debug job job.debug && strip job";

uint32_t line_of(std::string_view mark) {
  const std::string text = read_file(SCENES_SOURCE).value();
  return 1 + std::ranges::count(text.substr(0, text.find(std::format("// @{}\n", mark))), '\n');
}

std::string place(const Frame& frame) {
  return std::format("{}{} {}:{}", frame.inlined ? "inlined " : "", frame.function, frame.file, frame.line);
}

std::string place(std::string_view function, std::string_view mark) {
  return std::format("{} {}:{}", function, SCENES_SOURCE, line_of(mark));
}

// For the scene "inlined".
void expect_lines(Scene& scene) {
  const auto frames = scene.frames();
  ASSERT_GE(frames.size(), 5U);
  EXPECT_EQ(place(frames[1]), place("inlined shop::(anonymous namespace)::innermost", "innermost"));
  EXPECT_EQ(place(frames[2]), place("inlined shop::Cart::fill", "fill"));
  EXPECT_EQ(place(frames[3]), place("shop::checkout<int>", "checkout"));
  EXPECT_EQ(place(frames[4]), place("main", "main"));
  EXPECT_EQ(frames[3].origin, Origin::kUser);
  EXPECT_THAT(scene.modules.problems(), IsEmpty());
}

void expect_lines(const std::string& path) {
  Scene scene({path, "inlined"});
  expect_lines(scene);
}

Frame checkout_frame(const std::string& path) {
  Scene scene({path, "inlined"});
  return scene.symbolizer->describe(scene.unwind().frames.at(1).code).back();
}

TEST(FunctionName, IsQualifiedAndShort) {
  for (const auto& [symbol, name] : std::initializer_list<std::pair<const char*, const char*>>{
           {"label_path", "label_path"},
           {"load.constprop.0", "load"},
           {"_ZN2at5emptyEi.cold", "at::empty"},
           {"_Znwm", "operator new"},
           {"_ZNK1AclEv", "A::operator()"},
           {"_ZN1A4nameB5cxx11Ev", "A::name"},
           {"_Z3maxIjESt4pairIT_S1_ES1_", "max<unsigned int>"},
           {"_ZlsIiEbR1AT_", "operator<< <int>"},
           {"_ZZNK1A1fEvENKUlT_E_clIiEEDaS0_", "A::f() const::{lambda(auto:1)#1}::operator()<int>"},
           {"_Z99short", "_Z99short"}}) {
    EXPECT_EQ(function_name(symbol), name);
  }
}

using Symbols = SceneTest;

TEST_F(Symbols, GiveInlinedCallsAndLinesForEveryCompiler) {
  for (const char* variant : {"gcc", "old", "clang"}) {
    SCOPED_TRACE(variant);
    expect_lines(program(variant));
  }
}

TEST_F(Symbols, ComeFromCompressedSections) {
  expect_lines(folder.prepare(program(), "objcopy --compress-debug-sections=zlib job"));
  expect_lines(folder.prepare(program("old"), "objcopy --compress-debug-sections=zlib-gnu job"));
}

TEST_F(Symbols, ComeFromSectionsTooLargeForMemory) {
  if (std::filesystem::space("/var/tmp").available < uint64_t{5} << 30) GTEST_SKIP() << "/var/tmp is nearly full";
  expect_lines(folder.prepare(program(),
                              "objcopy --dump-section .debug_str=text job && truncate -s 40M text && "
                              "objcopy --update-section .debug_str=text job"));
}

TEST_F(Symbols, ComeFromAFileSharedByDwz) {
  expect_lines(folder.prepare(program("old"), "cp job twin && dwz -m shared.debug -M shared.debug job twin"));
}

TEST_F(Symbols, ComeFromADebuglinkOnlyIfItMatches) {
  // Without a build id it is matched by its checksum.
  for (const char* first : {"true", "objcopy --remove-section=.note.gnu.build-id job"}) {
    const auto job =
        folder.prepare(program(), std::format("{} && {} && objcopy --add-gnu-debuglink=job.debug job", first, kSplit));
    expect_lines(job);
    shell(std::format("cp '{}' {}.debug", program("clang"), job));
    EXPECT_EQ(checkout_frame(job).line, 0U);
  }
}

TEST_F(Symbols, ComeByBuildIdFromTheJobsOwnRoot) {
  if (!std::filesystem::exists("/usr/lib/debug")) GTEST_SKIP() << "there is no /usr/lib/debug to mount over";
  const std::string id = checkout_frame(program()).build_id;
  const auto job =
      folder.prepare(program(), std::format("{0} && mkdir -p .build-id/{1} && mv job.debug .build-id/{1}/{2}.debug",
                                            kSplit, id.substr(0, 2), id.substr(2)));
  Scene scene({"unshare", "--mount", "sh", "-c",
               std::format("mount --bind {} /usr/lib/debug && exec {} inlined", folder / "", job)});
  expect_lines(scene);
}

// Moves this thread, and what it starts, to a network with nothing but a loopback device.
bool leave_the_network() {
  if (unshare(CLONE_NEWNET) != 0) return false;
  ifreq loopback{.ifr_ifrn = {"lo"}};
  loopback.ifr_flags = IFF_UP;
  return ioctl(Fd(socket(AF_INET, SOCK_DGRAM, 0)).get(), SIOCSIFFLAGS, &loopback) == 0;
}

TEST_F(Symbols, ComeFromDebuginfodOnlyIfItIsConfigured) {
  // The server listens on every address that it has.
  const Fd network = open_file("/proc/thread-self/ns/net").value();
  const absl::Cleanup rejoin = [&] { setns(network.get(), CLONE_NEWNET); };
  if (!leave_the_network()) GTEST_SKIP() << "cannot make a network namespace";
  const auto job = folder.prepare(program(), std::format("{} && mkdir served && mv job.debug served", kSplit));
  const Child server(
      {"sh", "-c", std::format("exec debuginfod -d :memory: -p 8002 -F {} >/dev/null 2>&1", folder / "served")});
  EXPECT_EQ(checkout_frame(job).line, 0U);

  setenv("DEBUGINFOD_URLS", "http://127.0.0.1:8002", 1);
  setenv("DEBUGINFOD_CACHE_PATH", (folder / "cache").c_str(), 1);
  setenv("no_proxy", "127.0.0.1", 1);
  const absl::Cleanup unset = [] { unsetenv("DEBUGINFOD_URLS"); };
  // The server must scan its folder first, and the client remembers a miss.
  for (int attempt = 0; attempt < 600 && checkout_frame(job).line == 0; ++attempt) {
    std::filesystem::remove_all(folder / "cache");
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  expect_lines(job);
}

TEST_F(Symbols, NameAStrippedFrameOnlyIfASymbolCoversIt) {
  const Frame whole = checkout_frame(program());
  EXPECT_EQ(place(checkout_frame(folder.prepare(program(), "strip --strip-debug job"))), "shop::checkout<int> :0");

  const Frame bare = checkout_frame(folder.prepare(program(), "strip -K stop_here -K main -K _start job"));
  EXPECT_EQ(place(bare), " :0");
  EXPECT_EQ(bare.module, folder / "job");
  EXPECT_EQ(bare.build_id.size(), 40U);
  EXPECT_EQ(bare.offset, whole.offset);
  EXPECT_EQ(bare.origin, Origin::kLibrary);
}

TEST_F(Symbols, OutliveTheJobAndItsFile) {
  Scene scene({"sh", "-c", std::format("exec 3<{0} && rm {0} && exec /dev/fd/3 inlined", folder.prepare(program()))});
  scene.child.end();
  expect_lines(scene);
  EXPECT_EQ(scene.frames().at(3).module, folder / "job");
  EXPECT_EQ(scene.frames().at(3).source, "Cart::fill();  // @checkout");
}

TEST_F(Symbols, AreNotTakenFromAFileThatWasOverwritten) {
  for (const auto& change : {std::string("truncate -s 0"), std::format("cp '{}'", program("clang"))}) {
    const auto job = folder.prepare(program());
    Scene early({job, "inlined"});
    Scene late({job, "inlined"});
    early.symbolizer->describe(early.unwind().frames.front().code);
    early.child.end();
    late.child.end();
    shell(std::format("{} {}", change, job));

    expect_lines(early);
    EXPECT_EQ(place(late.frames().front()), " :0");
    EXPECT_THAT(late.modules.problems(), Contains(HasSubstr("overwritten")));
  }
}

TEST_F(Symbols, PointAtTheInterruptedInstructionAboveASignal) {
  const auto frames = Scene({program(), "signal"}).frames();
  EXPECT_EQ(place(frames.at(3)), place("(anonymous namespace)::crash", "crash"));
}

TEST_F(Symbols, QuoteNoSourceThatIsNewerThanTheProgram) {
  const Frame frame = checkout_frame(folder.prepare(program(), "touch -d @0 job"));
  EXPECT_EQ(frame.line, line_of("checkout"));
  EXPECT_EQ(frame.source, "");
}

TEST_F(Symbols, QuoteNoFileThatTheJobCannotRead) {
  folder.prepare(program(),
                 "chmod 755 . && echo ' text' >open && chmod 644 open && install -m 640 open closed && "
                 "ln -s closed link && mkfifo pipe");
  Scene scene({program(), "nobody"});
  const JobFiles files(*scene.target);
  const auto quote = [&](std::string_view name, uint32_t line) {
    return files.source_line(folder / name, line, std::chrono::nanoseconds::max());
  };
  EXPECT_EQ(quote("open", 1), "text");
  EXPECT_EQ(quote("open", 9), "");
  for (const char* name : {"closed", "link", "pipe", "missing"}) EXPECT_EQ(quote(name, 1), "") << name;
  EXPECT_TRUE(open_file(folder / "closed")) << "the caller keeps its own rights";
}

TEST_F(Symbols, TellTheUsersCodeFromTheRuntimes) {
  const auto frames = Scene({program(), "header"}).frames();
  EXPECT_EQ(place(frames.at(1)),
            place("inlined (anonymous namespace)::through_header::{lambda}::operator()", "header"));
  EXPECT_THAT(frames.at(2).function, testing::StartsWith("std::for_each<"));
  EXPECT_EQ(frames.at(2).origin, Origin::kRuntime);
  EXPECT_EQ(frames.at(3).origin, Origin::kUser);
  EXPECT_THAT(frames.at(5).module, HasSubstr("/libc"));
  EXPECT_EQ(frames.at(5).origin, Origin::kRuntime);
}

TEST_F(Symbols, TellInstalledLibrariesByTheirPlace) {
  folder.prepare(program(), "mkdir -p env/conda-meta && touch env/conda-meta/history");
  const JobFiles files(Target::open(getpid()).value());
  EXPECT_EQ(origin_of_module("/v/site-packages/torch/lib/libgomp-a34b.so.1", files), Origin::kRuntime);
  EXPECT_EQ(origin_of_module("/v/site-packages/torch/lib/libc10.so", files), Origin::kLibrary);
  EXPECT_EQ(origin_of_module("/usr/lib/x86_64-linux-gnu/libcurl.so.4", files), Origin::kLibrary);
  EXPECT_EQ(origin_of_module("/home/a/.pyenv/versions/3.11.7/lib/libpython3.11.so.1.0", files), Origin::kLibrary);
  EXPECT_EQ(origin_of_module(folder / "env/lib/libsvm.so", files), Origin::kLibrary);
  EXPECT_EQ(origin_of_module(folder / "project/lib/libsvm.so", files), Origin::kUser);
  EXPECT_EQ(origin_of_frame({.file = "/v/site-packages/torch/include/ATen/ATen.h", .line = 1}, Origin::kUser),
            Origin::kLibrary);
}

TEST_F(Symbols, SurviveCorruptFiles) {
  const std::string job = folder.prepare(program());
  const std::string sound = read_file(job).value();
  const ElfReader elf = read_elf(program()).value();
  std::vector<std::pair<uint64_t, uint64_t>> parts{{0, 1024}, {sound.size() - 2048, 2048}};
  for (const char* name : {".eh_frame_hdr", ".eh_frame", ".debug_info", ".debug_abbrev", ".debug_line",
                           ".debug_rnglists", ".debug_str", ".symtab", ".dynamic", ".gnu.hash"}) {
    parts.emplace_back(elf.section(name)->header.sh_offset, elf.section(name)->header.sh_size);
  }
  // The kernel refuses writes to a running program, but not to one that the loader was asked to run.
  Scene scene({"/lib64/ld-linux-x86-64.so.2", job, "signal"});
  // Stopped, so that it runs none of the damaged code.
  kill(scene.child.pid, SIGSTOP);
  waitpid(scene.child.pid, nullptr, WUNTRACED);
  const uint64_t bias = scene.registers.ip - 1 - scene.layout.locate(scene.registers.ip - 1)->address;
  const auto text = elf.section(".text")->header;

  // --gtest_random_seed chooses another batch.
  const unsigned first = 60 * GTEST_FLAG_GET(random_seed);
  for (unsigned seed = first; seed < first + 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::string damaged = sound;
    const auto [offset, size] = parts[seed % parts.size()];
    for (unsigned left = 1 + random() % 8; left > 0; --left)
      damaged[offset + random() % size] = static_cast<char>(random());
    if (seed % 25 == 0) damaged.resize(random() % damaged.size());
    std::ofstream(job) << damaged;

    ModuleTable modules;
    const Layout layout = modules.scan(*scene.target);
    ASSERT_FALSE(Unwinder(modules).unwind(layout, scene.registers, scene.stack).frames.empty());
    Symbolizer symbolizer(modules, *scene.target);
    for (uint64_t address = text.sh_addr; address < text.sh_addr + text.sh_size; address += 97) {
      ASSERT_FALSE(symbolizer.describe(layout.locate(bias + address).value()).empty());
    }
    for (uint32_t id = 0; id < modules.size(); ++id) {
      const ElfFile& opened = modules.at(id).elf;
      if (const auto symbol = opened.find_symbol("stop_here")) opened.bytes_at(symbol->address, 64);
    }
  }
}

}  // namespace
}  // namespace leakd
