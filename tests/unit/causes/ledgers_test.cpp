#include <gmock/gmock.h>

#include <random>

#include "daemon/causes/region_ledger.h"
#include "daemon/causes/shared_ledger.h"

namespace leakd {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(RegionLedger, AgreesWithAnOwnerForEachAddress) {
  constexpr uint64_t kAddresses = 200;
  std::mt19937 random(8);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  RegionLedger ledger;
  std::vector<StackId> owners(2 * kAddresses);  // 0 for none
  for (StackId act = 1; act < 5000; ++act) {
    const uint64_t start = 1 + random() % kAddresses;
    const uint64_t length = 1 + random() % 30;
    const auto range = std::span(owners).subspan(start, length);
    const auto older = static_cast<uint64_t>(std::ranges::count(range, 0));
    const StackId stack = 1 + act % 3;
    switch (random() % 5) {
      case 0:
        ledger.map(start, {.end = start + length, .stack = stack}, true);
        std::ranges::fill(range, stack);
        break;
      case 1:
        ledger.extend(start, {.end = start + length, .stack = stack});
        std::ranges::fill(range, stack);
        break;
      case 2:
        ASSERT_EQ(ledger.unmap({start, start + length}, 0), older);
        std::ranges::fill(range, 0);
        break;
      case 3:
        ASSERT_EQ(ledger.discard({start, start + length}), older);
        break;
      default:
        const uint64_t to = random() % kAddresses;
        ledger.move({start, start + length}, to);
        const std::vector<StackId> moved(std::from_range, range);
        std::ranges::fill(range, 0);
        std::ranges::copy(moved, &owners[to]);
    }
    for (uint64_t address = 0; address < owners.size(); ++address) {
      const Region* region = ledger.at(address);
      ASSERT_EQ(region != nullptr ? region->stack : 0, owners[address]) << "act " << act;
    }
  }
}

TEST(RegionLedger, AnUnmapThatIsToldLateSparesTheNextMapping) {
  RegionLedger ledger;
  ledger.map(100, {.end = 200, .stack = 1, .thread = 7}, false);
  ledger.map(100, {.end = 200, .stack = 2, .thread = 8}, false);
  EXPECT_EQ(ledger.unmap({100, 200}, 7), 0);
  ASSERT_NE(ledger.at(150), nullptr);
  EXPECT_EQ(ledger.at(150)->stack, 2);
  ledger.unmap({100, 200}, 7);
  EXPECT_EQ(ledger.at(150), nullptr);
}

TEST(RegionLedger, SaysWhenItIsFull) {
  RegionLedger ledger;
  for (uint64_t start = 0; start <= RegionLedger::kMostRegions; ++start) ledger.map(start, {.end = start + 1}, true);
  EXPECT_TRUE(ledger.overflowed());
  EXPECT_EQ(ledger.regions().size(), RegionLedger::kMostRegions);
}

std::optional<SharedLedger::Maker> mapped_by_stack_9(uint64_t) { return SharedLedger::Maker{.stack = 9}; }

TEST(SharedLedger, AnObjectIsItsCreatorsAndElseItsMappers) {
  SharedLedger ledger;
  ledger.update({{{1, 1}, {.bytes = 500, .descriptors = 1}}}, mapped_by_stack_9);
  ledger.create({1, 2}, SharedLedger::Maker{.stack = 4});
  EXPECT_THAT(ledger.update({}, mapped_by_stack_9), ElementsAre(500));  // it was found before the creation
  ledger.update({{{1, 2}, {.bytes = 100, .address = 4096}}, {{1, 3}, {.bytes = 900, .address = 8192, .tensor = true}}},
                mapped_by_stack_9);
  EXPECT_EQ(ledger.entries().at({1, 2}).maker->stack, 4);
  EXPECT_EQ(ledger.entries().at({1, 3}).maker->stack, 9);
  EXPECT_EQ(ledger.total_bytes(), 1000);
  EXPECT_THAT(ledger.diagnose().remedies, ElementsAre(Remedy::kCloneTensors));
  EXPECT_THAT(ledger.update({}, mapped_by_stack_9), IsEmpty());
}

}  // namespace
}  // namespace leakd
