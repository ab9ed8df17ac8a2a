#include "daemon/census/resident_memory.h"

#include "common/clock.h"

namespace leakd {
namespace {

constexpr uint64_t kPresent = uint64_t{1} << 63;
constexpr uint64_t kSwapped = uint64_t{1} << 62;
constexpr uint64_t kGuard = uint64_t{1} << 58;  // a guard region, which also shows as swapped
constexpr uint32_t kLooksPerClockRead = 64;

}  // namespace

ResidentMemory::Page ResidentMemory::page_at(uint64_t address) {
  if (looks_++ % kLooksPerClockRead == 0) out_of_time_ = monotonic_now() >= deadline_;
  const uint64_t page = address / glibc::kPageBytes;
  const uint64_t first = page - page % entries_.size();
  if (first != first_entry_) {
    first_entry_ = first;
    const auto offset = static_cast<off_t>(first * sizeof(uint64_t));
    if (pread(page_map_.get(), entries_.data(), sizeof entries_, offset) != sizeof entries_) entries_.fill(0);
  }
  const uint64_t entry = entries_[page - first];
  if ((entry & kPresent) != 0) return Page::kResident;
  return (entry & (kSwapped | kGuard)) == kSwapped ? Page::kSwapped : Page::kAbsent;
}

std::optional<glibc::ChunkHeader> ResidentMemory::peek(uint64_t address) {
  return page_at(address) == Page::kResident ? target_.read<glibc::ChunkHeader>(address) : std::nullopt;
}

bool ResidentMemory::load(uint64_t page) {
  const uint64_t address = page * glibc::kPageBytes;
  if (page_at(address) != Page::kResident) return false;
  const bool read = target_.read(address, std::as_writable_bytes(std::span(headers_))) == glibc::kPageBytes;
  page_ = read ? page : kNone;
  return read;
}

}  // namespace leakd
