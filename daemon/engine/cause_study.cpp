#include "daemon/engine/cause_study.h"

#include <algorithm>
#include <ranges>

#include "common/clock.h"
#include "common/units.h"
#include "daemon/trace/heap_plan.h"
#include "daemon/watch/inventory.h"

namespace leakd {
namespace {

constexpr double kCountingShareOfTime = 0.05;
constexpr double kCountsPerSpan = 16;
constexpr double kLeastShareOfCause = 0.03;
constexpr double kLeastShareForFaults = 0.1;
constexpr double kFewestPlainMappings = 3;
constexpr int64_t kGainOfMappings = 256 << 10;  // more than the unused end of a heap
constexpr Seconds kSpanForFaults{5};            // better evidence comes sooner than this

double rate_of(std::span<const Finding> findings) {
  return std::ranges::fold_left(findings | std::views::transform(&Finding::bytes_per_second), 0.0, std::plus{});
}

// A library that fills a mapping or two of its own bit by bit is an allocator too, whatever it is called.
bool is_arena(const Finding& finding) {
  const std::vector<Frame>& frames = finding.paths.front().stack.frames;
  const auto caller = std::ranges::find_if(frames, [](const Frame& frame) { return frame.origin != Origin::kRuntime; });
  const bool by_user = caller != frames.end() && caller->origin == Origin::kUser;
  return names_an_allocator(frames) || (!by_user && finding.repeated && finding.live_blocks < kFewestPlainMappings);
}

// Such a mapping may be an allocator's whose code has no names or unwind tables, as musl's often has not.
bool has_no_line(const Finding& finding) {
  return std::ranges::none_of(finding.paths.front().stack.frames,
                              [](const Frame& frame) { return frame.line != 0 && frame.origin != Origin::kRuntime; });
}

// They answer only for the growth that the heap's blocks leave.
void limit_mappings_without_line(std::vector<Finding>& mappings, const CaptureResult& of_heap) {
  const auto doubtful = std::ranges::stable_partition(mappings, std::not_fn(has_no_line));
  const double blocks = of_heap.explained_bytes_per_second();
  if (doubtful.empty() || blocks <= 0) return;
  const double left = of_heap.resident_bytes_per_second - blocks;
  const double scale = std::min(left / rate_of(doubtful), 1.0);
  for (Finding& finding : doubtful) finding.scale(scale);
  if (left < kLeastShareForFaults * of_heap.resident_bytes_per_second) mappings.erase(doubtful.begin(), doubtful.end());
}

// The heap's rates are of a job that its probes slowed.
void adopt_pace(const Ranking& ranking, CaptureResult& result) {
  const bool comparable = result.resident_keeps_rising && ranking.resident_keeps_rising;
  const double pace = comparable ? ranking.resident_bytes_per_second / result.resident_bytes_per_second : 1;
  for (Finding& finding : result.findings) finding.scale(std::max(pace, 1.0));
  result.cost_share = 0;
}

}  // namespace

Result<std::unique_ptr<CauseStudy>> CauseStudy::start(const Target& process, const Tracing& tracing,
                                                      CauseOptions options, std::span<const OwnAllocator> own) {
  auto program = Program::open(process, tracing.python_frames, SUBJECT_ACCOUNTS);
  if (!program) return std::unexpected(program.error());
  Program& opened = **program;
  ProbePlan unused;
  opened.allocators = plan_heap(unused, opened.target, opened.modules, opened.modules.scan(opened.target), own)
                          .value_or(AllocatorCode());
  auto study = std::make_unique<CauseStudy>(std::move(*program));
  study->arenas_.take_if_due(study->program_->target);
  study->read_copies_if_due();
  auto recorder = unless_out_of_threads([&] {
    return CauseRecorder::start(*study->program_, std::move(options), !study->copy_readings_.empty(),
                                study->arenas_.places());
  });
  if (!recorder) return std::unexpected(recorder.error());
  study->recorder_ = std::move(*recorder);
  return study;
}

void CauseStudy::begin() {
  began_ = monotonic_now();
  recorder_->forget_moments();
  arenas_ = {};
  copy_readings_.clear();
  copies_due_ = {};
}

bool CauseStudy::may_be_fragmenting() const {
  const auto& readings = arenas_.readings();
  if (readings.empty()) return false;
  const double gain = readings.back().resident_bytes - readings.front().resident_bytes;
  return gain > 0 && readings.back().live_bytes - readings.front().live_bytes < gain / 2;
}

// Following system calls costs other processes too, so it waits for a sign that it will find something.
void CauseStudy::follow_calls_if_mappings_grow(const CauseRecording& recording) {
  const auto stays_up = [](std::span<const int64_t> readings) {
    return readings.size() > 2 && std::ranges::min(readings.last(2)) > readings.front() + kGainOfMappings;
  };
  if (recording.effort.elapsed > Seconds::zero())
    shared_readings_.push_back(static_cast<int64_t>(recording.shared_bytes));
  if (stays_up(arenas_.other_addresses()) || stays_up(shared_readings_)) recorder_->follow_calls();
}

void CauseStudy::read_copies_if_due() {
  const Seconds now = monotonic_now();
  if (now < copies_due_) return;
  const auto inheritance = read_inheritance(program_->target);
  if (!inheritance) return;
  copies_.observe(inheritance->shared_bytes, inheritance->faults);
  copy_readings_.push_back({now, copies_.copied_bytes()});
  copies_due_ = now + std::max((monotonic_now() - now) / kCountingShareOfTime,
                               (now - copy_readings_.front().time) / kCountsPerSpan);
}

// Zero unless it went on in both halves.
double CauseStudy::copied_per_second() const {
  if (copy_readings_.size() < 3) return 0;
  const auto& [first, middle, last] =
      std::tie(copy_readings_.front(), copy_readings_[copy_readings_.size() / 2], copy_readings_.back());
  const double gain = last.bytes - first.bytes;
  const double lesser_half = std::min(middle.bytes - first.bytes, last.bytes - middle.bytes);
  return gain > 8 * kLeastGrowthBytes && lesser_half > 0.15 * gain ? gain / (last.time - first.time).count() : 0;
}

std::map<CauseKind, CauseStudy::Findings> CauseStudy::name_lines(const Ranking& ranking) {
  std::map<CauseKind, Findings> by_kind;
  for (const GrowingLine& line : ranking.lines | std::views::take(Finding::kMost)) {
    Finding finding = names_.finding_of(line, untagged);
    finding.cause = kind_of(line.stacks.front().id);
    if (finding.cause == CauseKind::kMappings && is_arena(finding)) continue;
    finding.fills_block = finding.cause == CauseKind::kBlocks;
    if (finding.fills_block) finding.cause = CauseKind::kPageFaults;
    by_kind[finding.cause].push_back(std::move(finding));
  }
  return by_kind;
}

// The page tables say how much was copied, and the faults where.
void CauseStudy::add_copies(Findings lines, CaptureResult& result) const {
  const double copied = copied_per_second();
  if (copied == 0) return;
  std::erase_if(lines, [](const Finding& line) { return !line.repeated; });
  const double scale = std::min(copied / rate_of(lines), 2.0);
  std::erase_if(lines, [](const Finding& line) { return !line.paths.front().stack.head; });
  for (Finding& line : lines) line.scale(scale);
  const bool by_python =
      lines.empty() ? program_->interpreter.has_value() : lines.front().line().language == Language::kPython;
  result.diagnoses.push_back({CauseKind::kCopyOnWrite,
                              std::max(0.0, copied - rate_of(lines)),
                              std::format("it writes to pages that it inherited, and can copy {} more",
                                          format_size(copies_.still_shared_bytes())),
                              {by_python ? Remedy::kArraysForObjects : Remedy::kWriteApart}});
  result.findings.append_range(std::move(lines));
  result.resident_bytes_per_second = copied + (result.resident_keeps_rising ? result.resident_bytes_per_second : 0);
  result.resident_keeps_rising = true;
}

void CauseStudy::add_to(CaptureResult& result) {
  arenas_.take_if_due(program_->target);
  read_copies_if_due();
  const CauseRecording recording = recorder_->recording();
  recorder_->update(arenas_.places());
  follow_calls_if_mappings_grow(recording);
  const Ranking ranking = rank(*recording.evidence, [&](StackId id) {
    const auto [line, path] = names_.place_of(untagged(id));
    return Place{tagged(line, kind_of(id)), tagged(path, kind_of(id))};
  });
  if (ranking.span <= Seconds::zero()) return;

  // Shared memory that the process holds without touching it is in no counter that the heap's recorder reads.
  const Ranking shared = rank(*recording.shared_total, {});
  const bool heap_is_earlier = result.span <= Seconds::zero() || result.as_of < began_;
  if (heap_is_earlier) {
    adopt_pace(ranking, result);
    result.span = ranking.span;
    result.as_of = monotonic_now();
  }
  if (heap_is_earlier || shared.resident_bytes_per_second * shared.span.count() > kLeastGrowthBytes) {
    result.resident_bytes_per_second = ranking.resident_bytes_per_second;
    result.resident_keeps_rising = ranking.resident_keeps_rising;
    result.largest_resident_drop = ranking.largest_resident_drop;
  }

  auto lines = name_lines(ranking);
  limit_mappings_without_line(lines[CauseKind::kMappings], result);
  const double beyond_lines = shared.resident_bytes_per_second - rate_of(lines[CauseKind::kSharedMemory]);
  for (Diagnosis diagnosis :
       {Diagnosis{.kind = CauseKind::kMappings, .remedies = {Remedy::kUnmap}},
        Diagnosis{.kind = CauseKind::kThreadStacks, .remedies = {Remedy::kJoinThreads}}, recording.shared}) {
    if (diagnosis.kind == CauseKind::kSharedMemory && shared.resident_keeps_rising &&
        beyond_lines > kLeastShareForFaults * shared.resident_bytes_per_second) {
      diagnosis.lineless_bytes_per_second = beyond_lines;
    }
    for (Finding& finding : lines[diagnosis.kind]) {
      if (!finding.repeated) finding.scale(ranking.span / result.span);  // a step is as large in any span
      if (finding.paths.front().stack.head) {
        result.findings.push_back(std::move(finding));
      } else if (finding.repeated) {
        diagnosis.lineless_bytes_per_second += finding.bytes_per_second;
      }
    }
    result.diagnoses.push_back(std::move(diagnosis));
  }
  add_copies(std::move(lines[CauseKind::kCopyOnWrite]), result);

  const auto rest = [&] { return result.resident_bytes_per_second - result.explained_bytes_per_second(); };
  auto fragmentation = diagnose_fragmentation(arenas_.readings(), result.large_block_share);
  if (fragmentation && rest() > kLeastShareOfCause * result.resident_bytes_per_second) {
    fragmentation->lineless_bytes_per_second = std::min(fragmentation->lineless_bytes_per_second, rest());
    result.diagnoses.push_back(std::move(*fragmentation));
  }
  if (rest() > kLeastShareForFaults * result.resident_bytes_per_second) {
    if (arenas_.too_large())
      result.notes.emplace_back("The heap is too large for a census, so fragmentation goes unseen.");
    Findings& faults = lines[CauseKind::kPageFaults];
    std::erase_if(faults, [&](const Finding& line) {
      // Where small objects grow, temporaries touch the pages that those then fill.
      const bool misleads = result.python_objects && !line.fills_block;
      return misleads || !line.repeated || !line.paths.front().stack.head || ranking.span < kSpanForFaults;
    });
    const double scale = std::min(rest() / rate_of(faults), 1.0);
    for (Finding& line : faults) line.scale(scale);
    result.findings.append_range(std::move(faults));
  }
  std::ranges::stable_sort(result.findings, std::greater{}, &Finding::bytes_per_second);
  if (recording.effort.lost_events > 0 || recording.overflowed) {
    result.incomplete = true;
    result.notes.emplace_back("The process mapped memory faster, or in more pieces, than leakd can follow.");
  }
}

}  // namespace leakd
