#include "daemon/serve/gate.h"

#include <gmock/gmock.h>

namespace leakd {
namespace {

using namespace std::chrono_literals;

int calls_admitted(Gate& gate, const Viewer& viewer, Seconds now) {
  int count = 0;
  while (gate.admit(viewer, now)) ++count;
  return count;
}

TEST(Gate, GivesEachCallerABurstThatRefills) {
  Gate gate;
  EXPECT_NEAR(calls_admitted(gate, {1000}, 100s), 100, 1);
  EXPECT_NEAR(calls_admitted(gate, {1001}, 100s), 100, 1);
  EXPECT_NEAR(calls_admitted(gate, {0, true}, 100s), 1000, 1);
  EXPECT_NEAR(calls_admitted(gate, {1000}, 101s), 20, 1);
  EXPECT_NEAR(calls_admitted(gate, {1000}, 9000s), 100, 1);
  EXPECT_EQ(gate.refusals(), 5);
}

TEST(Gate, LeavesRoomForCapturesBeyondThoseOfUsers) {
  Gate gate;
  std::vector<Gate::Ticket> running;
  for (const uid_t uid : {1000, 1001, 1002}) {
    running.push_back(gate.admit_capture({uid}, 100s).value());
    EXPECT_FALSE(gate.admit_capture({uid}, 100s));
  }
  EXPECT_FALSE(gate.admit_capture({1003}, 100s));
  EXPECT_TRUE(gate.admit_capture({0, true}, 100s));
  running.pop_back();
  EXPECT_TRUE(gate.admit_capture({1003}, 100s));
}

TEST(Gate, LetsNoUserPlaceProbesWithoutPause) {
  Gate gate;
  int count = 0;
  while (gate.admit_capture({1000}, 100s)) ++count;
  EXPECT_EQ(count, 8);
  EXPECT_TRUE(gate.admit_capture({1000}, 111s));
  EXPECT_FALSE(gate.admit_capture({1000}, 111s));
}

}  // namespace
}  // namespace leakd
