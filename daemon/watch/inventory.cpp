#include "daemon/watch/inventory.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <future>
#include <ranges>

#include "daemon/target/page_map.h"
#include "daemon/watch/procfs.h"

namespace leakd {
namespace {

// Of a descriptor's or a mapping's file. A network file system is not asked, as it may never answer.
std::optional<struct statx> status_at(int folder, const std::string& path, int flags = 0) {
  struct statx status{};
  const bool found = statx(folder, path.c_str(), flags | AT_STATX_DONT_SYNC,
                           STATX_TYPE | STATX_INO | STATX_NLINK | STATX_BLOCKS, &status) == 0;
  return found ? std::optional(status) : std::nullopt;
}

dev_t device_of(const struct statx& status) { return makedev(status.stx_dev_major, status.stx_dev_minor); }

// Where the kernel keeps shared memory that has no path.
dev_t unnamed_device() {
  static const dev_t device =
      status_at(Fd(memfd_create("leakd", MFD_CLOEXEC)).get(), "", AT_EMPTY_PATH).transform(device_of).value_or(0);
  return device;
}

// The kernel lists the segments of the reader's IPC namespace, so a thread enters the job's for a moment.
std::string system_v_table(const Target& target) {
  const auto read_table = [] { return read_file("/proc/sysvipc/shm").value_or(""); };
  const auto space = open_file("ns/ipc", O_RDONLY, target.proc_directory());
  const auto inode = [](const struct statx& status) { return status.stx_ino; };
  if (!space) return "";
  if (status_at(space->get(), "", AT_EMPTY_PATH).transform(inode) ==
      status_at(AT_FDCWD, "/proc/self/ns/ipc").transform(inode)) {
    return read_table();
  }
  const auto read_inside = [&] { return setns(space->get(), CLONE_NEWIPC) == 0 ? read_table() : ""; };
  return unless_out_of_threads([&] { return Result<std::string>(std::async(std::launch::async, read_inside).get()); })
      .value_or("");
}

class Stocktaking {
 public:
  explicit Stocktaking(const Target& target) : target_(target) {}

  Inventory take(std::span<const Mapping> mappings, LeftFiles& left_files) && {
    if (const Fd folder = open_dev_shm()) left_files.add_those_of(target_.pid(), folder, inventory_.shared);
    if (const auto space = status_at(target_.proc_directory(), "ns/ipc")) inventory_.ipc_namespace = space->stx_ino;
    add_created_segments();
    add_descriptors();
    inventory_.mappings = mappings.size();
    for (const Mapping& mapping : mappings) {
      if (is_shared_memory(mapping.device)) add_mapping(mapping);
    }
    return std::move(inventory_);
  }

 private:
  bool is_shared_memory(dev_t device) const {
    return device != kSystemV && (device == inventory_.dev_shm || device == unnamed_device());
  }

  Fd open_dev_shm() {
    const auto root = open_file("root", O_PATH | O_DIRECTORY, target_.proc_directory());
    if (!root) return {};
    open_how how{.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    Fd folder(static_cast<int>(syscall(SYS_openat2, root->get(), "/dev/shm", &how, sizeof how)));
    struct statfs system{};
    const auto status = folder ? status_at(folder.get(), "", AT_EMPTY_PATH) : std::nullopt;
    if (!status || fstatfs(folder.get(), &system) != 0 || system.f_type != TMPFS_MAGIC) return {};
    inventory_.dev_shm = device_of(*status);
    const auto block = static_cast<uint64_t>(system.f_bsize);
    if (system.f_blocks != 0) inventory_.dev_shm_limit = {"/dev/shm", system.f_blocks * block, system.f_bavail * block};
    return folder;
  }

  SharedObject& measure(SharedKey key, const struct statx& status) {
    SharedObject& object = inventory_.shared[key];
    object.bytes = status.stx_blocks * S_BLKSIZE;
    if (key.device == inventory_.dev_shm) object.outlives_holders = status.stx_nlink > 0;
    return object;
  }

  void add_created_segments() {
    enum Column { kId = 1, kMode = 2, kCreator = 4, kResident = 14, kSwapped = 15 };
    const std::string table = system_v_table(target_);
    for (const std::string_view row : split(table, '\n')) {
      const auto columns = split(row, ' ');
      if (columns.size() <= kSwapped || whole_number<pid_t>(columns[kCreator]) != target_.pid()) continue;
      const auto number = [&](Column column) { return whole_number<uint64_t>(columns[column]).value_or(0); };
      constexpr uint64_t kRemovedMode = 1000;  // SHM_DEST, as it is printed in octal
      inventory_.shared[{kSystemV, number(kId)}] = {.bytes = number(kResident) + number(kSwapped),
                                                    .outlives_holders = number(kMode) < kRemovedMode};
    }
  }

  void add_descriptors() {
    const auto folder = open_file("fd", O_PATH | O_DIRECTORY, target_.proc_directory());
    const auto listed = folder ? list_numbers(folder->get(), ".") : std::nullopt;
    if (!listed) return;
    inventory_.descriptors = listed->size();
    for (const ListedProcess& entry : *listed) {
      const auto status = status_at(folder->get(), std::to_string(entry.pid));
      if (!status || !S_ISREG(status->stx_mode) || !is_shared_memory(device_of(*status))) continue;
      ++measure({device_of(*status), status->stx_ino}, *status).descriptors;
    }
  }

  void add_mapping(const Mapping& mapping) {
    const SharedKey key{mapping.path.starts_with("/SYSV") ? kSystemV : mapping.device, mapping.inode};
    if (!inventory_.shared.contains(key)) {
      const auto status =
          status_at(target_.proc_directory(), std::format("map_files/{:x}-{:x}", mapping.start, mapping.end));
      if (!status || status->stx_ino != key.inode) return;
      measure(key, *status);
    }
    SharedObject& object = inventory_.shared[key];
    object.address = mapping.start;
    object.tensor = mapping.path.starts_with("/dev/shm/torch_");
  }

  const Target& target_;
  Inventory inventory_;
};

}  // namespace

Result<Inventory> take_inventory(const Target& target, LeftFiles& left_files) {
  return target.mappings().transform(
      [&](const std::vector<Mapping>& mappings) { return Stocktaking(target).take(mappings, left_files); });
}

std::optional<Inheritance> read_inheritance(const Target& target) {
  const auto stat =
      open_file("stat", O_RDONLY, target.proc_directory()).and_then([](const Fd& file) { return ProcFs::stat(file); });
  if (!stat || !stat->forked_only) return std::nullopt;
  auto pages = PageMap::open(target);
  const auto mappings = target.mappings();
  if (!pages || !mappings) return std::nullopt;
  Inheritance inheritance{.faults = stat->faults};
  for (const Mapping& mapping : *mappings) {
    if (mapping.writable && !mapping.shared)
      inheritance.shared_bytes += pages->inherited_bytes({mapping.start, mapping.end});
  }
  return target.image_alive() ? std::optional(inheritance) : std::nullopt;
}

}  // namespace leakd
