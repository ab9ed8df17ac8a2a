#include "daemon/diagnose/own_memory.h"

#include <gtest/gtest.h>

namespace leakd {
namespace {

TEST(OwnMemory, WorkThatStartsTogetherCannotShareTheSameRoom) {
  OwnMemory memory;
  const uint64_t room_for_two = OwnMemory::kLastReserve + 2 * OwnMemory::kForCapture;
  memory.observe(Seconds(10), room_for_two);
  EXPECT_TRUE(memory.promise(OwnMemory::kForCapture));
  EXPECT_TRUE(memory.promise(OwnMemory::kForCapture));
  memory.observe(Seconds(11), room_for_two);
  EXPECT_FALSE(memory.promise(OwnMemory::kForCapture));
  memory.observe(Seconds(14), room_for_two);
  EXPECT_TRUE(memory.promise(OwnMemory::kForCapture));
}

TEST(OwnMemory, KeepsItsLastReserve) {
  OwnMemory memory;
  EXPECT_TRUE(memory.promise(uint64_t{1} << 40));
  memory.observe(Seconds(10), OwnMemory::kLastReserve - 1);
  EXPECT_FALSE(memory.has_room_for(0));
}

}  // namespace
}  // namespace leakd
