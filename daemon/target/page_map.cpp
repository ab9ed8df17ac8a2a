#include "daemon/target/page_map.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

namespace leakd {
namespace {

constexpr uint64_t kInRam = uint64_t{1} << 63;
constexpr uint64_t kInSwap = uint64_t{1} << 62;
constexpr uint64_t kFileOrShared = uint64_t{1} << 61;
constexpr uint64_t kGuardRegion = uint64_t{1} << 58;  // which also shows as swapped
constexpr uint64_t kExclusive = uint64_t{1} << 56;
constexpr uint64_t kFrame = (uint64_t{1} << 55) - 1;
constexpr uint64_t kWindowPages = 2048;
constexpr uint64_t kMostWindows = 128;
constexpr uint64_t kMostInheritedWindows = 8192;

// Of the one page that stands in wherever memory has only been read. 0 where frames are hidden.
uint64_t find_zero_frame() {
  void* page = mmap(nullptr, PageMap::kPageBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  const Fd own = open_file("/proc/self/pagemap").value_or(Fd());
  uint64_t entry = 0;
  const auto offset = static_cast<off_t>(std::bit_cast<uint64_t>(page) / PageMap::kPageBytes * sizeof entry);
  const bool found = pread(own.get(), &entry, sizeof entry, offset) == sizeof entry;
  munmap(page, PageMap::kPageBytes);
  return found ? entry & kFrame : 0;
}

uint64_t count_anonymous(std::span<const uint64_t> entries, uint64_t unwanted_flags) {
  static const uint64_t zero_frame = find_zero_frame();
  return std::ranges::count_if(entries, [&](uint64_t entry) {
    return (entry & (kInRam | kInSwap)) != 0 && (entry & (kFileOrShared | kGuardRegion | unwanted_flags)) == 0 &&
           (zero_frame == 0 || (entry & kFrame) != zero_frame);
  });
}

}  // namespace

Result<PageMap> PageMap::open(const Target& target) {
  return open_file("pagemap", O_RDONLY, target.proc_directory()).transform([](Fd file) {
    return PageMap(std::move(file));
  });
}

std::span<const uint64_t> PageMap::entries(uint64_t address, uint64_t pages) {
  buffer_.resize(kWindowPages);
  const ssize_t bytes = pread(file_.get(), buffer_.data(), pages * sizeof(uint64_t),
                              static_cast<off_t>(address / kPageBytes * sizeof(uint64_t)));
  return std::span(buffer_).first(std::max<ssize_t>(bytes, 0) / sizeof(uint64_t));
}

uint64_t PageMap::anonymous_bytes(AddressRange range) { return count(range, kMostWindows, 0); }

uint64_t PageMap::inherited_bytes(AddressRange range) {
  return count(range, kMostInheritedWindows, kExclusive | kInSwap);
}

uint64_t PageMap::count(AddressRange range, uint64_t most_windows, uint64_t unwanted_flags) {
  const uint64_t pages = (range.end - range.start + kPageBytes - 1) / kPageBytes;
  const uint64_t stride = std::max(kWindowPages, (pages + most_windows - 1) / most_windows);
  uint64_t resident = 0;
  for (uint64_t first = 0; first < pages; first += stride) {
    const uint64_t part = std::min(stride, pages - first);
    const uint64_t seen = std::min(part, kWindowPages);
    resident += count_anonymous(entries(range.start + first * kPageBytes, seen), unwanted_flags) * part / seen;
  }
  return resident * kPageBytes;
}

double PageMap::resident_share(uint64_t address, uint64_t size) {
  constexpr uint64_t kMostProbes = 61;
  const uint64_t first = (address + kPageBytes - 1) / kPageBytes;
  const uint64_t last = (address + size) / kPageBytes;
  // Pages at the edges are shared with neighbours and headers, so they count as resident.
  if (last <= first) return 1;
  const uint64_t pages = last - first;
  const uint64_t probes = std::min(pages, kMostProbes);
  uint64_t absent = 0;
  for (uint64_t probe = 0; probe < probes; ++probe) {
    const auto entry = entries((first + (2 * probe + 1) * pages / (2 * probes)) * kPageBytes, 1);
    if (entry.empty()) return 1;
    absent += (entry.front() & (kInRam | kInSwap)) == 0 ? 1 : 0;
  }
  return 1 - static_cast<double>(absent * pages * kPageBytes) / static_cast<double>(probes * size);
}

AddressRange PageMap::page_holding(uint64_t address) {
  constexpr uint64_t kPages = kHugePageBytes / kPageBytes;
  const uint64_t start = address - address % kHugePageBytes;
  const auto frame_of = [&](uint64_t page) {
    const auto entry = entries(start + page * kPageBytes, 1);
    return !entry.empty() && (entry.front() & kInRam) != 0 ? entry.front() & kFrame : 0;
  };
  const uint64_t first = frame_of(0);
  const bool huge = first != 0 && first % kPages == 0 && frame_of(kPages - 1) == first + kPages - 1;
  return huge ? AddressRange{start, start + kHugePageBytes} : AddressRange{address, address + kPageBytes};
}

}  // namespace leakd
