#pragma once

#include "daemon/diagnose/quick_trend.h"
#include "daemon/engine/analyst.h"
#include "daemon/engine/sampled.h"
#include "daemon/trace/sampler_recorder.h"

namespace leakd {

// Reaches a verdict on one sampled program, and names the lines that hold its memory. It may be slow. For one thread.
class LifeStudy {
 public:
  // Both must outlive it.
  LifeStudy(const Program& program, const SamplerRecorder& recorder, Seconds born);

  // Call it about twice a second.
  void advance(const TrendSettings& settings, SamplerFindings& findings);
  // Once the program has ended.
  void close(SamplerFindings& findings);

  // The lines that have grown in a pool since `from`. Null until another look is due.
  std::shared_ptr<const CaptureResult> look_at_pool(uint64_t pool, Seconds from);

 private:
  std::shared_ptr<CaptureResult> look_back(Analyst& analyst, uint64_t pool, Seconds from);
  void judge(Seconds now, SamplerFindings& findings);
  void describe(SamplerFindings& findings);

  const Program& program_;
  const SamplerRecorder& recorder_;
  const std::chrono::system_clock::time_point began_by_wall_clock_ = std::chrono::system_clock::now();
  Analyst analyst_;
  std::optional<Analyst> pool_analyst_;
  Profiler profiler_{analyst_.names()};
  QuickTrend trend_;
  CaseFile case_file_;
  std::map<uint64_t, Seconds> looks_due_;  // by pool
  Seconds description_due_{};
  std::shared_ptr<const SamplerFindings::Blame> last_blame_;
  Seconds last_blamed_{};
};

}  // namespace leakd
