#include "common/units.h"

#include <gmock/gmock.h>

#include <cmath>

namespace leakd {
namespace {

using testing::HasSubstr;

TEST(Units, ReadsSizesAsTyped) {
  const std::pair<const char*, uint64_t> cases[] = {{"0", 0},
                                                    {"4096", 4096},
                                                    {"512MiB", 512 << 20},
                                                    {"2g", 2ULL << 30},
                                                    {"1.5 GB", 1'500'000'000},
                                                    {" 3Ki ", 3 << 10},
                                                    {"2\u00a0kib", 2 << 10},
                                                    {".5M", 512 << 10},
                                                    {"10 bytes", 10},
                                                    {"18446744073709551615", ~0ULL}};
  for (const auto& [text, bytes] : cases) EXPECT_EQ(parse_size(text), bytes) << text;
}

TEST(Units, SaysWhyItIsNotASize) {
  const std::pair<const char*, const char*> cases[] = {{"", "empty"},
                                                       {"-1g", "negative"},
                                                       {"1,5 GB", "comma"},
                                                       {"1.5", "fraction"},
                                                       {"3 gigs", "\"gigs\""},
                                                       {"GiB", "a number"},
                                                       {"1.2.3M", "a number"},
                                                       {"1 000", "one number"},
                                                       {"1e9", "one number"},
                                                       {"16384P", "large"},
                                                       {"18446744073709551616", "large"}};
  for (const auto& [text, why] : cases) EXPECT_THAT(parse_size(text).error_or(Error{}).message, HasSubstr(why)) << text;
}

TEST(Units, ReadsDurationsAsTyped) {
  const std::pair<const char*, double> cases[] = {{"90s", 90},          {"1h30m", 5400}, {"2 min", 120},
                                                  {"10", 10},           {"250ms", 0.25}, {"1.5H", 5400},
                                                  {"2 h 10 min", 7800}, {"1 day", 86400}};
  for (const auto& [text, seconds] : cases) EXPECT_EQ(parse_duration(text), Seconds(seconds)) << text;
}

TEST(Units, SaysWhyItIsNotADuration) {
  const std::pair<const char*, const char*> cases[] = {
      {"1h30", "its unit"}, {"1:30", "colon"},   {"5m1h", "largest first"},   {"-5s", "negative"},
      {"2 months", "unit"}, {"inf", "a number"}, {"99999999999d", "too long"}};
  for (const auto& [text, why] : cases) {
    EXPECT_THAT(parse_duration(text).error_or(Error{}).message, HasSubstr(why)) << text;
  }
}

TEST(Units, WritesSizesAndRates) {
  EXPECT_EQ(format_size(0), "0 B");
  EXPECT_EQ(format_size(3.1 * (1 << 30)), "3.1 GiB");
  EXPECT_EQ(format_size(512 << 20), "512 MiB");
  EXPECT_EQ(format_size((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(format_size(NAN), "unknown");
  EXPECT_EQ(format_rate(3.1 * (1 << 30) / 3600), "+3.1 GiB/h");
  EXPECT_EQ(format_rate(-1024), "-3.5 MiB/h");
}

TEST(Units, WritesDurations) {
  const std::pair<double, const char*> cases[] = {{0, "0 s"},           {0.25, "250 ms"},   {1.54, "1.5 s"},
                                                  {59.7, "1 min"},      {90, "1 min 30 s"}, {3599.9, "1 h"},
                                                  {7810, "2 h 10 min"}, {90000, "1 d 1 h"}};
  for (const auto& [seconds, text] : cases) EXPECT_EQ(format_duration(Seconds(seconds)), text);
}

}  // namespace
}  // namespace leakd
