#include "daemon/nvml/monitor.h"

#include <algorithm>

#include "common/clock.h"
#include "daemon/nvml/library.h"
#include "daemon/nvml/reader.h"

namespace leakd {
namespace {

constexpr Seconds kGlance{0.1};
constexpr int kPeriodsInLongestRest = 30;
// Starting NVML takes seconds on a machine with many GPUs and no persistence mode.
constexpr int kPatiencesBeforeKill = 12;
// While NVML is started anew for each reading, it should be open for only a twentieth of the time.
constexpr int kRestPerReading = 19;

}  // namespace

NvmlMonitor::NvmlMonitor(NvmlSettings settings)
    : settings_(std::move(settings)), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void NvmlMonitor::set_wanted(bool wanted) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(wanted_, wanted) != wanted) changed_.notify_all();
}

NvmlSnapshot NvmlMonitor::latest() const {
  const std::scoped_lock lock(mutex_);
  return latest_;
}

void NvmlMonitor::run(const std::stop_token& stop) {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, stop, [&] { return wanted_; });
    }
    if (stop.stop_requested()) return;
    const auto reader = NvmlReader::start(settings_.library);
    const std::string failure = reader ? keep_reading(**reader, stop) : reader.error().message;
    if (!failure.empty()) publish({.time = monotonic_now(), .problem = failure});
    // No second child is sent after one that is stuck in the driver.
    while (reader && !(*reader)->end() && !stop.stop_requested()) continue;
    if (!failure.empty()) rest(stop, settings_.period * kPeriodsInLongestRest);
  }
}

std::string NvmlMonitor::keep_reading(NvmlReader& reader, const std::stop_token& stop) {
  while (true) {
    const Seconds asked = monotonic_now();
    reader.ask();
    auto answer = reader.answer(kGlance);
    for (; answer && !*answer; answer = reader.answer(kGlance)) {
      if (!rest(stop, Seconds::zero())) return {};
      const Seconds waited = monotonic_now() - asked;
      if (waited < settings_.patience) continue;
      const char* hung = "NVML does not answer; the driver or a GPU may be hung";
      if (waited > settings_.patience * kPatiencesBeforeKill) return hung;
      publish({.time = asked, .problem = hung});
    }
    if (!answer) return answer.error().message;

    NvmlSnapshot& snapshot = **answer;
    snapshot.time = asked;
    Seconds span = settings_.period;
    if (may_have_idle_gpu(snapshot)) {
      span = std::clamp((monotonic_now() - asked) * kRestPerReading, span, span * kPeriodsInLongestRest);
    }
    publish(std::move(snapshot));
    if (!rest(stop, span)) return {};
  }
}

bool NvmlMonitor::rest(const std::stop_token& stop, Seconds span) {
  std::unique_lock lock(mutex_);
  return !changed_.wait_for(lock, stop, span, [&] { return !wanted_; }) && !stop.stop_requested();
}

void NvmlMonitor::publish(NvmlSnapshot snapshot) {
  const std::scoped_lock lock(mutex_);
  latest_ = std::move(snapshot);
}

}  // namespace leakd
