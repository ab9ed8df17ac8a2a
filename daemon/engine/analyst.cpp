#include "daemon/engine/analyst.h"

#include <algorithm>
#include <ranges>

#include "common/clock.h"
#include "common/units.h"
#include "daemon/census/glibc_layout.h"
#include "daemon/diagnose/fragmentation.h"
#include "daemon/target/page_map.h"

namespace leakd {
namespace {

// The extent of glibc's arenas, whether in use or free.
std::optional<double> heap_bytes(const Target& target) {
  const auto mappings = target.mappings();
  if (!mappings) return std::nullopt;
  uint64_t bytes = 0;
  for (const Mapping& mapping : *mappings) {
    const bool thread_heap = mapping.path.empty() && mapping.writable && mapping.start % glibc::kThreadHeapBytes == 0;
    if (thread_heap || mapping.path == "[heap]") bytes += mapping.end - mapping.start;
  }
  return static_cast<double>(bytes);
}

}  // namespace

void Analyst::begin() {
  began_ = monotonic_now();
  began_by_wall_clock_ = std::chrono::system_clock::now();
  first_heap_bytes_ = heap_bytes(program_.target);
}

// Kept blocks split the free space between them into holes that later requests do not fit, so a leak can cost several
// times its own bytes. Where the blocks are but a sliver of the heap's growth, the holes are the cause, not they.
void Analyst::add_pinned_holes(CaptureResult& result) {
  if (const auto now = heap_bytes(program_.target); now && first_heap_bytes_) {
    heap_bytes_per_second_ = (*now - *first_heap_bytes_) / (monotonic_now() - began_).count();
  }
  double found = 0;
  double kept = 0;
  for (const Finding& finding : result.findings) {
    found += finding.bytes_per_second;
    kept += finding.repeated ? finding.bytes_per_second : 0;
  }
  const double holes = std::min(heap_bytes_per_second_, result.resident_bytes_per_second) - found;
  if (!result.resident_keeps_rising || holes <= 0.3 * kept || kept < kLeastKeptShare * (kept + holes)) return;
  for (Finding& finding : result.findings | std::views::filter(&Finding::repeated)) finding.scale(1 + holes / kept);
  result.notes.push_back(std::format("About {:.0f}% of the growth is free space in the heap between the kept blocks.",
                                     100 * holes / (kept + holes)));
}

// A block that is never touched takes addresses, not memory.
double Analyst::resident_share(StackId stack, const Holding& holding) {
  if (subject_ != SUBJECT_HEAP) return 1;
  double resident = 0;
  double total = 0;
  auto pages = PageMap::open(program_.target);
  for (const auto& [address, size] : holding.examples) {
    resident += static_cast<double>(size) * (pages ? pages->resident_share(address, size) : 1);
    total += static_cast<double>(size);
  }
  double& share = resident_shares_.try_emplace(stack, 1).first->second;
  if (total > 0 && program_.target.image_alive()) share = resident / total;
  return share;
}

void Analyst::add_finding(const GrowingLine& line, const Evidence& evidence, CaptureResult& result) {
  Finding finding{.repeated = line.repeated,
                  .ambiguous = line.ambiguous,
                  .live_bytes = line.live_bytes,
                  .live_blocks = line.live_blocks};
  double allocated = 0;
  double resident = 0;
  for (const auto& [id, bytes_per_second] : line.stacks | std::views::take(Finding::kMostPaths)) {
    finding.paths.push_back({bytes_per_second * resident_share(id, evidence.holdings.at(id)), names_.name(id)});
    allocated += bytes_per_second;
    resident += finding.paths.back().bytes_per_second;
  }
  std::ranges::stable_sort(finding.paths, std::greater{}, &Finding::Path::bytes_per_second);
  if (!finding.paths.front().stack.head) return;
  finding.bytes_per_second = line.bytes_per_second * resident / allocated;
  if (resident > 0.02 * allocated) {
    result.findings.push_back(std::move(finding));
  } else if (line.repeated) {
    result.notes.push_back(std::format("{} keeps {} of address space that it hardly touches.",
                                       describe_line(finding.line()), format_rate(line.bytes_per_second)));
  }
}

void Analyst::add_notes(const Recording& recording, CaptureResult& result) const {
  const auto flaw = [&](std::string note) {
    result.incomplete = true;
    result.notes.push_back(std::move(note));
  };
  if (recording.effort.lost_events > 0) {
    flaw(std::format(
        "{} events were lost to a full ring or map, so rates may be too low. No lost free counts as a leak. "
        "Sample less, or raise leakd's --ring-size.",
        recording.effort.lost_events));
  }
  if (recording.ending == Ending::kLeaseLost) flaw("leakd stalled, so the probes came off early. Capture again.");
  if (program_.stacks.overflowed()) flaw("There were more distinct stacks than leakd keeps. Later ones have no line.");
  if (recording.whole_stack_share < 0.9) {
    result.notes.push_back(std::format("Stacks were cut short for {:.0f}% of the sampled bytes.",
                                       100 * (1 - recording.whole_stack_share)));
  }
  result.notes.append_range(program_.modules.problems());
  if (program_.python) result.notes.append_range(program_.python->notes());
}

CaptureResult Analyst::analyse(const Recording& recording) {
  const Ranking ranking = rank(*recording.evidence, [this](StackId stack) { return names_.place_of(stack); });
  CaptureResult result{.as_of = monotonic_now(),
                       .span = ranking.span,
                       .cost_share = recording.effort.cost / std::max(recording.effort.elapsed, Seconds(0.001)),
                       .resident_bytes_per_second = ranking.resident_bytes_per_second,
                       .resident_keeps_rising = ranking.resident_keeps_rising,
                       .largest_resident_drop = ranking.largest_resident_drop,
                       .large_block_share = recording.large_block_share};
  for (const GrowingLine& line : ranking.lines | std::views::take(Finding::kMost)) {
    add_finding(line, *recording.evidence, result);
  }
  if (subject_ == SUBJECT_HEAP) add_pinned_holes(result);
  std::ranges::stable_sort(result.findings, std::greater{}, &Finding::bytes_per_second);
  result.profile = profiler_.profile(*recording.evidence, ranking, began_by_wall_clock_);
  add_notes(recording, result);
  return result;
}

}  // namespace leakd
