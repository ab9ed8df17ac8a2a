#include <cuda.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>

#include "common/clock.h"
#include "common/fd.h"
#include "daemon/nvml/monitor.h"

namespace leakd {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr uint64_t kCapacity = uint64_t{16} << 30;
constexpr uint64_t kBlock = uint64_t{5} << 30;
constexpr uint64_t kHeld = kBlock + (64 << 20);  // with the double's overhead for a context
constexpr Seconds kPeriod{0.01};
constexpr Seconds kForever{1000};

bool eventually(const auto& holds) {
  const Seconds deadline = monotonic_now() + Seconds(60);
  while (monotonic_now() < deadline) {
    if (holds()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return false;
}

NvmlSnapshot next_reading(NvmlMonitor& monitor) {
  const Seconds now = monotonic_now();
  monitor.set_wanted(true);
  NvmlSnapshot snapshot;
  EXPECT_TRUE(eventually([&] { return (snapshot = monitor.latest()).time > now; }));
  return snapshot;
}

NvmlSnapshot read_once(const char* library = NVML_DOUBLE) {
  NvmlMonitor monitor({library, kPeriod, kForever});
  return next_reading(monitor);
}

// This process holds a block on the second of the doubles' two GPUs.
class Nvml : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    std::string path = fs::temp_directory_path() / "nvml-XXXXXX";
    folder = mkdtemp(path.data());
    setenv("CUDA_DOUBLE_FOLDER", folder.c_str(), 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    CUcontext context = nullptr;
    CUdeviceptr block = 0;
    ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
    ASSERT_EQ(cuCtxCreate(&context, nullptr, 0, 1), CUDA_SUCCESS);
    ASSERT_EQ(cuMemAlloc(&block, kBlock), CUDA_SUCCESS);
  }
  static void TearDownTestSuite() { fs::remove_all(folder); }

  void TearDown() override {
    for (const auto& file : fs::directory_iterator(folder)) {
      if (file.path().filename().string().starts_with("nvml-")) fs::remove(file);
    }
  }

  static void tell(const char* what) { std::ofstream(folder / what).close(); }

  static bool is_open() {
    const auto mark = open_file(folder / "nvml-open");
    flock holder{.l_type = F_WRLCK};
    return mark && fcntl(mark->get(), F_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
  }

  static bool has_child() {
    siginfo_t child{};
    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
  }

  static inline fs::path folder;
};

TEST_F(Nvml, ReadsEachGpuAndItsProcesses) {
  const NvmlSnapshot snapshot = read_once();
  EXPECT_EQ(snapshot.problem, "");
  EXPECT_THAT(snapshot.gpus,
              ElementsAre(FieldsAre("GPU-d00b1e00-1122-3344-8899-aabbccddee00", "GPU double", 0, kCapacity, 0,
                                    kCapacity, IsEmpty()),
                          FieldsAre("GPU-d00b1e00-1122-3344-8899-aabbccddee01", "GPU double", 1, kCapacity, kHeld,
                                    kCapacity - kHeld, ElementsAre(FieldsAre(getpid(), kHeld)))));
}

TEST_F(Nvml, HoldsNothingUnlessWanted) {
  CUcontext context = nullptr;
  ASSERT_EQ(cuCtxCreate(&context, nullptr, 0, 0), CUDA_SUCCESS);
  NvmlMonitor monitor({NVML_DOUBLE, kPeriod, kForever});
  std::this_thread::sleep_for(kPeriod * 10);
  EXPECT_FALSE(has_child());
  EXPECT_EQ(monitor.latest().time, Seconds::zero());

  for (const uintmax_t starts : {1, 2}) {
    next_reading(monitor);
    next_reading(monitor);
    EXPECT_TRUE(is_open());
    EXPECT_EQ(fs::file_size(folder / "nvml-open"), starts);
    monitor.set_wanted(false);
    EXPECT_TRUE(eventually([] { return !has_child(); }));
    EXPECT_FALSE(is_open());
    EXPECT_THAT(monitor.latest().gpus, SizeIs(2));
  }
  cuCtxDestroy(context);
}

TEST_F(Nvml, LetsGoBetweenReadingsWhileOneGpuIsIdle) {
  NvmlMonitor monitor({NVML_DOUBLE, kForever, kForever});
  EXPECT_THAT(next_reading(monitor).gpus, SizeIs(2));
  EXPECT_FALSE(is_open());
}

TEST_F(Nvml, ListsMigInstancesInPlaceOfTheirGpu) {
  tell("nvml-mig");
  const NvmlSnapshot snapshot = read_once();
  EXPECT_EQ(snapshot.problem, "");
  ASSERT_THAT(snapshot.gpus, SizeIs(4));
  EXPECT_THAT(snapshot.gpus[2], FieldsAre("MIG-d00b1e00-1122-3344-8899-aabbccddee01", "GPU double MIG", 1,
                                          kCapacity / 2, kHeld, kCapacity / 2 - kHeld, SizeIs(1)));
  EXPECT_THAT(snapshot.gpus[3].processes, IsEmpty());
}

TEST_F(Nvml, ListsMpsClientsAfterTheirServer) {
  tell("nvml-mps");
  EXPECT_THAT(read_once().gpus.at(1).processes, ElementsAre(testing::_, FieldsAre(getpid(), kHeld)));
}

TEST_F(Nvml, ListsManyProcessesButNotOneWhoseMemoryIsUnknown) {
  tell("nvml-crowded");
  const auto processes = read_once().gpus.at(0).processes;
  ASSERT_THAT(processes, SizeIs(299));
  EXPECT_EQ(processes.front().used_bytes, 1);
  EXPECT_EQ(processes.back().used_bytes, 299);
}

TEST_F(Nvml, NamesAMissingLibraryOrSymbol) {
  EXPECT_THAT(read_once("libnvidia-ml-absent.so.1").problem, HasSubstr("cannot load NVML"));
  EXPECT_THAT(read_once("libm.so.6").problem, HasSubstr("has no nvmlInit_v2"));
}

TEST_F(Nvml, AnOldDriverStillGivesTotals) {
  const NvmlSnapshot snapshot = read_once(OLD_NVML_DOUBLE);
  EXPECT_THAT(snapshot.problem, HasSubstr("has no nvmlDeviceGetComputeRunningProcesses_v2"));
  EXPECT_EQ(snapshot.gpus.at(1).used_bytes, kHeld);
}

TEST_F(Nvml, ALostGpuDoesNotHideTheOthers) {
  tell("nvml-lost");
  const NvmlSnapshot snapshot = read_once();
  EXPECT_EQ(snapshot.problem, "NVML cannot open GPU 0: GPU is lost");
  ASSERT_THAT(snapshot.gpus, SizeIs(1));
  EXPECT_EQ(snapshot.gpus[0].index, 1);
}

TEST_F(Nvml, ReportsEachFailureAndRecovers) {
  NvmlMonitor monitor({NVML_DOUBLE, kPeriod, Seconds(0.2)});
  for (const auto& [failure, problem] :
       {std::pair{"nvml-no-driver", "Driver Not Loaded"}, std::pair{"nvml-hang", "does not answer"},
        std::pair{"nvml-crash", "crashed"}}) {
    tell(failure);
    monitor.set_wanted(true);
    EXPECT_TRUE(eventually([&] { return monitor.latest().problem.contains(problem); })) << failure;
    EXPECT_THAT(monitor.latest().gpus, IsEmpty());
    fs::remove(folder / failure);
    EXPECT_TRUE(eventually([&] { return monitor.latest().gpus.size() == 2; })) << failure;
  }
}

TEST_F(Nvml, ACallThatNeverReturnsIsGivenUp) {
  tell("nvml-hang");
  NvmlMonitor monitor({NVML_DOUBLE, kPeriod, Seconds(0.02)});
  monitor.set_wanted(true);
  EXPECT_TRUE(eventually([] { return fs::exists(folder / "nvml-open") && fs::file_size(folder / "nvml-open") > 1; }));
}

TEST_F(Nvml, EndsDuringAHungCall) {
  tell("nvml-hang");
  {
    NvmlMonitor monitor({NVML_DOUBLE, kPeriod, kForever});
    monitor.set_wanted(true);
    ASSERT_TRUE(eventually(is_open));
  }
  EXPECT_TRUE(eventually([] { return !is_open(); }));
}

}  // namespace
}  // namespace leakd
