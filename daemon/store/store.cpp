#include "daemon/store/store.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/fd.h"
#include "common/text.h"

namespace leakd {
namespace {

constexpr std::chrono::seconds kRetryAfter{3};
constexpr int kMostSetAside = 8;

void make_room(std::map<ProcessId, Dossier>& waiting) {
  const auto worth = [](const auto& entry) {
    const v1::HistoryEntry& summary = entry.second.entry;
    return std::tuple(summary.ending().kind() == v1::Ending::KIND_OOM_KILLED,
                      summary.summary().verdict() >= v1::VERDICT_GROWING, summary.ending().time().seconds());
  };
  while (waiting.size() > Store::kMostWaiting) waiting.erase(std::ranges::min_element(waiting, {}, worth));
}

}  // namespace

Store::Store(const std::filesystem::path& folder, uint64_t most_bytes)
    : path_(folder / "history.db"),
      most_bytes_(most_bytes),
      writer_([this](const std::stop_token& stop) { keep_writing(stop); }) {}

void Store::save(Dossier dossier) {
  const ProcessId id = dossier.id;
  const std::scoped_lock lock(mutex_);
  waiting_.dossiers[id] = std::move(dossier);
  make_room(waiting_.dossiers);
  dirty_ = true;
  changed_.notify_all();
}

void Store::reserve_sequence(uint64_t sequence) {
  const std::scoped_lock lock(mutex_);
  dirty_ |= std::exchange(waiting_.reserved_sequence, sequence) != sequence;
  if (dirty_) changed_.notify_all();
}

void Store::set_most_bytes(uint64_t most_bytes) {
  const std::scoped_lock lock(mutex_);
  dirty_ |= std::exchange(most_bytes_, most_bytes) != most_bytes;
  changed_.notify_all();
}

std::string Store::problem() const {
  const std::scoped_lock lock(mutex_);
  return problem_;
}

Result<> Store::open() {
  if (database_) return {};
  std::error_code error;
  std::filesystem::create_directories(path_.parent_path(), error);
  if (error) return fail(Failure::kSystem, "{}; choose another --state-dir", error.message());
  // It holds every user's stacks. SQLite gives its log the same mode.
  if (!Fd(::open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600))) {
    return fail(Failure::kSystem, "{}; choose another --state-dir", std::generic_category().message(errno));
  }
  auto opened = Database::open(path_, read_file("/proc/sys/kernel/random/boot_id").value_or(""));
  if (!opened) return std::unexpected(opened.error());
  database_ = std::move(*opened);
  return {};
}

Result<> Store::set_aside(const Error& damage) {
  database_.reset();
  for (int number = 1; number <= kMostSetAside; ++number) {
    const std::string kept = std::format("{}.corrupt-{}", path_.native(), number);
    if (access(kept.c_str(), F_OK) == 0) continue;
    if (std::rename(path_.c_str(), kept.c_str()) != 0) return fail_errno("it is corrupt, and cannot be moved");
    std::rename((path_.native() + "-wal").c_str(), (kept + "-wal").c_str());
    spdlog::error("the history is corrupt ({}); it is kept as {}, and a new one is begun", printable(damage.message),
                  kept);
    return open();
  }
  return fail(Failure::kSystem, "it is corrupt, as {} before it were; check the disk, and remove those", kMostSetAside);
}

// With file_mutex_ held.
void Store::flush() {
  std::unique_lock lock(mutex_);
  if (!std::exchange(dirty_, false)) return;
  HistoryChanges changes{std::exchange(waiting_.dossiers, {}), waiting_.reserved_sequence};
  const uint64_t most_bytes = most_bytes_;
  lock.unlock();

  const auto write = [&] { return database_->write(changes, most_bytes); };
  Result<> written = open().and_then(write);
  if (!written && written.error().kind == Failure::kInvalid) written = set_aside(written.error()).and_then(write);
  const std::string problem = written ? "" : printable(std::format("{}: {}", path_.native(), written.error().message));

  lock.lock();
  if (!written) {
    waiting_.dossiers.merge(changes.dossiers);  // what has been saved meanwhile is newer, and stays
    make_room(waiting_.dossiers);
    dirty_ = true;
    changed_.notify_all();
  }
  if (std::exchange(problem_, problem) == problem) return;
  lock.unlock();
  written ? spdlog::info("history is being saved again") : spdlog::error("history is not being saved: {}", problem);
}

void Store::keep_writing(const std::stop_token& stop) {
  for (bool last = false; !last;) {
    {
      std::unique_lock lock(mutex_);
      if (!problem_.empty()) changed_.wait_for(lock, stop, kRetryAfter, [] { return false; });
      changed_.wait(lock, stop, [this] { return dirty_; });
    }
    last = stop.stop_requested();
    const std::scoped_lock file_lock(file_mutex_);
    flush();
  }
}

template <typename Use>
std::invoke_result_t<Use, Database&> Store::read(Use use) {
  const std::scoped_lock file_lock(file_mutex_);
  if (problem().empty()) flush();
  if (!database_) return fail(Failure::kUnsupported, "there is no history: {}", problem());
  auto found = use(*database_);
  if (found) return found;
  if (found.error().kind == Failure::kInvalid && !set_aside(found.error())) {
    const std::scoped_lock lock(mutex_);
    dirty_ = true;  // so that the writer finds out, and says so
    changed_.notify_all();
  }
  return fail(Failure::kSystem, "cannot read the history: {}; leakd's log says more", found.error().message);
}

Result<> Store::scan(const HistoryQuery& query, const std::function<bool(v1::HistoryEntry)>& visit) {
  return read([&](Database& database) { return database.scan(query, visit); });
}

Result<std::optional<Dossier>> Store::load(uint64_t history_id) {
  return read([&](Database& database) { return database.load(history_id); });
}

Result<HistoryChanges> Store::unfinished() {
  return read([](Database& database) { return database.unfinished(); });
}

}  // namespace leakd
