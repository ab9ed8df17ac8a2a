#include <dlfcn.h>
#include <link.h>

#include <random>

#include "tests/unit/stacks/scene.h"

namespace leakd {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Its workers end with the test.
class ElfFiles : public SceneTest {
 protected:
  Result<ElfFile> open_elf(const std::string& path) {
    return ElfFile::open(workers_, {path, opened_++}, open_file(path, O_PATH).value());
  }

 private:
  ElfWorkers workers_{User::of(Target::open(getpid()).value()), {}};
  uint32_t opened_ = 0;
};

TEST_F(ElfFiles, FindWhatTheLoaderFinds) {
  void* libc = dlopen("libc.so.6", RTLD_NOW);
  link_map* loaded = nullptr;
  ASSERT_EQ(dlinfo(libc, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)), 0);
  const ElfFile elf = open_elf(loaded->l_name).value();
  // realpath and pthread_cond_wait have an old version too.
  for (const char* name : {"malloc", "free", "posix_memalign", "realpath", "pthread_cond_wait"}) {
    const auto* code = static_cast<const std::byte*>(dlsym(libc, name));
    const uint64_t address = elf.find_exported(name).value().address;
    EXPECT_EQ(address + loaded->l_addr, reinterpret_cast<uint64_t>(code)) << name;
    EXPECT_TRUE(std::ranges::equal(elf.bytes_at(address, 16), std::span(code, 16))) << name;
  }
  for (const char* name : {"mallo", "", "strlen" /* indirect */, "__tls_get_addr" /* imported */}) {
    EXPECT_FALSE(elf.find_exported(name)) << name;
  }
  EXPECT_FALSE(elf.file_offset(uint64_t{1} << 40));
  EXPECT_THAT(elf.bytes_at(uint64_t{1} << 40, 8), IsEmpty());
}

TEST_F(ElfFiles, FindUnexportedSymbolsOnlyWhenAsked) {
  const ElfFile elf = open_elf(program()).value();
  EXPECT_TRUE(elf.is_x86_64() && elf.has_interpreter());
  EXPECT_GT(elf.find_symbol("stop_here").value().size, 0U);
  EXPECT_FALSE(elf.find_exported("stop_here"));
  EXPECT_FALSE(elf.find_symbol("here"));
  EXPECT_FALSE(elf.find_symbol("getcontext"));
}

TEST_F(ElfFiles, FindExportsWithoutAGnuHashTable) {
  EXPECT_TRUE(open_elf(program("old")).value().find_exported("stop_here"));
}

TEST_F(ElfFiles, RefuseOtherFilesAndRecogniseOtherProcessors) {
  EXPECT_EQ(open_elf(SCENES_SOURCE).error().message, "not an ELF file");
  const auto narrow = folder.prepare(SCENES_SOURCE, "objcopy -I binary -O elf32-i386 job");
  EXPECT_FALSE(open_elf(narrow).value().is_x86_64());
}

TEST(Layout, KeepsOnlyWhatTwoMomentsAgreeOn) {
  const Layout before({{100, 200, {0, 100}}, {300, 400, {1, 300}}, {500, 600, {2, 500}}});
  const Layout after({{100, 150, {0, 100}}, {150, 200, {0, 100}}, {300, 400, {3, 300}}, {500, 600, {2, 400}}});
  const Layout both = Layout::common(before, after);
  EXPECT_EQ(both.locate(100), (CodeAddress{0, 0}));
  EXPECT_EQ(both.locate(199), (CodeAddress{0, 99}));
  for (const uint64_t pc : {99, 200, 350, 550}) EXPECT_FALSE(both.locate(pc)) << pc;
  EXPECT_THAT(both.loaded(), ElementsAre(Layout::Loaded{0, 100}));
}

using Modules = SceneTest;

TEST_F(Modules, KeepTheirIdsWhenALibraryIsLoaded) {
  Scene scene({program(), "dlopen", "libz.so.1"});
  const Layout before = scene.layout;
  const uint32_t count = scene.modules.size();
  ASSERT_TRUE(scene.next_stop());
  ASSERT_EQ(scene.modules.size(), count + 1);
  EXPECT_THAT(scene.modules.at(count).path, HasSubstr("libz.so"));
  EXPECT_EQ(Layout::common(before, scene.layout), before);
  EXPECT_THAT(scene.modules.problems(), IsEmpty());
}

using Unwinding = SceneTest;

TEST_F(Unwinding, ReachesTheEntryOfEveryBuild) {
  for (const char* variant : {"gcc", "old", "clang"}) {
    for (const char* name : {"inlined", "thread", "realigned", "signal", "frame_pointer", "generated"}) {
      SCOPED_TRACE(std::format("{} {}", variant, name));
      Scene scene({program(variant), name});
      EXPECT_TRUE(scene.unwind().whole);
      EXPECT_THAT(scene.functions(), Contains(testing::AnyOf("main", testing::EndsWith("::thread_main"))));
    }
  }
}

TEST_F(Unwinding, WorksAtEveryInstruction) {
  Scene scene({program(), "steps"});
  int stops = 0;
  bool in_vdso = false;
  do {
    const NativeStack stack = scene.unwind();
    ASSERT_TRUE(stack.whole) << testing::PrintToString(scene.functions());
    ASSERT_THAT(scene.functions(), Contains("main"));
    in_vdso |= scene.modules.at(stack.frames[3].code.module).path == "[vdso]";
    ++stops;
  } while (scene.next_stop());
  EXPECT_GT(stops, 200);
  EXPECT_TRUE(in_vdso);
}

TEST_F(Unwinding, GivesEachFrameItsExtent) {
  Scene scene({program(), "deep", "100"});
  const auto frames = scene.unwind().frames;
  EXPECT_EQ(std::ranges::count(scene.functions(), "(anonymous namespace)::recurse"), 101);
  EXPECT_EQ(frames.front().sp, scene.registers.sp);
  for (const auto& [inner, outer] : frames | std::views::pairwise) EXPECT_EQ(inner.cfa, outer.sp);
}

TEST_F(Unwinding, StopsAtTheDepthLimit) {
  const NativeStack stack = Scene({program(), "deep", "2000"}).unwind();
  EXPECT_EQ(stack.frames.size(), Unwinder::kMostFrames);
  EXPECT_FALSE(stack.whole);
}

TEST_F(Unwinding, NeitherSkipsNorInventsFramesWhereRbpMisleads) {
  for (const char* name : {"outer_frame_pointer", "false_frame_pointer"}) {
    const NativeStack stack = Scene({program(), name}).unwind();
    EXPECT_EQ(stack.frames.size(), 2U) << name;
    EXPECT_FALSE(stack.whole) << name;
  }
}

TEST_F(Unwinding, GivesTheInnerFramesOfAShortCopy) {
  Scene scene({program(), "signal"});
  const auto all = scene.unwind().frames;
  for (size_t size = 0; size < all.back().sp - scene.registers.sp; size += 4) {
    const auto part = scene.unwinder.unwind(scene.layout, scene.registers, std::span(scene.stack).first(size));
    ASSERT_FALSE(part.whole);
    ASSERT_TRUE(std::ranges::starts_with(all, part.frames, {}, &NativeFrame::code, &NativeFrame::code));
  }
}

TEST_F(Unwinding, EndsOnAScrambledStack) {
  Scene scene({program(), "signal"});
  const auto words = std::span(reinterpret_cast<uint64_t*>(scene.stack.data()), scene.stack.size() / 8);
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::ranges::shuffle(words, std::mt19937(seed));
    ASSERT_LE(scene.unwind().frames.size(), Unwinder::kMostFrames);
  }
}

TEST_F(Unwinding, NeedsNoSectionHeaders) {
  Scene scene({folder.prepare(program(), "truncate -s -100 job"), "inlined"});
  EXPECT_TRUE(scene.unwind().whole);
  EXPECT_THAT(scene.modules.problems(), ElementsAre(HasSubstr("section headers are damaged")));
}

}  // namespace
}  // namespace leakd
