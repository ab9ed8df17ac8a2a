#include "daemon/stacks/job_files.h"

#include <linux/capability.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <absl/strings/ascii.h>

#include <array>
#include <iterator>
#include <ranges>
#include <sstream>
#include <thread>

#include "daemon/stacks/elf_file.h"

namespace leakd {
namespace {

std::vector<uint32_t> ids_in(const Target& target, std::string_view field) {
  std::istringstream text(target.status_field(field).value_or(""));
  return {std::istream_iterator<uint32_t>(text), {}};
}

Result<Fd> open_regular_in(const Fd& root, const std::string& path) {
  // Opening a device or a FIFO can block or have effects, so the type is checked first.
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  const Fd located(static_cast<int>(syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how)));
  struct stat status{};
  if (!located || fstat(located.get(), &status) != 0) return fail_errno(path);
  // The kernel's own files claim to be regular and empty, and reading some of them has effects.
  if (!S_ISREG(status.st_mode) || status.st_size == 0) return fail(Failure::kInvalid, "{}: not a plain file", path);
  return open_file(std::format("/proc/self/fd/{}", located.get()), O_RDONLY | O_NONBLOCK);
}

}  // namespace

JobFiles::JobFiles(const Target& target)
    : root_(open_file("root", O_PATH | O_DIRECTORY, target.proc_directory()).value_or(Fd())), user_(user_of(target)) {}

std::optional<JobFiles::User> JobFiles::user_of(const Target& target) {
  const auto groups = ids_in(target, "Groups");
  const auto uids = ids_in(target, "Uid");
  const auto gids = ids_in(target, "Gid");
  if (uids.empty() || gids.empty()) return std::nullopt;
  uint64_t capabilities = 0;
  std::istringstream(target.status_field("CapEff").value_or("")) >> std::hex >> capabilities;
  // The real ids, so that a setuid program lends nothing to the user who started it.
  return User{uids.front(), gids.front(), groups, uids.front() == 0 && (capabilities >> CAP_DAC_OVERRIDE & 1) != 0};
}

// Changes the calling thread alone, and for good. glibc's setgroups would change every thread.
bool JobFiles::become(const User& user) {
  if (user.reads_everything) return true;
  const bool grouped = syscall(SYS_setgroups, user.groups.size(), user.groups.data()) == 0;
  if (!grouped && geteuid() != user.uid) return false;
  setfsgid(user.gid);
  setfsuid(user.uid);
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  // These two report no errors, only the id in force.
  return static_cast<gid_t>(setfsgid(-1)) == user.gid && static_cast<uid_t>(setfsuid(-1)) == user.uid &&
         syscall(SYS_capset, &header, none.data()) == 0;
}

Result<Fd> JobFiles::open(const std::string& path) const {
  Result<Fd> file = fail(Failure::kDenied, "{}: cannot take on the rights of the job's user", path);
  if (!root_ || !user_) return file;
  std::jthread([&] {
    if (become(*user_)) file = open_regular_in(root_, path);
  }).join();
  return file;
}

std::string JobFiles::source_line(const std::string& path, uint32_t line, std::chrono::nanoseconds built_at) const {
  constexpr off_t kLargestSource = 4 << 20;
  constexpr size_t kLongestLine = 200;
  if (line == 0 || !path.starts_with('/')) return {};
  const auto file = open(path);
  struct stat status{};
  if (!file || fstat(file->get(), &status) != 0 || status.st_size > kLargestSource || modified_at(status) > built_at) {
    return {};
  }
  std::string text(status.st_size, '\0');
  if (pread(file->get(), text.data(), text.size(), 0) != status.st_size) return {};
  auto rest = text | std::views::split('\n') | std::views::drop(line - 1);
  if (rest.empty()) return {};
  std::string found(std::from_range, rest.front());
  absl::StripAsciiWhitespace(&found);
  return found.substr(0, kLongestLine);
}

}  // namespace leakd
