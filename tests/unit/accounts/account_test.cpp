#include "daemon/engine/account.h"

#include <gtest/gtest.h>

#include "daemon/accounts/device_names.h"
#include "daemon/accounts/duty.h"

namespace leakd {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

AccountReading level_at(int64_t used, int64_t reserved = 0) {
  return {.used = used, .reserved = reserved, .fresh = true, .low = used, .low_without_slabs = used, .high = used};
}

Account after_two_minutes(AccountKind kind, const std::function<AccountReading(int64_t, Account::Surroundings&)>& at) {
  Account account({kind, 0});
  for (int64_t second = 0; second < 120; ++second) {
    Account::Surroundings around;
    const AccountReading reading = at(second, around);
    account.observe(Seconds(second), reading, around, {});
  }
  return account;
}

TEST(Accounts, GrowthThatOnlyNvmlSeesIsUnexplained) {
  const Account account = after_two_minutes(AccountKind::kGpu, [](int64_t second, Account::Surroundings& around) {
    around.share = {.time = Seconds(second),
                    .used = (300 + second) * kMebibyte,
                    .probed = 100 * kMebibyte,
                    .probed_high = 100 * kMebibyte};
    around.device_limit = {"GPU-0", 0, 1000 * kMebibyte};
    return level_at(100 * kMebibyte);
  });
  EXPECT_EQ(account.conclude().verdict, Verdict::kGrowing);
  EXPECT_EQ(account.earlier_bytes(), 200 * kMebibyte);
  EXPECT_EQ(account.unexplained_bytes(), 119 * kMebibyte);
  EXPECT_NEAR(account.time_left().value_or({}).left.count(), 1000, 50);
}

TEST(Accounts, APoolThatFollowsItsPeaksIsOnlyCaching) {
  const auto pool = [](bool peaks_rise) {
    return after_two_minutes(AccountKind::kPool, [=](int64_t second, Account::Surroundings&) {
      AccountReading reading = level_at(100 * kMebibyte, (200 + second) * kMebibyte);
      reading.peak = peaks_rise ? reading.reserved - kMebibyte : reading.used;
      return reading;
    });
  };
  EXPECT_EQ(pool(true).conclude().verdict, Verdict::kSteady);
  EXPECT_EQ(pool(false).conclude().verdict, Verdict::kFragmentation);
}

TEST(Accounts, ALeakInAPoolHasItsCacheToFillFirst) {
  const Account account = after_two_minutes(AccountKind::kPool, [](int64_t second, Account::Surroundings& around) {
    around.device_limit = {"GPU-0", 0, 500 * kMebibyte};
    return level_at((second + 1) * kMebibyte, 620 * kMebibyte);
  });
  EXPECT_NEAR(account.time_left().value_or({}).left.count(), 1000, 50);
}

TEST(Accounts, SlabsThatNoPoolAnswersForCountAsGrowth) {
  const auto verdict = [](bool pool_grows) {
    return after_two_minutes(AccountKind::kGpu,
                             [=](int64_t second, Account::Surroundings& around) {
                               AccountReading reading = level_at((100 + second) * kMebibyte);
                               reading.slabs = reading.used;
                               reading.low_without_slabs = 0;
                               around.pooled = pool_grows ? reading.slabs : 100 * kMebibyte;
                               return reading;
                             })
        .conclude()
        .verdict;
  };
  EXPECT_EQ(verdict(true), Verdict::kSteady);
  EXPECT_EQ(verdict(false), Verdict::kGrowing);
}

TEST(Accounts, NvmlsTrendOutlastsGapsInTheProbes) {
  const Account account = after_two_minutes(AccountKind::kGpu, [](int64_t second, Account::Surroundings& around) {
    around.share = {.time = Seconds(second), .used = (300 + second) * kMebibyte};
    AccountReading reading = level_at(0);
    reading.epoch = static_cast<uint32_t>(second / 10);
    return reading;
  });
  EXPECT_EQ(account.conclude().verdict, Verdict::kGrowing);
}

TEST(Accounts, ALeakOutlastsTheTeardownOfItsJob) {
  const auto verdict_after_freeing_for = [](int64_t seconds) {
    Accounts accounts;
    accounts.all.emplace_back(AccountKey{AccountKind::kGpu, 0});
    for (int64_t second = 0; second < 120 + seconds; ++second) {
      accounts.all.front().observe(Seconds(second), level_at(second < 120 ? second * kMebibyte : 0), {}, {});
      accounts.remember_growth(Seconds(second));
    }
    accounts.close();
    return accounts.all.front().conclude().verdict;
  };
  EXPECT_EQ(verdict_after_freeing_for(5), Verdict::kGrowing);
  EXPECT_EQ(verdict_after_freeing_for(60), Verdict::kSteady);
}

TEST(Duty, KeepsBusyProbesToTheirShareAndQuietOnesOn) {
  const auto share_spent = [](double cost_share) {
    const Duty::Terms terms{0.005, Seconds(0.05), Seconds(10)};
    constexpr Seconds kStep{0.1};
    Duty duty({}, terms);
    Seconds spent{};
    bool on = true;
    for (int step = 1; step <= 10'000; ++step) {
      const Seconds cost = on ? kStep * cost_share : Seconds();
      spent += cost;
      on = duty.allows(kStep * step, cost, terms);
    }
    return spent / Seconds(1000);
  };
  EXPECT_NEAR(share_spent(0.004), 0.004, 1e-6);
  EXPECT_NEAR(share_spent(0.05), 0.005, 0.0003);
  EXPECT_NEAR(share_spent(1), 0.005, 0.0003);
}

TEST(DeviceNames, AreUuidsOnlyWhereThatIsCertain) {
  constexpr pid_t kPid = 7;
  std::vector<GpuReading> gpus{{.uuid = "GPU-aa", .name = "A", .index = 0},
                               {.uuid = "GPU-bb", .name = "A", .index = 1, .processes = {{kPid, 1}}},
                               {.uuid = "GPU-cc", .name = "A", .index = 2}};
  EXPECT_EQ(name_device(kUnknownDevice, kPid, {}, gpus), "GPU-bb");

  gpus[2].processes = {{kPid, 1}};
  EXPECT_EQ(name_device(kUnknownDevice, kPid, {}, gpus), "cuda:?");
  EXPECT_EQ(name_device(0, kPid, {.visible = "2, 1"}, gpus), "GPU-cc");
  EXPECT_EQ(name_device(1, kPid, {.visible = "GPU-c,GPU-b"}, gpus), "GPU-bb");
  EXPECT_EQ(name_device(0, kPid, {}, gpus), "cuda:0");  // the job must have changed the variable itself

  gpus[0].name = "faster or slower";
  EXPECT_EQ(name_device(0, kPid, {.visible = "2,1"}, gpus), "cuda:0");
  EXPECT_EQ(name_device(0, kPid, {.visible = "2,1", .bus_order = true}, gpus), "GPU-cc");
  EXPECT_EQ(name_device(0, kPid, {.uuids = {{0, Uuid{1, 2, 3, 4, 5}}}}, {}),
            "GPU-01020304-0500-0000-0000-000000000000");
}

}  // namespace
}  // namespace leakd
