#include "daemon/watch/left_files.h"

#include <sys/fanotify.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>
#include <vector>

namespace leakd {
namespace {

constexpr int kMostReadsAtOnce = 64;

// Unset if the file has gone, or is older than `since`: opening a file for writing does not make it one's own.
std::optional<struct statx> status_by_handle(const Fd& folder, std::string handle, time_t since) {
  const Fd file(open_by_handle_at(folder.get(), reinterpret_cast<file_handle*>(handle.data()), O_PATH | O_CLOEXEC));
  struct statx status{};
  if (!file || statx(file.get(), "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) != 0) return std::nullopt;
  // Before Linux 5.18, tmpfs tells only when it was last changed.
  const time_t made = (status.stx_mask & STATX_BTIME) != 0 ? status.stx_btime.tv_sec : status.stx_mtime.tv_sec;
  return status.stx_nlink > 0 && made >= since ? std::optional(status) : std::nullopt;
}

}  // namespace

void LeftFiles::catch_up() {
  const std::scoped_lock lock(mutex_);
  alignas(fanotify_event_metadata) std::array<char, 16384> buffer;
  for (int reads = 0; events_ && reads < kMostReadsAtOnce; ++reads) {
    ssize_t count = read(events_.get(), buffer.data(), buffer.size());
    if (count <= 0) break;
    for (auto* event = reinterpret_cast<fanotify_event_metadata*>(buffer.data()); FAN_EVENT_OK(event, count);
         event = FAN_EVENT_NEXT(event, count)) {
      const auto writer = written_.find(event->pid);
      if (writer == written_.end() || event->event_len == event->metadata_len || files_ >= kMostFiles) continue;
      const auto* file = reinterpret_cast<const fanotify_event_info_fid*>(event + 1);
      const auto* handle = reinterpret_cast<const file_handle*>(file->handle);
      files_ +=
          writer->second.handles.emplace(reinterpret_cast<const char*>(handle), sizeof *handle + handle->handle_bytes)
              .second;
    }
  }
}

void LeftFiles::forget(pid_t pid) {
  const std::scoped_lock lock(mutex_);
  if (const auto writer = written_.extract(pid)) files_ -= writer.mapped().handles.size();
}

void LeftFiles::add_those_of(pid_t pid, const Fd& folder, SharedObjects& objects) {
  catch_up();
  std::unique_lock lock(mutex_);
  if (!events_) events_ = Fd(fanotify_init(FAN_REPORT_FID | FAN_NONBLOCK | FAN_CLOEXEC, O_RDONLY));
  const auto [writer, is_new] = written_.try_emplace(pid, Writer{.since = time(nullptr)});
  if (is_new) fanotify_mark(events_.get(), FAN_MARK_ADD | FAN_MARK_FILESYSTEM, FAN_CLOSE_WRITE, folder.get(), nullptr);
  const auto [since, handles] = writer->second;
  lock.unlock();

  std::vector<std::string> gone;
  for (const std::string& handle : handles) {
    if (const auto status = status_by_handle(folder, handle, since)) {
      SharedObject& object = objects[{makedev(status->stx_dev_major, status->stx_dev_minor), status->stx_ino}];
      object.bytes = status->stx_blocks * S_BLKSIZE;
      object.outlives_holders = true;
    } else {
      gone.push_back(handle);
    }
  }
  lock.lock();
  const auto still_followed = written_.find(pid);
  if (still_followed == written_.end()) return;
  for (const std::string& handle : gone) files_ -= still_followed->second.handles.erase(handle);
}

}  // namespace leakd
