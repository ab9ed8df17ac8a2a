#pragma once

#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <thread>

#include "daemon/store/database.h"

namespace leakd {

// The history. It writes on a thread of its own, so that no state of the disk holds up the watch, and tries again
// until it can. A corrupt file is set aside. Any thread may call it.
class Store {
 public:
  static constexpr size_t kMostWaiting = 1024;

  Store(const std::filesystem::path& folder, uint64_t most_bytes);

  // These never wait for the disk.
  void save(Dossier dossier);
  void reserve_sequence(uint64_t sequence);
  void set_most_bytes(uint64_t most_bytes);
  std::string problem() const;  // why nothing is being saved; empty if all is well

  // These see all that was saved before them. They are as in Database.
  Result<> scan(const HistoryQuery& query, const std::function<bool(v1::HistoryEntry)>& visit);
  Result<std::optional<Dossier>> load(uint64_t history_id);
  Result<HistoryChanges> unfinished();

  const std::filesystem::path& path() const { return path_; }

 private:
  template <typename Use>
  std::invoke_result_t<Use, Database&> read(Use use);
  Result<> open();
  Result<> set_aside(const Error& damage);
  void flush();
  void keep_writing(const std::stop_token& stop);

  const std::filesystem::path path_;

  std::mutex file_mutex_;  // taken before the other
  std::optional<Database> database_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  HistoryChanges waiting_;
  uint64_t most_bytes_;
  bool dirty_ = true;
  std::string problem_;

  std::jthread writer_;
};

}  // namespace leakd
