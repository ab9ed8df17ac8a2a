#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <mutex>
#include <string>

#include "common/fd.h"
#include "daemon/watch/shared_object.h"

namespace leakd {

// A file in /dev/shm that is neither open nor mapped says nothing of whose it is. This learns who wrote each, from
// fanotify, which tells of a file when it is closed. Any thread may call it.
class LeftFiles {
 public:
  static constexpr size_t kMostFiles = 1 << 16;

  // Adds the files that the process has made since it was first asked about, and that are still there. `folder`
  // is its /dev/shm.
  void add_those_of(pid_t pid, const Fd& folder, SharedObjects& objects);

  void catch_up();
  void forget(pid_t pid);

 private:
  struct Writer {
    time_t since = 0;
    absl::flat_hash_set<std::string> handles;  // each a `file_handle`
  };

  std::mutex mutex_;
  Fd events_;
  absl::flat_hash_map<pid_t, Writer> written_;
  size_t files_ = 0;
};

}  // namespace leakd
