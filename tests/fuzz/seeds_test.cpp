#include <gtest/gtest.h>

#include "tests/fuzz/fuzzer.h"

namespace leakd {
namespace {

// A fuzzer whose seeds are refused at the door finds nothing.
TEST(Fuzzer, ReachesAParserWithEverySeed) {
  const auto all = seeds();
  ASSERT_FALSE(all.empty());
  for (size_t number = 0; number < all.size(); ++number) EXPECT_TRUE(fuzz(all[number])) << "seed " << number;
}

}  // namespace
}  // namespace leakd
