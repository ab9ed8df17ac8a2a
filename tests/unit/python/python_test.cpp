#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <ranges>

#include "daemon/python/line_table.h"
#include "daemon/python/object_ages.h"
#include "daemon/python/object_shares.h"
#include "daemon/python/origin.h"
#include "daemon/python/pools.h"
#include "daemon/python/type_census.h"
#include "tests/unit/python/parked_job.h"

namespace leakd {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Lines = std::vector<std::string>;

Lines interpreters() {
  Lines paths{"/usr/bin/python3"};
  const char* more = std::getenv("LEAKD_TEST_PYTHONS");
  for (const auto path : std::string_view(more != nullptr ? more : "") | std::views::split(':')) {
    if (!path.empty()) paths.emplace_back(std::from_range, path);
  }
  return paths;
}

class Python : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    folder_ = fs::temp_directory_path() / std::format("leakd-python-{}", getpid());
    fs::create_directories(folder_);
  }
  void TearDown() override { fs::remove_all(folder_); }

  void start(const Lines& command) {
    stacks_.reset();
    job_.emplace(command);
    const auto found = job_->find();
    if (!found) throw std::runtime_error(found.error().message);
    interpreter_ = found->value();
    stacks_.emplace(job_->target(), interpreter_, job_->modules());
  }
  void play(const std::string& scene) { start({GetParam(), PARKED_SCRIPT, scene}); }

  std::string write(const std::string& name, const std::string& text) const {
    fs::create_directories((folder_ / name).parent_path());
    std::ofstream(folder_ / name) << text;
    return folder_ / name;
  }

  Sample sample() { return job_->sample(interpreter_); }
  std::vector<CodeAddress> merge(const Sample& taken) { return stacks_->merge(taken.native, taken.python).frames; }

  std::vector<Frame> python_frames(const Sample& taken) {
    std::vector<Frame> frames;
    for (const CodeAddress code : merge(taken)) {
      if (code.module == kPythonModule) frames.push_back(stacks_->describe(code));
    }
    return frames;
  }

  Lines python_lines(const Sample& taken) {
    Lines lines;
    for (const Frame& frame : python_frames(taken)) {
      lines.push_back(std::format("{}:{} {}", frame.file, frame.line, frame.function));
    }
    return lines;
  }

  // The Python functions, with "libc" for each run of the C library's frames.
  std::string outline(const Sample& taken) {
    std::string text;
    for (const CodeAddress code : merge(taken)) {
      if (code.module == kPythonModule) {
        text += stacks_->describe(code).function + " ";
      } else if (code.module != kNoModule && job_->modules().at(code.module).path.contains("/libc.so") &&
                 !text.ends_with("libc ")) {
        text += "libc ";
      }
    }
    return text;
  }

  Frame head(const Sample& taken) { return std::ranges::max(python_frames(taken), {}, &Frame::origin); }

  fs::path folder_;
  std::optional<ParkedJob> job_;
  Interpreter interpreter_;
  std::optional<PythonStacks> stacks_;
};

// The least that speaks as parked.py does.
constexpr const char* kPark = "import os\ndef park():\n    os.write(1, b'%d\\n\\n' % os.getpid()); os.read(0, 1)\n";

TEST_P(Python, StacksEqualTracebacksAndInterleaveInOrder) {
  play("every_shape");
  const EvalLoop eval_loop(job_->modules().at(interpreter_.module).elf, interpreter_.module);
  int stops = 0;
  do {
    const Sample taken = sample();
    EXPECT_EQ(python_lines(taken), job_->traceback());
    const std::string order = outline(taken);
    EXPECT_TRUE(order.starts_with(order.contains("compare") ? "libc park compare libc callback " : "libc park "))
        << order;
    EXPECT_TRUE(order.ends_with("<module> libc ") || order.ends_with("_bootstrap libc ")) << order;
    EXPECT_TRUE(std::ranges::none_of(merge(taken), [&](CodeAddress code) { return eval_loop.contains(code); }));
    ++stops;
  } while (job_->go_to_next_stop());
  EXPECT_EQ(stops, 18);
  EXPECT_THAT(stacks_->notes(), IsEmpty());
}

TEST_P(Python, KeepsEveryLineWhereTheNativeStackIsCutShort) {
  play("every_shape");
  Sample taken = sample();
  taken.native.whole = false;
  for (; !taken.native.frames.empty(); taken.native.frames.pop_back()) {
    EXPECT_EQ(python_lines(taken), job_->traceback());
    EXPECT_THAT(outline(taken), testing::StartsWith("libc park compare "));
  }
  EXPECT_EQ(python_lines(taken), job_->traceback());
}

TEST_P(Python, ReadsNamesOfEveryWidth) {
  start({"env", "PYTHONUTF8=1", GetParam(), PARKED_SCRIPT, "names"});
  do {
    EXPECT_EQ(python_lines(sample()), job_->traceback());
  } while (job_->go_to_next_stop());
}

TEST_P(Python, KeepsTheInnermostFramesOfDeepRecursion) {
  play("deep");
  const Lines lines = python_lines(sample());
  EXPECT_EQ(lines, Lines(job_->traceback().begin(), job_->traceback().begin() + PYTHON_MAX_FRAMES));
  EXPECT_THAT(stacks_->notes(), ElementsAre(HasSubstr("deeper than 128")));
}

TEST_P(Python, FreedOrReusedCodeGivesNoLineAndHidesItsCallers) {
  play("reused");
  ASSERT_TRUE(job_->go_to_next_stop());  // past the code that the constructor has met
  for (int round = 1; round < 50; ++round) {
    const Sample taken = sample();
    Lines expected = job_->traceback();
    ASSERT_TRUE(job_->go_to_next_stop());
    const Lines lines = python_lines(taken);
    // A free-threaded build frees code only when it collects.
    if (!interpreter_.free_threaded || lines.size() == 1) expected.resize(1);
    EXPECT_EQ(lines, expected);
  }
  if (interpreter_.free_threaded) return;
  EXPECT_THAT(stacks_->notes(), ElementsAre(HasSubstr("freed")));
}

TEST_P(Python, TornFramesGiveNoLine) {
  play("every_shape");
  const Sample whole = sample();
  Sample torn = whole;
  torn.python.frames[0].instruction += 1 << 20;
  EXPECT_THAT(python_lines(torn), IsEmpty());
  EXPECT_EQ(merge(torn).size(), whole.native.frames.size());

  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 300; ++round) {
    torn = whole;
    torn.python.count = random();
    torn.python.frames[0].code += (random() % 64 + 1) * 16;
    torn.python.frames[0].instruction = random();
    EXPECT_THAT(python_lines(torn), IsEmpty());
  }
}

TEST_P(Python, ThreadWithoutPythonShowsTheMainThreadsLine) {
  play("native_thread");
  for (const auto& task : fs::directory_iterator(std::format("/proc/{}/task", job_->target().pid()))) {
    const pid_t thread = std::stoi(task.path().filename());
    if (thread == job_->target().pid()) continue;
    const Sample taken = job_->sample(interpreter_, thread);
    EXPECT_THAT(python_lines(taken), IsEmpty());
    const Frame line = stacks_->describe(stacks_->merge(taken.native, taken.python).main_thread_line.value());
    EXPECT_EQ(line.function, "park");
    EXPECT_THAT(line.source, HasSubstr("os.read"));
    return;
  }
  FAIL() << "no second thread";
}

TEST_P(Python, ShowsNoTextOfAnEditedOrReplacedFile) {
  const std::string script = write("train.py", std::string(kPark) + "park()  # first\n");
  const std::string older = write("older.py", std::string(kPark) + "park()  # second\n");
  start({GetParam(), script});
  EXPECT_EQ(python_frames(sample()).back().source, "park()  # first");
  usleep(30'000);  // a process's start is known to a tick
  fs::rename(older, script);
  EXPECT_EQ(python_frames(sample()).back().source, "");
  EXPECT_EQ(python_frames(sample()).back().line, 4U);
  EXPECT_THAT(stacks_->notes(), ElementsAre(HasSubstr("changed since")));
}

TEST_P(Python, RelativeNameMustMeanOneFile) {
  const std::string run = "exec(compile(open('train.py').read(), 'train.py', 'exec'))";
  write("train.py", std::string(kPark) + "os.chdir(os.environ['TO'])\npark()  # mine\n");
  write("other/train.py", std::string(kPark) + "\npark()  # a stranger's\n");
  write("data/labels", "cat");
  for (const auto& [destination, text] : {std::pair("data", "park()  # mine"), std::pair("other", "")}) {
    start({"env", "-C", folder_, "PWD=" + folder_.string(), std::string("TO=") + destination, GetParam(), "-c", run});
    EXPECT_EQ(python_frames(sample()).at(1).source, text);
  }
}

TEST_P(Python, InstalledJobIsHeadedByItsOwnPackage) {
  write("site-packages/helper.py", kPark);
  write("site-packages/trainer/__init__.py", "import helper\ndef main():\n    helper.park()\n");
  write("site-packages/trainer/__main__.py", "from trainer import main\nmain()\n");
  const std::string stub = write("bin/trainer", "import sys\nfrom trainer import main\nsys.exit(main())\n");
  const std::string own = write("own.py", "import trainer\ntrainer.main()\n");
  const std::string path = "PYTHONPATH=" + (folder_ / "site-packages").string();

  start({"env", path, GetParam(), "-m", "trainer"});
  EXPECT_EQ(head(sample()).source, "helper.park()");
  start({"env", path, GetParam(), stub});
  EXPECT_EQ(head(sample()).source, "helper.park()");
  start({"env", path, GetParam(), own});
  EXPECT_EQ(head(sample()).source, "trainer.main()");
}

TEST_P(Python, FunctionsMadeFromStringsHeadOnlyAJobThatIsOne) {
  start({GetParam(), write("own.py", std::format("exec(r\"\"\"{}\"\"\")\npark()\n", kPark))});
  EXPECT_EQ(python_frames(sample()).front().file, "<string>");
  EXPECT_EQ(head(sample()).source, "park()");
  start({GetParam(), "-c", std::string(kPark) + "park()"});
  EXPECT_EQ(head(sample()).function, "park");
}

TEST_P(Python, InterpretersOwnFramesArePlumbing) {
  play("deep");
  Frame frame{.origin = Origin::kUser};
  stacks_->mark_plumbing({interpreter_.module, 0}, frame);
  EXPECT_EQ(frame.origin, Origin::kPlumbing);
}

TEST_P(Python, TracesObjectsOnlyInPoolsAndFramesUnderAnyAllocator) {
  play("deep");
  EXPECT_EQ(interpreter_.objects, !interpreter_.free_threaded);
  if (interpreter_.free_threaded) return;
  for (const std::string setting : {"PYTHONMALLOC=malloc", "PYTHONMALLOC=debug", "PYTHONTRACEMALLOC=1"}) {
    start({"env", setting, GetParam(), PARKED_SCRIPT, "native_thread"});
    EXPECT_EQ(interpreter_.objects, !setting.ends_with("=malloc")) << setting;
    EXPECT_EQ(python_lines(sample()), job_->traceback()) << setting;
  }
}

TEST_P(Python, CensusCountsLiveObjectsByType) {
  play("objects");
  const auto before = take_type_census(job_->target(), interpreter_, Seconds(60));
  ASSERT_EQ(before.has_value(), !interpreter_.free_threaded);
  if (!before) return;
  ASSERT_TRUE(job_->go_to_next_stop());
  const auto bytes = job_->target().memory_bytes();
  const auto after = take_type_census(job_->target(), interpreter_, Seconds(60)).value();
  EXPECT_EQ(job_->target().memory_bytes(), bytes);

  std::map<std::string, double> rates;
  for (const auto& type : growing_types(*before, after, Seconds(2))) rates[type.name] = type.objects_per_second;
  EXPECT_NEAR(rates["Sample"], 30'000, 1);
  EXPECT_NEAR(rates["float"], 10'000, 50);
  EXPECT_NEAR(rates["dict"], interpreter_.minor <= 10 ? 50'000 : 20'000, 50);  // each instance used to have one
  EXPECT_FALSE(rates.contains("complex"));

  const auto hurried = take_type_census(job_->target(), interpreter_, Seconds(0)).value();
  EXPECT_THAT(growing_types(*before, hurried, Seconds(2)), IsEmpty());
}

TEST_P(Python, RecognisesOnlyBlocksOfPools) {
  play("deep");
  if (interpreter_.free_threaded) GTEST_SKIP() << "it has no pymalloc";
  Pools pools(job_->target(), interpreter_);
  const auto block_at = [&](uint64_t address) {
    return block_holding(job_->target(), interpreter_.pool_size, address);
  };
  int objects = 0;
  pools.each_block(pools.look().value().front(), [&](const PoolBlock& block) {
    EXPECT_EQ(block_at(block.address).end, block.address + block.words.size_bytes());
    EXPECT_EQ(block_at(block.address + 8).start, block.address);
    ++objects;
  });
  EXPECT_GT(objects, 100);
  for (uint64_t address = interpreter_.data.start & ~15UL; address < interpreter_.data.end; address += 976) {
    EXPECT_FALSE(block_at(address).contains(address));
  }
}

TEST_P(Python, AgesTellALeakFromTheQueuesBesideIt) {
  play("aging");
  if (interpreter_.free_threaded) GTEST_SKIP() << "it has no pymalloc";
  ObjectAges ages(job_->target(), interpreter_);
  ObjectGrowth growth;
  for (int look = 0; look < 20; ++look) {
    growth = ages.look(Seconds(look)).value();
    ASSERT_TRUE(job_->go_to_next_stop());
  }
  const auto kind = [&](const std::string& name) {
    for (const ObjectKind& found : growth.kinds) {
      if (found.type && found.type->name == name) return found;
    }
    throw std::runtime_error(name + " has not gained");
  };
  EXPECT_NEAR(kind("Alone").gained.back(), 18 * 500, 1);
  EXPECT_EQ(kind("Alone").proving_age, Seconds(1.5));
  EXPECT_NEAR(kind("BesideShortQueue").gained.back(), 18 * 500, 50);
  EXPECT_EQ(kind("BesideShortQueue").proving_age, Seconds(6.75));
  EXPECT_EQ(kind("BesideLongQueue").proving_age, std::nullopt);
}

INSTANTIATE_TEST_SUITE_P(Each, Python, testing::ValuesIn(interpreters()));

TEST(FindInterpreter, FindsNoneInAnotherProgram) {
  const auto self = Target::open(getpid()).value();
  ModuleTable modules;
  EXPECT_FALSE(find_interpreter(self, modules, modules.scan(self)).value());
}

TEST(LineTable, DamagedTablesGiveSomeLineOrNone) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 20'000; ++round) {
    std::vector<uint8_t> table(random() % 24);
    std::ranges::generate(table, [&] { return static_cast<uint8_t>(random()); });
    EXPECT_LE(line_of_instruction(8 + round % 7, table, static_cast<int32_t>(random()), round % 64),
              uint32_t{INT32_MAX});
  }
  EXPECT_EQ(line_of_instruction(12, {}, 7, 2), 0U);
}

class ObjectShares : public testing::Test {
 protected:
  static constexpr uint64_t kDict = 1;
  static constexpr uint64_t kText = 2;

  void watch(int count, uint32_t stack, uint64_t type, double age) {
    objects_.insert(objects_.end(), count, {.stack = stack, .type = type, .block_size = 64, .age = Seconds(age)});
  }

  ObjectGrowth growth_{.times = {Seconds(1), Seconds(2)},
                       .kinds = {{PythonType{kDict, "dict", 16}, 64, {0, 1000}, Seconds(1)},
                                 {PythonType{kText, "str", 0}, 64, {0, 1000}, Seconds(1)},
                                 {std::nullopt, 160, {0, 1000}, Seconds(1)}}};
  std::vector<WatchedObject> objects_;
};

TEST_F(ObjectShares, PartsGoWithTheirOwnersAndTypesAreDividedBySamples) {
  watch(3, 7, kDict, 2);
  watch(2, 8, kDict, 2);
  watch(2, 9, kText, 2);
  watch(1, 10, kDict, 2);
  const auto shares = share_growth(growth_, objects_);
  EXPECT_DOUBLE_EQ(shares.at(7).bytes.back(), 224'000 * 3 / 6.5);
  EXPECT_DOUBLE_EQ(shares.at(8).bytes.back(), 224'000 * 2 / 6.5);
  EXPECT_FALSE(shares.contains(10));
  EXPECT_DOUBLE_EQ(shares.at(9).bytes.back(), 64'000 * 2 / 2.5);
}

TEST_F(ObjectShares, FewYoungOrQueuedObjectsProveNothing) {
  watch(3, 7, kDict, 2);
  watch(50, 8, kDict, 0.5);
  EXPECT_THAT(share_growth(growth_, objects_), IsEmpty());
  watch(1, 7, kDict, 2);
  EXPECT_THAT(share_growth(growth_, objects_), ElementsAre(testing::Key(7)));
  objects_.back().owned_sizes.set(9);
  EXPECT_THAT(share_growth(growth_, objects_), IsEmpty());
  growth_.kinds[0].proving_age_by_owned_size[9] = Seconds(2);
  EXPECT_THAT(share_growth(growth_, objects_), ElementsAre(testing::Key(7)));
  growth_.kinds[0].proving_age.reset();
  EXPECT_THAT(share_growth(growth_, objects_), IsEmpty());
}

TEST(PythonOrigin, TellsWhoseCodeAFileIs) {
  const std::vector<std::tuple<std::string, std::string, Origin>> cases = {
      {"/home/a/train.py", "step", Origin::kUser},
      {"/tmp/ipykernel_7/123.py", "<module>", Origin::kUser},
      {"<ipython-input-3-ab12>", "<module>", Origin::kUser},
      {"<string>", "<module>", Origin::kUser},
      {"<string>", "__init__", Origin::kLibrary},
      {"<__array_function__ internals>", "dot", Origin::kLibrary},
      {"/venv/lib/python3.12/site-packages/torch/optim/adam.py", "step", Origin::kLibrary},
      {"/usr/lib/python3/dist-packages/six.py", "exec_", Origin::kLibrary},
      {"/usr/lib64/python3.9/queue.py", "put", Origin::kRuntime},
      {"<frozen runpy>", "_run_code", Origin::kRuntime}};
  for (const auto& [file, function, origin] : cases) EXPECT_EQ(origin_of_python(file, function), origin) << file;
}

TEST(Operation, PrefersTheBackwardStepToItsKernel) {
  const auto operation = [](const Lines& functions) {
    std::vector<Frame> stack;
    for (const auto& function : functions) stack.push_back({.function = function});
    return operation_of(stack);
  };
  EXPECT_EQ(operation({"c10::alloc_cpu", "at::_ops::mm::call", "torch::autograd::generated::details::mm_mat1_backward",
                       "torch::autograd::generated::AddmmBackward0::apply", "torch::autograd::Engine::thread_main"}),
            "torch::autograd::generated::AddmmBackward0");
  EXPECT_EQ(operation({"void mxnet::op::AdamUpdate<mshadow::cpu>", "mxnet::engine::ThreadedEngine::ExecuteOprBlock"}),
            "mxnet::op::AdamUpdate");
  EXPECT_EQ(operation({"tensorflow::Tensor::Tensor", "tensorflow::MatMulOp<float>::Compute"}), "tensorflow::MatMulOp");
  EXPECT_EQ(operation({"malloc", "start_thread"}), "");
}

}  // namespace
}  // namespace leakd
