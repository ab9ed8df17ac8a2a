#pragma once

#include "daemon/diagnose/quick_trend.h"
#include "daemon/engine/analyst.h"
#include "daemon/engine/cause_study.h"
#include "daemon/engine/sampled.h"
#include "daemon/trace/sampler_recorder.h"

namespace leakd {

// Reaches a verdict on one sampled program, and names the lines that hold its memory. It may be slow. For one thread.
class LifeStudy {
 public:
  // All three must outlive it.
  LifeStudy(const Program& program, const SamplerRecorder& recorder, const Tracing& tracing, Seconds born);

  // Call it about twice a second. `turn` is set while it may study the causes beyond the heap.
  void advance(const TrendSettings& settings, std::optional<CauseOptions> turn, SamplerFindings& findings);
  // Once the program has ended.
  void close(SamplerFindings& findings);

  // The lines that have grown in a pool since `from`. Null until another look is due.
  std::shared_ptr<const CaptureResult> look_at_pool(uint64_t pool, Seconds from);

 private:
  std::shared_ptr<CaptureResult> look_back(Analyst& analyst, uint64_t pool, Seconds from);
  void file_result(std::shared_ptr<CaptureResult> of_heap, Seconds now);
  void end_study_if_done(Seconds now);
  void judge(Seconds now, SamplerFindings& findings);
  void describe(SamplerFindings& findings);

  const Program& program_;
  const SamplerRecorder& recorder_;
  const Tracing& tracing_;
  const std::chrono::system_clock::time_point began_by_wall_clock_ = std::chrono::system_clock::now();
  Analyst analyst_;
  std::optional<Analyst> pool_analyst_;
  Profiler profiler_{analyst_.names()};
  QuickTrend trend_;
  CaseFile case_file_;
  // Of what is not the heap's. It costs other processes a little, so it comes and goes as captures do.
  std::unique_ptr<CauseStudy> study_;
  std::optional<CauseOptions> turn_;
  bool wants_study_ = false;
  CapturePlan study_plan_;
  Seconds study_began_{};
  Seconds heap_last_sufficed_{};
  std::map<uint64_t, Seconds> looks_due_;  // by pool
  Seconds description_due_{};
  std::shared_ptr<const SamplerFindings::Blame> last_blame_;
  Seconds last_blamed_{};
};

}  // namespace leakd
