#include "daemon/stacks/scratch_space.h"

#include <sys/mman.h>
#include <sys/statvfs.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "daemon/sandbox/confinement.h"

namespace leakd {
namespace {

constexpr uint64_t kMostInMemory = uint64_t{96} << 20;
constexpr uint64_t kMostForOneParser = uint64_t{8} << 30;
constexpr uint64_t kDiskLeftFree = uint64_t{4} << 30;

std::atomic<uint64_t> bytes_in_memory;

Result<Fd> file_in_memory(uint64_t bytes) {
  Fd file(memfd_create("sections", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_GROW) != 0) {
    return fail_errno("a file in memory");
  }
  return file;
}

Result<Fd> file_on_disk(uint64_t bytes) {
  const char* chosen = std::getenv("TMPDIR");
  const char* folder = chosen != nullptr ? chosen : "/var/tmp";
  Fd file(open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600));
  static std::mutex mutex;  // so that two copies are not promised the same room
  const std::scoped_lock lock(mutex);
  struct statvfs disk{};
  if (!file || fstatvfs(file.get(), &disk) != 0) return fail_errno(std::format("a temporary file in {}", folder));
  if (disk.f_bavail * disk.f_frsize < bytes + kDiskLeftFree) {
    return fail(Failure::kSystem, "{} is too full for a copy of {} MiB; free some space or set TMPDIR", folder,
                bytes >> 20);
  }
  fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(bytes));
  return file;
}

}  // namespace

ScratchSpace::~ScratchSpace() { bytes_in_memory -= in_memory_; }

Result<Fd> ScratchSpace::make_file(uint64_t bytes) {
  if (bytes > kLargestWorkerFile || in_all_ + bytes > kMostForOneParser) {
    return fail(Failure::kUnsupported, "its tables are larger than {} GiB, or the job's are larger than {} GiB",
                kLargestWorkerFile >> 30, kMostForOneParser >> 30);
  }
  in_all_ += bytes;
  // No one copy may take all of the memory, which many small ones put to better use.
  if (bytes > kMostInMemory / 3) return file_on_disk(bytes);
  if (bytes_in_memory.fetch_add(bytes) + bytes > kMostInMemory) {
    bytes_in_memory -= bytes;
    return file_on_disk(bytes);
  }
  in_memory_ += bytes;
  return file_in_memory(bytes);
}

}  // namespace leakd
