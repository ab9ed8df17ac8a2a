#pragma once

#include <optional>
#include <span>

#include "common/seconds.h"
#include "daemon/diagnose/cause.h"

namespace leakd {

// glibc's arenas at one census. Blocks that have a mapping each are left out.
struct ArenaReading {
  Seconds time{};
  double live_bytes = 0;
  double resident_bytes = 0;
  double thread_resident_bytes = 0;  // the part in threads' arenas
  double hole_bytes = 0;
  double trimmable_bytes = 0;  // the part of the holes that is whole pages
  double thread_heaps = 0;
};

// Set where the arenas keep growing and the live bytes in them do not. `large_block_share` is the part of the bytes
// that the job asks for that comes in blocks of kLargeBlockBytes or more.
std::optional<Diagnosis> diagnose_fragmentation(std::span<const ArenaReading> readings, double large_block_share);

inline constexpr double kLargeBlockBytes = 64 << 10;
// Live blocks that make up more of the heap's growth than this are a leak, and the holes between them a part of it.
inline constexpr double kLeastKeptShare = 0.2;

}  // namespace leakd
