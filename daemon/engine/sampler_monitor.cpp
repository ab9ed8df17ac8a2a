#include "daemon/engine/sampler_monitor.h"

#include <algorithm>

#include "common/clock.h"
#include "common/pause.h"
#include "daemon/engine/life_study.h"
#include "daemon/trace/sampler_library.h"

namespace leakd {
namespace {

// The job may be waiting for its probe, but only when it is young.
constexpr Seconds kQuickestHeaderLook{0.005};
constexpr Seconds kSlowestHeaderLook{1};
constexpr double kHeaderLooksPerAge = 100;
constexpr Seconds kTimeToLoadLibrary{2};
constexpr Seconds kStudyEvery{0.44};
constexpr uint64_t kLargeWithoutHeap = 8 << 20;

}  // namespace

SamplerMonitor::SamplerMonitor(Target process, Seconds born, Tracing tracing)
    : process_(std::move(process)),
      born_(born),
      tracing_(std::move(tracing)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

SamplerMonitor::News SamplerMonitor::exchange(Orders orders) {
  const std::scoped_lock lock(mutex_);
  orders_ = std::move(orders);
  News news = news_;
  news_.pool_lines.clear();
  return news;
}

void SamplerMonitor::publish(std::optional<SamplerFindings> findings) {
  const std::scoped_lock lock(mutex_);
  news_.findings = std::move(findings);
}

void SamplerMonitor::run(const std::stop_token& stop) {
  for (auto image = process_.reopen(); image && image->image_alive(); image = process_.reopen()) {
    publish(std::nullopt);
    SamplerFindings findings;
    const auto outcome = await_library(*image, findings, stop).and_then([&](uint64_t header) {
      return follow(*image, header, findings, stop);
    });
    if (!outcome && outcome.error().kind != Failure::kNotFound) {
      findings.problem = outcome.error().message;
      publish(findings);
    }
    if (stop.stop_requested() || image->image_alive()) break;
    born_ = monotonic_now();
    pause(kQuickestHeaderLook, stop);
  }
  const std::scoped_lock lock(mutex_);
  news_.done = true;
}

// Gives the header's address once the program is worth a probe.
Result<uint64_t> SamplerMonitor::await_library(const Target& image, SamplerFindings& findings,
                                               const std::stop_token& stop) {
  const Seconds began = monotonic_now();
  Result<uint64_t> address = find_sampler_header(image);
  while (!stop.stop_requested() && image.image_alive()) {
    const Seconds waited = monotonic_now() - began;
    if (!address && (address.error().kind != Failure::kNotFound || waited > kTimeToLoadLibrary)) return address;
    const auto header = address ? image.read<sampler_header>(*address).value_or({}) : sampler_header{};
    if (header.state != SAMPLER_STARTING) {
      findings.run = header.run;
      publish(findings);
    }
    if (header.state == SAMPLER_SANITIZED) return fail(Failure::kUnsupported, "a sanitizer owns its heap");
    if (header.state == SAMPLER_SHADOWED) {
      return fail(Failure::kUnsupported,
                  "another malloc is found before the sampler's: the program's own, or one that is earlier in "
                  "LD_PRELOAD");
    }
    const bool is_large = header.state == SAMPLER_SMALL && image.memory_bytes() >= kLargeWithoutHeap;
    if (header.state == SAMPLER_READY || is_large) return address;
    pause(std::clamp(waited / kHeaderLooksPerAge, kQuickestHeaderLook, kSlowestHeaderLook), stop);
    if (!address) address = find_sampler_header(image);
  }
  return fail(Failure::kNotFound, "it has ended");
}

Result<> SamplerMonitor::follow(const Target& image, uint64_t header, SamplerFindings& findings,
                                const std::stop_token& stop) {
  const auto opened = Program::open(image, tracing_.python_frames, SUBJECT_SAMPLER);
  if (!image.image_alive()) return {};  // what was opened may be its next program
  if (!opened) return std::unexpected(opened.error());
  Program& program = **opened;
  const auto started = unless_out_of_threads([&] { return SamplerRecorder::start(program, tracing_, header); });
  if (!started) return std::unexpected(started.error());
  SamplerRecorder& recorder = **started;
  const std::stop_callback on_stop(stop, [&] { recorder.stop(); });
  if (image.read<sampler_header>(header).value_or({}).misses_new != 0) {
    program.modules.add_problem(
        "Its allocator has an operator new of its own, whose blocks are not sampled. "
        "Preload libleakd_sampler_cxx.so in place of libleakd_sampler.so.");
  }

  LifeStudy study(program, recorder, tracing_, born_);
  for (bool ended = false; !ended;) {
    ended = recorder.wait(kStudyEvery);
    std::unique_lock lock(mutex_);
    const Orders orders = orders_;
    lock.unlock();
    study.advance(orders.trend, orders.study, findings);
    if (ended && !stop.stop_requested()) study.close(findings);
    publish(findings);
    for (const auto& [pool, from] : orders.pools) {
      auto lines = ended ? nullptr : study.look_at_pool(pool, from);
      const std::scoped_lock held(mutex_);
      if (lines) news_.pool_lines[pool] = std::move(lines);
    }
  }
  return {};
}

}  // namespace leakd
