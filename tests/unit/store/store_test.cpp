#include "daemon/store/store.h"

#include <gmock/gmock.h>

#include <fstream>

namespace leakd {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr uint64_t kMebibyte = 1 << 20;

// It ends at the second of its pid.
Dossier dossier_of(pid_t pid, uid_t uid = 1000) {
  Dossier dossier{.id = {pid, 7}};
  dossier.entry.mutable_process()->set_pid(pid);
  dossier.entry.mutable_process()->set_uid(uid);
  dossier.entry.mutable_ending()->mutable_time()->set_seconds(pid);
  dossier.report.add_notes(std::string(10'000, 'x'));
  return dossier;
}

std::vector<pid_t> pids_in(auto& history, const HistoryQuery& query = {}) {
  std::vector<pid_t> pids;
  EXPECT_TRUE(history.scan(query, [&](const v1::HistoryEntry& entry) {
    pids.push_back(entry.process().pid());
    return true;
  }));
  return pids;
}

class StoreTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::string folder = std::filesystem::temp_directory_path() / "leakd-store-XXXXXX";
};

TEST_F(StoreTest, KeepsOneEntryForAProcessAndListsItOnceItHasEnded) {
  Dossier dossier = dossier_of(5);
  dossier.living = true;
  dossier.stacks.profile.add_samples();
  dossier.stacks.profile.add_moments(1);
  dossier.stacks.profile.add_moments(2);
  dossier.stacks.bytes = {10, 20};
  Store(folder, kMebibyte).save(dossier);

  Store store(folder, kMebibyte);
  EXPECT_THAT(pids_in(store), IsEmpty());
  const uint64_t id = store.unfinished()->dossiers.at(dossier.id).entry.history_id();
  dossier.living = false;
  store.save(dossier);
  EXPECT_THAT(pids_in(store), ElementsAre(5));
  EXPECT_THAT(store.load(id)->value().stacks.bytes, ElementsAre(10, 20));
  EXPECT_THAT(store.unfinished()->dossiers, IsEmpty());
}

TEST_F(StoreTest, ARebootEndsWhatWasLiving) {
  const std::string path = folder + "/history.db";
  const std::ofstream empty(path);
  Dossier dossier = dossier_of(5);
  dossier.living = true;
  ASSERT_TRUE(Database::open(path, "first boot")->write({{{dossier.id, dossier}}}, kMebibyte));
  auto database = Database::open(path, "second boot");
  dossier.living = false;
  ASSERT_TRUE(database->write({{{dossier.id, dossier}}}, kMebibyte));
  EXPECT_THAT(pids_in(*database), ElementsAre(5, 5));
}

TEST_F(StoreTest, StaysWithinItsSizeAtTheCostOfWhoeverFillsIt) {
  {
    Store store(folder, kMebibyte);
    store.save(dossier_of(1, 1001));
    Dossier killed = dossier_of(2);
    killed.entry.mutable_ending()->set_kind(v1::Ending::KIND_OOM_KILLED);
    store.save(killed);
    for (pid_t pid = 3; pid <= 600; ++pid) store.save(dossier_of(pid));
    const auto kept = pids_in(store);
    EXPECT_THAT(kept, testing::IsSupersetOf({1, 2, 550, 600}));
    EXPECT_THAT(kept, Not(Contains(3)));
    EXPECT_THAT(pids_in(store, {.owner = 1001}), ElementsAre(1));
  }
  EXPECT_LE(std::filesystem::file_size(folder + "/history.db"), kMebibyte);
}

TEST_F(StoreTest, SetsAsideAFileThatProvesCorruptOnlyWhenRead) {
  const std::string path = folder + "/history.db";
  {
    Store store(folder, kMebibyte);
    for (pid_t pid = 1; pid <= 50; ++pid) store.save(dossier_of(pid));
  }
  const auto size = std::filesystem::file_size(path);
  std::fstream(path).seekp(static_cast<std::streamoff>(size / 2)) << std::string(size / 2, '\xa5');

  Store store(folder, kMebibyte);
  EXPECT_FALSE(store.scan({}, [](const v1::HistoryEntry&) { return true; }));
  EXPECT_EQ(std::filesystem::file_size(path + ".corrupt-1"), size);
  store.save(dossier_of(99));
  EXPECT_THAT(pids_in(store), ElementsAre(99));
}

TEST_F(StoreTest, SaysWhyItCannotSave) {
  const std::ofstream file(folder + "/file");
  Store store(folder + "/file/below", kMebibyte);
  store.save(dossier_of(1));
  EXPECT_FALSE(store.load(1));
  EXPECT_THAT(store.problem(), HasSubstr("Not a directory"));
}

}  // namespace
}  // namespace leakd
