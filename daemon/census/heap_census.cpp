#include "daemon/census/heap_census.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "common/clock.h"
#include "daemon/census/chunk_walk.h"
#include "daemon/census/glibc_layout.h"

namespace leakd {
namespace {

using glibc::kFenceBytes;
using glibc::kPageBytes;
using glibc::kThreadHeapBytes;

constexpr uint64_t kMostDataBytes = uint64_t{64} << 10;
constexpr uint64_t kMostBreakGrowth = uint64_t{1} << 30;  // since the mappings were read

// Where the allocator can have put things. Neighbours are joined, as madvise and fork split a heap's mapping.
struct Places {
  AddressRange program_break;
  std::vector<AddressRange> anonymous;
  std::vector<AddressRange> library_data;
};

uint64_t first_program_break(const Target& target) {
  constexpr size_t kFieldAfterName = 44;
  const std::string stat = read_file("stat", target.proc_directory()).value_or("");
  const std::vector<std::string> fields = absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ', absl::SkipEmpty());
  uint64_t address = 0;
  return fields.size() > kFieldAfterName && absl::SimpleAtoi(fields[kFieldAfterName], &address) ? address : 0;
}

Places find_places(const Target& target, const std::vector<Mapping>& mappings) {
  Places places;
  std::optional<AddressRange> program_data;
  for (const Mapping& mapping : mappings) {
    if (!mapping.readable || !mapping.writable || mapping.shared) continue;
    if (mapping.path == "[heap]") {
      if (places.program_break.end == 0) places.program_break.start = mapping.start;
      places.program_break.end = mapping.end;
    } else if (mapping.inode != 0) {
      const AddressRange data{mapping.end - std::min(mapping.end - mapping.start, kMostDataBytes), mapping.end};
      if (mapping.path.contains("/libc.so.") || mapping.path.contains("/libc-2.")) places.library_data.push_back(data);
      if (!program_data) program_data = data;
    } else if (!places.anonymous.empty() && places.anonymous.back().end == mapping.start) {
      places.anonymous.back().end = mapping.end;
    } else if (mapping.path != "[stack]") {
      places.anonymous.push_back({mapping.start, mapping.end});
    }
  }
  // A static program has glibc's data at the end of its own.
  if (places.library_data.empty() && program_data) places.library_data.push_back(*program_data);
  // Without address randomisation, the mapping can begin with the program's own variables.
  if (const uint64_t first = first_program_break(target); places.program_break.contains(first)) {
    places.program_break.start = first;
  }
  return places;
}

class Survey {
 public:
  Survey(const Target& target, Fd page_map, Seconds deadline, const glibc::MainArena& main)
      : target_(target), memory_(target, std::move(page_map), deadline), main_(main) {}

  HeapCensus take(const Places& places) && {
    // The main arena maps more heaps for itself once the program break cannot grow.
    const uint64_t in_break = places.program_break.end - places.program_break.start;
    main_arena_strayed_ = main_.arena.system_bytes > in_break;
    count_program_break(places.program_break);
    std::vector<AddressRange> rest;
    for (const AddressRange& range : places.anonymous) count_thread_heaps(range, rest);
    for (const AddressRange& range : rest) count_mapped(range);
    return std::move(tally_).finish();
  }

 private:
  uint64_t top_of(const glibc::MallocArena& arena) const { return target_.read<uint64_t>(arena.top_field).value_or(0); }

  // A heap ends at its arena's top chunk, or with a fence if the arena has moved on.
  uint64_t limit_in(AddressRange heap, const glibc::MallocArena& arena) const {
    const uint64_t top = top_of(arena);
    return heap.contains(top) ? top : heap.end - kFenceBytes;
  }

  void count_program_break(AddressRange range) {
    if (range.end == 0) return;
    tally_.add_heap(range);
    ChunkWalk walk(memory_, false, [&] {
      const uint64_t top = top_of(main_.arena);
      return top >= range.start && top < range.end + kMostBreakGrowth ? top : range.end - kFenceBytes;
    });
    // Other callers of sbrk leave gaps, as does a static program's thread storage at the start.
    for (uint64_t address = range.start; address < walk.limit();) {
      address = walk.count_from(walk.find_chunks(glibc::round_up(address, glibc::kAlignment), tally_), tally_);
    }
  }

  // Adds to `rest` the parts of the range that are no thread's heap.
  void count_thread_heaps(AddressRange range, std::vector<AddressRange>& rest) {
    uint64_t start = glibc::round_up(range.start, kThreadHeapBytes);
    for (; start < range.end && !memory_.out_of_time(); start += kThreadHeapBytes) {
      const ResidentMemory::Page page = memory_.page_at(start);
      if (page == ResidentMemory::Page::kSwapped) tally_.add_unseen({start, start + kThreadHeapBytes});
      const auto heap = page == ResidentMemory::Page::kResident ? glibc::thread_heap_at(target_, start) : std::nullopt;
      if (!heap) continue;
      tally_.add_heap({start, start + kThreadHeapBytes}, true);
      ChunkWalk(memory_, true, [&] {
        const uint64_t size = target_.read<glibc::ThreadHeapHeader>(start).value_or(glibc::ThreadHeapHeader{}).size;
        return limit_in({start, start + std::min(size, kThreadHeapBytes)}, heap->arena);
      }).count_from(heap->first_chunk, tally_);
      rest.push_back({range.start, start});
      range.start = start + kThreadHeapBytes;
    }
    tally_.add_unseen({start, range.end});
    rest.push_back(range);
  }

  // The kernel merges these mappings with their neighbours, so any page may start one.
  void count_mapped(AddressRange range) {
    uint64_t address = range.start;
    while (address < range.end && !memory_.out_of_time() && !found_all_mapped()) {
      if (memory_.page_at(address) == ResidentMemory::Page::kSwapped) tally_.add_unseen({address, address + 1});
      address = count_mapped_at({address, range.end}).value_or(address + kPageBytes);
    }
    if (!found_all_mapped()) tally_.add_unseen({address, range.end});
  }

  bool found_all_mapped() const {
    return !main_arena_strayed_ && main_.mmapped_bytes && mmapped_bytes_ >= *main_.mmapped_bytes;
  }

  // Returns the end of the chunk or the heap that starts this range, if one does.
  std::optional<uint64_t> count_mapped_at(AddressRange range) {
    const auto header = memory_.peek(range.start);
    if (!header) return std::nullopt;
    if (const auto length = glibc::mmapped_length(*header); length && *length <= range.end - range.start) {
      tally_.add_block(range.start, *length);
      tally_.add_mmapped({range.start, range.start + *length});
      mmapped_bytes_ += *length;
      return range.start + *length;
    }
    if (!main_arena_strayed_ || header->previous_size != 0 || !header->previous_in_use()) return std::nullopt;
    ChunkWalk walk(memory_, false, [&] { return limit_in(range, main_.arena); });
    if (!walk.starts_chunks(range.start)) return std::nullopt;
    const uint64_t end = glibc::round_up(std::max(walk.count_from(range.start, tally_), range.start + 1), kPageBytes);
    tally_.add_heap({range.start, end});
    return end;
  }

  const Target& target_;
  ResidentMemory memory_;
  const glibc::MainArena main_;
  Tally tally_;
  bool main_arena_strayed_ = false;
  uint64_t mmapped_bytes_ = 0;
};

}  // namespace

Result<HeapCensus> take_heap_census(const Target& target, Seconds time_limit) {
  const Seconds deadline = monotonic_now() + time_limit;
  const auto ended = [&] { return fail(Failure::kNotFound, "process {} has ended", target.pid()); };
  const auto mappings = target.mappings();
  if (!mappings) return std::unexpected(mappings.error());
  const Places places = find_places(target, *mappings);
  for (const AddressRange& data : places.library_data) {
    const auto main = glibc::find_main_arena(target, data, places.program_break.start);
    if (!main) continue;
    auto page_map = open_file("pagemap", O_RDONLY, target.proc_directory());
    if (!page_map) return std::unexpected(page_map.error());
    HeapCensus census = Survey(target, std::move(*page_map), deadline, *main).take(places);
    if (!target.image_alive()) return ended();
    return census;
  }
  if (!target.image_alive()) return ended();
  return fail(Failure::kUnsupported, "process {} does not use glibc's allocator, so it has no heap census",
              target.pid());
}

}  // namespace leakd
