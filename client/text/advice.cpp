#include "client/text/advice.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "client/text/frame_text.h"
#include "client/text/phrases.h"

namespace leakd::client {
namespace {

constexpr double kShareWorthAnotherLook = 0.2;
constexpr double kShareWorthARemedy = 0.1;

std::string capture_advice(const v1::Report& report) {
  const int pid = report.process().pid();
  if (report.captures().empty()) return std::format("'leakctl capture {}' looks for the line now", pid);
  const double longest =
      std::ranges::max(report.captures() | std::views::transform(&v1::CaptureRecord::duration_seconds));
  const double minutes = std::clamp(std::ceil(2 * longest / 60), 1.0, 60.0);
  return std::format("a longer capture may tell: 'leakctl capture {} --duration {:.0f}m'", pid, minutes);
}

std::string post_mortem_advice(const v1::Report& report) {
  switch (report.ending().cause()) {
    case v1::Ending::CAUSE_LEAK:
      if (!report.findings().empty()) return "a higher limit would only put off the kill";
      return "no line was found in time: run it again with a higher limit, and 'leakctl capture' it early";
    case v1::Ending::CAUSE_SPIKE:
      return "see what the job's log says it began last, and lower that peak, as with a smaller batch";
    case v1::Ending::CAUSE_LIMIT_TOO_LOW:
      return "ask for more memory, or start fewer workers";
    default:
      return "";
  }
}

std::string remedy_text(v1::Cause::Remedy remedy) {
  switch (remedy) {
    case v1::Cause::REMEDY_UNMAP:
      return "unmap each mapping when it is done with, at its whole length";
    case v1::Cause::REMEDY_JOIN_THREADS:
      return "let each thread end, and join or detach it: until then it keeps its stack";
    case v1::Cause::REMEDY_CLOSE_SHARED:
      return "unmap each shared segment and close its descriptor: either one keeps all of it";
    case v1::Cause::REMEDY_UNLINK_SHARED:
      return "unlink each file in /dev/shm (shm_unlink): it outlives the process";
    case v1::Cause::REMEDY_REMOVE_SEGMENTS:
      return "remove each System V segment (shmctl with IPC_RMID): it outlives the process";
    case v1::Cause::REMEDY_CLONE_TENSORS:
      return "keep a clone() of a worker's tensor and drop the original, which holds a segment and a descriptor";
    case v1::Cause::REMEDY_ARENA_MAX:
      return "start it with MALLOC_ARENA_MAX=2, so that threads reuse each other's free space";
    case v1::Cause::REMEDY_MMAP_THRESHOLD:
      return "start it with MALLOC_MMAP_THRESHOLD_=65536, so that large blocks go back to the kernel when freed";
    case v1::Cause::REMEDY_MALLOC_TRIM:
      return R"(call malloc_trim(0) now and then; in Python, ctypes.CDLL("libc.so.6").malloc_trim(0))";
    case v1::Cause::REMEDY_OTHER_ALLOCATOR:
      return "preload an allocator that keeps sizes apart, such as jemalloc: LD_PRELOAD=libjemalloc.so.2";
    case v1::Cause::REMEDY_ARRAYS_FOR_OBJECTS:
      return "hold the data in a NumPy array or another flat buffer: reading a Python object writes its reference "
             "count";
    case v1::Cause::REMEDY_WRITE_APART:
      return "keep what the workers write apart from what they only read: one byte written copies a page";
    default:
      return "";
  }
}

std::vector<std::string> remedies_of(const v1::Report& report) {
  std::vector<std::string> steps;
  for (const v1::Cause& cause : report.causes()) {
    if (cause.share() < kShareWorthARemedy) continue;
    for (const auto [place, remedy] : std::views::enumerate(cause.remedies())) {
      const bool is_alternative = place > 0 && cause.kind() == v1::Cause::KIND_FRAGMENTATION;
      const std::string text = remedy_text(static_cast<v1::Cause::Remedy>(remedy));
      if (!text.empty()) steps.push_back(is_alternative ? "or " + text : text);
    }
  }
  return steps;
}

}  // namespace

std::vector<std::string> next_steps(const v1::Report& report) {
  std::vector<std::string> steps;
  const bool named = report.verdict() == v1::VERDICT_LEAK && !report.findings().empty();
  if (named) {
    const v1::Frame& line = report.findings(0).line();
    const bool fills = report.findings(0).cause() == v1::Cause::KIND_PAGE_FAULTS;
    steps.push_back(
        fills ? std::format("see what {} appends to: one large block keeps filling", short_place(line))
              : std::format("follow what {} allocates: something keeps it, or nothing frees it", short_place(line)));
    if (line.file().empty()) steps.emplace_back("for a line number, build that code with -g or install its debug file");
  }
  steps.append_range(remedies_of(report));
  if (report.verdict() == v1::VERDICT_FRAGMENTATION && has_account(report.memory())) {
    steps.emplace_back("no line is at fault: allocate fewer distinct sizes, as by padding batches to a few shapes");
    if (std::ranges::contains(report.accounts(), std::string_view("PyTorch"), &v1::Account::allocator)) {
      steps.emplace_back("or set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True");
    }
  }
  if (auto advice = post_mortem_advice(report); !advice.empty()) steps.push_back(std::move(advice));
  if (report.process().ended()) return steps;

  const auto& members = report.job().members();
  const auto other = std::ranges::find_if(members, [&](const v1::Member& member) {
    return member.verdict() == v1::VERDICT_LEAK && member.pid() != report.process().pid();
  });
  if (!named && other != members.end()) {
    steps.push_back(std::format("another process of this job leaks: 'leakctl report {}'", other->pid()));
  }
  if (report.exhaustion().limit() == "vm.max_map_count" && !is_growth(report.verdict())) {
    steps.emplace_back("it keeps mappings that hold no memory, and mmap fails at the limit: see /proc/PID/maps");
  }
  const bool undecided = report.verdict() == v1::VERDICT_UNKNOWN || report.verdict() == v1::VERDICT_GROWING;
  const bool capturable = !has_account(report.memory());  // the others are probed all the time
  if (capturable && (undecided || (named && report.unexplained_share() >= kShareWorthAnotherLook))) {
    steps.push_back(capture_advice(report));
  }
  return steps;
}

}  // namespace leakd::client
