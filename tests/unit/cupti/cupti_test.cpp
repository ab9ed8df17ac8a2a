#include <cupti.h>
#include <gmock/gmock.h>

#include <thread>

#include "agent/cupti/marks.h"

namespace leakd {
namespace {

using testing::_;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;
using testing::IsSupersetOf;

constexpr uint64_t kMiB = 1 << 20;
constexpr uint64_t kPoolStep = 32 * kMiB;  // by which the double's pools grow

// What, address, bytes, ordinal, and the last byte of the UUID, which is the machine's number for the GPU, or -1.
using Mark = std::tuple<uint64_t, uint64_t, uint64_t, uint64_t, int>;
std::vector<Mark> marks;

std::vector<Mark> take_blocks() {
  auto taken = std::exchange(marks, {});
  std::erase_if(taken, [](const Mark& mark) { return std::get<0>(mark) > LEAKD_MARK_FREED; });
  return taken;
}

std::optional<Mark> last_size_of(uint64_t pool) {
  std::optional<Mark> last;
  for (const Mark& mark : marks) {
    if (std::get<0>(mark) == LEAKD_MARK_POOL_SIZE && std::get<1>(mark) == pool) last = mark;
  }
  return last;
}

// The job's device 0 is the machine's GPU 1, and the other way round.
CUresult start_job() {
  setenv("CUDA_INJECTION64_PATH", CUPTI_LIBRARY, 1);
  setenv("CUDA_VISIBLE_DEVICES", "1,0", 1);
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  return cuCtxSetCurrent(context);
}

CUmemPoolProps pool_at(CUmemLocationType type, int id) {
  CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED};
  properties.location.type = type;
  properties.location.id = id;
  return properties;
}

class Graph {
 public:
  Graph() { cuGraphCreate(&graph_, 0); }
  ~Graph() {
    cuGraphExecDestroy(executable_);
    cuGraphDestroy(graph_);
  }

  CUdeviceptr allocates(uint64_t bytes, int device) {
    CUDA_MEM_ALLOC_NODE_PARAMS memory{.poolProps = pool_at(CU_MEM_LOCATION_TYPE_DEVICE, device), .bytesize = bytes};
    cuGraphAddMemAllocNode(&node_, graph_, nullptr, 0, &memory);
    return memory.dptr;
  }
  void frees(CUdeviceptr address) { cuGraphAddMemFreeNode(&node_, graph_, nullptr, 0, address); }

  CUresult launch() {
    if (!executable_) cuGraphInstantiate(&executable_, graph_, 0);
    return cuGraphLaunch(executable_, nullptr);
  }

 private:
  CUgraph graph_ = nullptr;
  CUgraphNode node_ = nullptr;
  CUgraphExec executable_ = nullptr;
};

class Cupti : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(start_job(), CUDA_SUCCESS);
    marks.clear();
  }
};

TEST_F(Cupti, ALaunchReportsOnlyWhatOutlivesIt) {
  Graph keeper;
  keeper.frees(keeper.allocates(8 * kMiB, 1));
  const CUdeviceptr kept = keeper.allocates(3 * kMiB, 1);
  Graph freer;
  freer.frees(kept);
  for (int round = 0; round < 2; ++round) {
    ASSERT_EQ(keeper.launch(), CUDA_SUCCESS);
    EXPECT_THAT(take_blocks(), ElementsAre(FieldsAre(LEAKD_MARK_ALLOCATED, kept, 3 * kMiB, 1, 0)));
    ASSERT_NE(keeper.launch(), CUDA_SUCCESS);
    EXPECT_THAT(take_blocks(), IsEmpty());
    ASSERT_EQ(freer.launch(), CUDA_SUCCESS);
    EXPECT_THAT(take_blocks(), ElementsAre(FieldsAre(LEAKD_MARK_FREED, kept, _, _, _)));
  }
}

TEST_F(Cupti, AGraphThatKeepsNothingStillHasBacking) {
  Graph graph;
  graph.frees(graph.allocates(40 * kMiB, 0));
  ASSERT_EQ(graph.launch(), CUDA_SUCCESS);
  EXPECT_EQ(last_size_of(1), Mark(LEAKD_MARK_POOL_SIZE, 1, 2 * kPoolStep, 0, 1));
  cuDeviceGraphMemTrim(0);
  EXPECT_EQ(last_size_of(1), Mark(LEAKD_MARK_POOL_SIZE, 1, 0, 0, 1));
  EXPECT_THAT(take_blocks(), IsEmpty());
}

TEST_F(Cupti, FollowsTheBackingOfAPoolUntilItIsDestroyed) {
  CUmemoryPool pool = nullptr;
  const CUmemPoolProps properties = pool_at(CU_MEM_LOCATION_TYPE_DEVICE, 1);
  ASSERT_EQ(cuMemPoolCreate(&pool, &properties), CUDA_SUCCESS);
  const auto name = reinterpret_cast<uint64_t>(pool);
  const auto backed_by = [&](uint64_t bytes) { return Mark(LEAKD_MARK_POOL_SIZE, name, bytes, 1, 0); };
  CUdeviceptr small = 0;
  CUdeviceptr large = 0;
  cuMemAllocFromPoolAsync(&small, kMiB, pool, nullptr);
  EXPECT_EQ(last_size_of(name), backed_by(kPoolStep));
  cuMemAllocFromPoolAsync(&large, 70 * kMiB, pool, nullptr);
  cuMemFreeAsync(large, nullptr);
  EXPECT_EQ(last_size_of(name), backed_by(3 * kPoolStep));
  cuStreamSynchronize(nullptr);
  EXPECT_EQ(last_size_of(name), backed_by(kPoolStep));
  cuMemFreeAsync(small, nullptr);
  cuMemPoolDestroy(pool);
  EXPECT_EQ(last_size_of(name), backed_by(0));
  EXPECT_THAT(take_blocks(), IsEmpty()) << "the driver's own entries show these blocks";
}

TEST_F(Cupti, APoolOnTheHostIsNoDeviceMemory) {
  CUmemoryPool pool = nullptr;
  CUdeviceptr block = 0;
  const CUmemPoolProps properties = pool_at(CU_MEM_LOCATION_TYPE_HOST_NUMA, 0);
  cuMemPoolCreate(&pool, &properties);
  ASSERT_EQ(cuMemAllocFromPoolAsync(&block, kMiB, pool, nullptr), CUDA_SUCCESS);
  EXPECT_EQ(last_size_of(reinterpret_cast<uint64_t>(pool)), std::nullopt);
}

TEST_F(Cupti, RepeatsDevicesAndPoolsForADaemonThatCameLate) {
  CUmemoryPool pool = nullptr;
  CUdeviceptr block = 0;
  cuDeviceGetDefaultMemPool(&pool, 0);
  cuMemAllocAsync(&block, kMiB, nullptr);
  marks.clear();
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));
  cuMemAlloc(&block, kMiB);
  EXPECT_THAT(marks, IsSupersetOf({Mark(LEAKD_MARK_DEVICE, 0, 0, 0, 1), Mark(LEAKD_MARK_DEVICE, 0, 0, 1, 0),
                                   Mark(LEAKD_MARK_POOL_SIZE, reinterpret_cast<uint64_t>(pool), kPoolStep, 0, 1)}));
}

TEST_F(Cupti, LeavesTheJobsCaptureModeAsItWas) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  cuThreadExchangeStreamCaptureMode(&mode);
  cuStreamSynchronize(nullptr);
  cuThreadExchangeStreamCaptureMode(&mode);
  EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

[[noreturn]] void run_under_a_profiler() {
  static int profiled = 0;
  CUpti_SubscriberHandle profiler = nullptr;
  cuptiSubscribe(&profiler, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) { ++profiled; }, nullptr);
  cuptiEnableCallback(1, profiler, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync);
  CUdeviceptr block = 0;
  const bool works = start_job() == CUDA_SUCCESS && cuMemAllocAsync(&block, kMiB, nullptr) == CUDA_SUCCESS;
  std::exit(works && profiled == 2 && marks.empty() ? 0 : 1);
}

TEST(CuptiDeathTest, StepsAsideForAnotherSubscriber) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, in which CUDA has not started
  EXPECT_EXIT(run_under_a_profiler(), testing::ExitedWithCode(0), "--cupti is off, as CUPTI has another subscriber");
}

}  // namespace
}  // namespace leakd

extern "C" void leakd_cupti_mark(uint64_t what, uint64_t address, uint64_t bytes, uint64_t ordinal, const void* uuid) {
  leakd::marks.emplace_back(what, address, bytes, ordinal, uuid ? static_cast<const char*>(uuid)[15] : -1);
}
