#include "daemon/config/config.h"

#include <gmock/gmock.h>

#include "common/fd.h"

namespace leakd {
namespace {

using testing::HasSubstr;

Config parsed(std::string_view text) {
  const auto config = parse_config(text, "leakd.toml");
  EXPECT_TRUE(config) << config.error().message;
  return config.value_or(Config{});
}

TEST(Config, ReadsEverySetting) {
  const Config config = parsed(
      "\xef\xbb\xbfwatch_only = true\r\n"
      "budget = { burst = '1 min', refill = '1 %', slice = '500ms', reserve = 0 }\r\n"
      "[trend]\r\nmin_rate = '60 KiB / min'\r\nmin_growth = '2g'\r\nwarm_up = '1h30m'\r\n"
      "[alerts]\r\nurgent_within = '2h'\r\nresolve_after = '90s'\r\nupdate_interval = '5m'");
  EXPECT_TRUE(config.watch_only);
  EXPECT_THAT(config.budget, testing::FieldsAre(Seconds(60), 0.01, Seconds(0.5), 0));
  EXPECT_EQ(config.trend.min_bytes_per_second, 1024);
  EXPECT_EQ(config.trend.min_growth_bytes, 2ULL << 30);
  EXPECT_EQ(config.trend.warm_up, Seconds(5400));
  EXPECT_THAT(config.alerts, testing::FieldsAre(Seconds(7200), Seconds(90), Seconds(300)));
}

TEST(Config, ReadsAnAllocator) {
  const Config config = parsed(R"toml(
    [[allocator]]
    library = ["libpool.so*", "/opt/*/trainer"]
    allocate = ["get(_, size)", " get_many ( Result , count, SIZE ) "]
    resize = "grow(_, block, size)"
    free = "put(_, block)"
  )toml");
  ASSERT_EQ(config.allocators.size(), 1);
  const OwnAllocator& pool = config.allocators.front();
  using Function = AllocatorFunction;
  EXPECT_THAT(pool.allocate, testing::ElementsAre(Function{.symbol = "get", .size = 2},
                                                  Function{.symbol = "get_many", .size = 3, .count = 2, .result = 1}));
  EXPECT_THAT(pool.resize, testing::ElementsAre(Function{.symbol = "grow", .size = 3, .block = 2}));
  EXPECT_THAT(pool.free, testing::ElementsAre(Function{.symbol = "put", .block = 2}));
  EXPECT_TRUE(pool.may_be_in("/usr/lib/libpool.so.1"));
  EXPECT_TRUE(pool.may_be_in("/opt/ml/trainer"));
  EXPECT_FALSE(pool.may_be_in("/home/bob/trainer"));
}

TEST(Config, TakesAGroupByNameOrNumber) {
  EXPECT_EQ(parsed("access.group = 'root'").access.group, 0);
  EXPECT_EQ(parsed("access.group = 61003").access.group, 61003);
  EXPECT_EQ(parsed("access.group = '61003'").access.group, 61003);
}

TEST(Config, TheManualShowsTheDefaults) {
  const std::string manual = read_file(CONFIGURATION_MANUAL).value();
  const size_t start = manual.find("```toml\n") + 8;
  const Config shown = parsed(manual.substr(start, manual.find("```", start) - start));
  const auto values = [](const Config& config) {
    return std::tuple(config.watch_only, config.budget.burst, config.budget.refill_share, config.budget.slice,
                      config.budget.reserve_share, config.trend.min_bytes_per_second, config.trend.min_growth_bytes,
                      config.trend.warm_up, config.alerts.urgent_within, config.alerts.resolve_after,
                      config.alerts.update_interval, config.access.group, config.access.user_capture,
                      config.history_bytes);
  };
  EXPECT_EQ(values(shown), values(Config{}));
}

TEST(Config, NamesTheLineAndWhatWasExpected) {
  const std::pair<const char*, const char*> cases[] = {
      {"\n[budget]\nbrust = '1s'", R"(leakd.toml:3: unknown key "budget.brust"; did you mean "burst"?)"},
      {"[Alert]", R"(did you mean "alerts"?)"},
      {"watch-only = true", R"(did you mean "watch_only"?)"},
      {"burst = '1s'", "it belongs under [budget]"},
      {"[trend]\nwatch_only = true", "it belongs at the top"},
      {"[[exclude]]\nprogram = 'x'", "expected one of cgroup, command, name, user"},
      {"[access]\ngroup = 'no such group'", "a group that exists"},
      {"[access]\ngroup = -1", "a group that exists"},
      {"[history]\nmax_size = '1kB'", "at least 1.0 MiB"},
      {"[budget]\nburst = 10", "leakd.toml:2: budget.burst: expected a duration with its unit"},
      {"[budget]\nburst = 10s", R"(write the value in quotes: "10s")"},
      {"[budget]\nburst = '2h'", "from 0 s to 1 h"},
      {"[budget]\nrefill = 0.5", "expected a percentage"},
      {"[budget]\nrefill = 'nan%'", "expected a percentage"},
      {"[trend]\nmin_rate = '10MiB'", "expected a size per time"},
      {"[trend]\nmin_rate = '10MiB/0s'", "above zero"},
      {"[trend]\nmin_growth = '1,5 GB'", "comma"},
      {"watch_only = 'true'", "without quotes"},
      {"watch_only = True", "write true or false"},
      {"budget = 3", "written [budget]"},
      {"exclude = ['java']", "written [[exclude]]"},
      {"\n[[exclude]]", "leakd.toml:2: exclude: expected a name"},
      {"[[include]]\nuser = []", "empty list"},
      {"[[include]]\nuser = “bob”", "straight quotes"},
      {"watch_only\u00a0= true", "no-break space"},
      {"watch_only = true é", "leakd.toml:1: "},
      {"# old Mac\rwatch_only = true", "line endings"},
      {"allocator = 'jemalloc'", "written [[allocator]]"},
      {"\n[[allocator]]", "leakd.toml:2: allocator: expected a line such as allocate ="},
      {"[[allocator]]\nallocate = 'get(size)'", "every block would seem to leak"},
      {"[[allocator]]\nalocate = 'get(size)'", R"(did you mean "allocate"?)"},
      {"[[allocator]]\nallocate = 'get'", "leakd.toml:2: allocator.allocate: in \"get\", expected a symbol with its"},
      {"[[allocator]]\nallocate = 'void* get(size)'", "no type"},
      {"[[allocator]]\nallocate = 'Pool::get(_, size)'", "mangled"},
      {"[[allocator]]\nallocate = 'get(pool, size)'", R"(argument 1 is "pool"; expected size, count, result, or _)"},
      {"[[allocator]]\nallocate = 'get(block, size)'", R"(argument 1 is "block")"},
      {"[[allocator]]\nallocate = 'get(size, size)'", "size is named twice"},
      {"[[allocator]]\nallocate = 'get(_,_,_,_,_,_,size)'", "among the first 6"},
      {"[[allocator]]\nallocate = 'get()'", "expected an argument named size"},
      {"[[allocator]]\nresize = 'grow(size)'", "expected an argument named block"},
      {"[[allocator]]\nfree = 3", "expected a function such as"},
      {"[[allocator]]\nallocate = 'get(size)'\nfree = 'get(block)'", "get is listed twice"},
      {"zz = 1\naa = 2", "leakd.toml:1: unknown key \"zz\""},
      {"zz = 1\naa = 2", "\nleakd.toml:2: unknown key \"aa\""},
  };
  for (const auto& [text, advice] : cases) {
    EXPECT_THAT(parse_config(text, "leakd.toml").error_or(Error{}).message, HasSubstr(advice)) << text;
  }
}

TEST(Config, AFileThatWasAskedForMustExist) {
  EXPECT_EQ(load_config("/nonexistent/leakd.toml").error().kind, Failure::kNotFound);
  EXPECT_THAT(load_config("/").error().message, HasSubstr("not a regular file"));
}

TEST(Config, RulesChooseProcesses) {
  const Config config = parsed(R"(
    [[include]]
    cgroup = "/slurm"
    [[include]]
    user = ["ml-*", 1000]
    [[exclude]]
    name = "bench*"
    command = "*--timed*"
  )");
  EXPECT_TRUE(config.covers({.cgroup = "/slurm/job_7"}));
  EXPECT_FALSE(config.covers({.cgroup = "/slurmd"}));
  EXPECT_TRUE(config.covers({.user = "ml-alice"}));
  EXPECT_TRUE(config.covers({.name = "bench.py", .command = "python bench.py", .uid = 1000}));
  EXPECT_FALSE(config.covers({.name = "bench.py", .command = "python /x/bench.py --timed", .uid = 1000}));
  EXPECT_TRUE(Config{}.covers({}));
  EXPECT_FALSE(Config{}.covers({.opted_out = true}));
}

}  // namespace
}  // namespace leakd
