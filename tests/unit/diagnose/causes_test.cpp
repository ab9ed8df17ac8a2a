#include <gmock/gmock.h>

#include "daemon/diagnose/copy_meter.h"
#include "daemon/diagnose/fragmentation.h"

namespace leakd {
namespace {

constexpr double kMegabyte = 1e6;

// The arenas gain a megabyte a second.
std::vector<ArenaReading> censuses(const std::function<double(int)>& live_megabytes, int seconds = 12) {
  std::vector<ArenaReading> readings;
  for (int second = 0; second < seconds; ++second) {
    const double resident = (50 + second) * kMegabyte;
    const double live = live_megabytes(second) * kMegabyte;
    readings.push_back({Seconds(second), live, resident, 0, resident - live, resident - live, 0});
  }
  return readings;
}

TEST(Fragmentation, IsGrowthOfTheArenasWithoutTheirLiveBytes) {
  const auto found = diagnose_fragmentation(censuses([](int second) { return second == 10 ? 55 : 5; }), 0.9);
  ASSERT_TRUE(found);
  EXPECT_NEAR(found->lineless_bytes_per_second, kMegabyte, 1);
  EXPECT_THAT(found->remedies, testing::ElementsAre(Remedy::kMmapThreshold, Remedy::kMallocTrim));
}

TEST(Fragmentation, IsNotALeakWithHolesNorASawtoothNorAShortLook) {
  EXPECT_FALSE(diagnose_fragmentation(censuses([](int second) { return 5 + 0.3 * second; }), 0));
  EXPECT_FALSE(diagnose_fragmentation(censuses([](int second) { return 10 * (second % 4); }), 0));
  EXPECT_FALSE(diagnose_fragmentation(censuses([](int) { return 5; }, 5), 0));
}

TEST(Fragmentation, IsNotOneStep) {
  auto readings = censuses([](int) { return 5; });
  for (ArenaReading& reading : readings) reading.resident_bytes = (reading.time.count() < 3 ? 50 : 90) * kMegabyte;
  EXPECT_FALSE(diagnose_fragmentation(readings, 0));
}

TEST(CopyMeter, CountsOnlyPagesThatHadTheirFault) {
  constexpr uint64_t kPage = 4096;
  CopyMeter meter;
  meter.observe(1000 * kPage, 50);
  meter.observe(900 * kPage, 250);
  EXPECT_EQ(meter.copied_bytes(), 100 * kPage);
  EXPECT_EQ(meter.estimate(270), 110 * kPage);
  meter.observe(100 * kPage, 250);  // the parent let go
  meter.observe(100 * kPage, 9000);
  EXPECT_EQ(meter.estimate(20000), 100 * kPage);
}

}  // namespace
}  // namespace leakd
