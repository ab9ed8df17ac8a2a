#include "client/text/phrases.h"

#include <array>
#include <ctime>
#include <format>

#include "client/text/frame_text.h"
#include "common/text.h"
#include "common/units.h"

namespace leakd::client {

std::string amount(uint64_t bytes) { return format_size(static_cast<double>(bytes)); }

std::string duration(double seconds) { return format_duration(Seconds{seconds}); }

std::string rate(double bytes_per_second) { return format_rate(bytes_per_second); }

std::string grouped(uint64_t number) {
  return number < 1000 ? std::to_string(number) : std::format("{},{:03}", grouped(number / 1000), number % 1000);
}

std::string percent(double share) { return share > 0 && share < 0.005 ? "<1%" : std::format("{:.0f}%", share * 100); }

std::string counted(uint64_t number, std::string_view singular, std::string_view plural) {
  if (number == 1) return std::format("1 {}", singular);
  return plural.empty() ? std::format("{} {}s", grouped(number), singular)
                        : std::format("{} {}", grouped(number), plural);
}

// Unlike std::chrono::current_zone, the C library heeds TZ and needs no zone database.
std::string local_time(int64_t unix_seconds) {
  std::tm parts{};
  localtime_r(&unix_seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T", &parts)};
}

uint64_t total_bytes(const v1::Usage& usage) {
  return usage.anonymous_bytes() + usage.shared_bytes() + usage.swapped_bytes();
}

std::string device_name(std::string_view device) {
  constexpr size_t kShortUuid = 12;
  return printable(device.starts_with("GPU-") ? device.substr(0, kShortUuid) : device);
}

std::string memory_tag(v1::Memory memory, std::string_view device) {
  const std::string place = device.empty() || device == "host" ? "" : ' ' + device_name(device);
  switch (memory) {
    case v1::MEMORY_HEAP:
      return "heap";
    case v1::MEMORY_GPU:
      return "gpu" + place;
    case v1::MEMORY_PINNED:
      return "pinned";
    case v1::MEMORY_POOL:
      return "pool" + place;
    case v1::MEMORY_MAPPING:
      return cause_tag(v1::Cause::KIND_MAPPINGS);
    case v1::MEMORY_SHARED:
      return cause_tag(v1::Cause::KIND_SHARED_MEMORY);
    default:
      return "other";
  }
}

std::string cause_tag(v1::Cause::Kind kind) {
  constexpr std::array kTags{"other", "heap", "mapping", "threads", "shared", "holes", "copies", "faults"};
  return kTags[static_cast<size_t>(kind) < kTags.size() ? kind : 0];
}

std::string finding_tag(const v1::Finding& finding) {
  return finding.cause() > v1::Cause::KIND_BLOCKS ? cause_tag(finding.cause())
                                                  : memory_tag(finding.memory(), finding.device());
}

std::string countdown(std::string_view limit, double seconds_left) {
  const bool on_memory = limit != "vm.max_map_count" && limit != "RLIMIT_NOFILE" && limit != "/dev/shm";
  return std::format("{}limit reached in {}", on_memory ? "" : std::format("{} ", limit), duration(seconds_left));
}

std::string memory_title(v1::Memory memory, std::string_view device) {
  const std::string place = device.empty() ? "" : std::format(" ({})", device_name(device));
  switch (memory) {
    case v1::MEMORY_GPU:
      return "GPU memory" + place;
    case v1::MEMORY_PINNED:
      return "pinned memory";
    case v1::MEMORY_POOL:
      return "pool memory" + place;
    default:
      return "host memory";
  }
}

bool has_account(v1::Memory memory) {
  return memory == v1::MEMORY_GPU || memory == v1::MEMORY_PINNED || memory == v1::MEMORY_POOL;
}

bool is_growth(v1::Verdict verdict) { return verdict >= v1::VERDICT_GROWING; }

std::string verdict_word(v1::Verdict verdict, const Palette& palette) {
  switch (verdict) {
    case v1::VERDICT_LEAK:
      return palette.bad("LEAK");
    case v1::VERDICT_GROWING:
      return palette.doubtful("GROWING");
    case v1::VERDICT_FRAGMENTATION:
      return palette.doubtful("FRAGMENTATION");
    case v1::VERDICT_COPY_ON_WRITE:
      return palette.doubtful("COPY_ON_WRITE");
    case v1::VERDICT_STEADY:
      return palette.good("STEADY");
    default:
      return palette.strong("UNKNOWN");
  }
}

std::string process_title(const v1::Process& process, const Palette& palette) {
  constexpr size_t kShortContainerId = 12;  // as docker ps shows it
  std::string details = std::format("pid {}", process.pid());
  if (!process.user().empty()) details += ", " + process.user();
  if (!process.slurm_job().empty()) details += ", Slurm job " + process.slurm_job();
  if (!process.pod().empty()) {
    details += ", pod " + process.pod();
  } else if (!process.container().empty()) {
    details += ", container " + process.container().substr(0, kShortContainerId);
  }
  if (process.has_rank()) details += std::format(", rank {}", process.rank());
  if (process.ended()) details += ", ended";
  return std::format("{} ({})", palette.strong(printable(process.name())), printable(details));
}

std::string suspect_summary(const v1::Suspect& suspect, const Palette& palette) {
  std::string text = process_title(suspect.process(), palette) + "  " + verdict_word(suspect.verdict(), palette);
  const bool apart = has_account(suspect.memory());
  if (apart) text += "  " + memory_title(suspect.memory(), suspect.device());
  if (suspect.bytes_per_second() > 0) text += (apart ? " " : "  ") + rate(suspect.bytes_per_second());
  if (suspect.has_seconds_left()) text += ", " + countdown(suspect.limit(), suspect.seconds_left());
  if (suspect.has_line()) text += "  " + palette.strong(short_place(suspect.line()));
  return text;
}

}  // namespace leakd::client
