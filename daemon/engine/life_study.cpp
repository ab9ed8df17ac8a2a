#include "daemon/engine/life_study.h"

#include <algorithm>
#include <ranges>

#include "common/clock.h"
#include "daemon/engine/holdings.h"
#include "daemon/engine/look_back.h"

namespace leakd {
namespace {

constexpr double kLooksPerLookBack = 24;
constexpr Seconds kShortestSampledLookBack{10};
constexpr Seconds kFirstDescriptions{1};
constexpr Seconds kRarestDescriptions{30};
constexpr Seconds kLongestWindingUp{10};
constexpr Seconds kHeapsHeadStart{3};
constexpr Seconds kShortestStudy{6};
constexpr double kHeapSuffices = 0.85;  // of the growth; the samples have their error

}  // namespace

LifeStudy::LifeStudy(const Program& program, const SamplerRecorder& recorder, const Tracing& tracing, Seconds born)
    : program_(program), recorder_(recorder), tracing_(tracing), analyst_(program, SUBJECT_HEAP), trend_(born) {
  analyst_.begin();
}

std::shared_ptr<CaptureResult> LifeStudy::look_back(Analyst& analyst, uint64_t pool, Seconds from) {
  const Seconds now = monotonic_now();
  if (now < looks_due_[pool]) return nullptr;
  looks_due_[pool] = now + std::min((now - from) / kLooksPerLookBack, study_ ? kShortestStudy / 4 : Seconds::max());
  const Recording recording = recorder_.inspect([&](const SampledLife& life) -> Recording {
    const auto ledger = life.ledgers.find(pool);
    if (ledger == life.ledgers.end()) return {};
    auto evidence = std::make_shared<Evidence>(ledger->second.look_back(from - recorder_.began()));
    absl::erase_if(evidence->holdings, [&](const auto& holding) { return life.is_doubtful(holding.first); });
    // What was lost has been made good from the library's table.
    return {.effort = {.elapsed = life.effort.elapsed, .cost = life.effort.cost},
            .whole_stack_share = life.whole_stack_share,
            .evidence = std::move(evidence)};
  });
  return std::make_shared<CaptureResult>(analyst.analyse(recording));
}

std::shared_ptr<const CaptureResult> LifeStudy::look_at_pool(uint64_t pool, Seconds from) {
  if (!pool_analyst_) pool_analyst_.emplace(program_, SUBJECT_POOL).begin();
  return look_back(*pool_analyst_, pool, from);
}

void LifeStudy::file_result(std::shared_ptr<CaptureResult> of_heap, Seconds now) {
  const Trend& trend = trend_.trend();
  const bool suffices = of_heap->explained_bytes_per_second() >= kHeapSuffices * trend.bytes_per_second;
  if (suffices) heap_last_sufficed_ = now;
  const auto plan = case_file_.next_capture(now, trend, false);
  wants_study_ = plan && !suffices;
  if (!study_ && turn_ && plan && now - heap_last_sufficed_ > kHeapsHeadStart) {
    turn_->calls_at_once = turn_->patient = plan->timed_to_step;
    study_ = CauseStudy::start(program_.target, tracing_, *turn_).value_or(nullptr);
    study_plan_ = *plan;
    study_began_ = now;
    if (!study_) case_file_.capture_ended(now, true, plan->speculative);
  }
  if (study_) study_->add_to(*of_heap);
  // The heap alone cannot refute what a study has found.
  const Explanation* accepted = case_file_.own_explanation();
  const bool needed_study = accepted != nullptr && !accepted->capture->diagnoses.empty();
  if (study_ || suffices || !needed_study) case_file_.add_result(std::move(of_heap), true);
}

void LifeStudy::end_study_if_done(Seconds now) {
  const Seconds lasted = now - study_began_;
  const bool found = case_file_.latest_explains() && lasted >= kShortestStudy;
  if (!found && trend_.trend().suspected && lasted < study_plan_.duration && !study_->ended()) return;
  study_.reset();
  wants_study_ = false;
  case_file_.capture_ended(now, false, trend_.trend().direction != Direction::kGrowing);
}

void LifeStudy::judge(Seconds now, SamplerFindings& findings) {
  const Trend& trend = trend_.trend();
  if (!trend.suspected) {
    heap_last_sufficed_ = now;
    wants_study_ = false;
  } else if (auto result = look_back(analyst_, 0, start_of_look_back(trend, now, kShortestSampledLookBack))) {
    file_result(std::move(result), now);
  }
  case_file_.review(monotonic_now(), trend);
  if (study_) end_study_if_done(now);
  findings.wants_study = wants_study_ || study_;
  Conclusion conclusion = case_file_.conclude(trend);
  findings.blame.reset();
  if (conclusion.verdict <= Verdict::kGrowing) return;
  if (!last_blame_) description_due_ = {};
  findings.blame = last_blame_ = std::make_shared<SamplerFindings::Blame>(trend, std::move(conclusion));
  last_blamed_ = now;
}

void LifeStudy::describe(SamplerFindings& findings) {
  const Seconds now = monotonic_now() - recorder_.began();
  description_due_ = monotonic_now() + std::clamp(now / 8, kFirstDescriptions, kRarestDescriptions);
  absl::flat_hash_set<StackId> doubtful;
  const auto [live, peak, outline] = recorder_.inspect([&](const SampledLife& life) {
    for (const StackId stack : life.votes | std::views::keys) {
      if (life.is_doubtful(stack)) doubtful.insert(stack);
    }
    const LifeLedger& heap = life.ledgers.at(0);
    return std::tuple(heap.stock(now), heap.peak(), heap.outline(Profiler::kMostMoments));
  });
  findings.live = std::make_shared<Holdings>(name_holders(live, analyst_.names(), doubtful));
  if (!findings.peak || findings.peak->time != peak.time || findings.peak->total.bytes != peak.total.bytes) {
    findings.peak = std::make_shared<Holdings>(name_holders(peak, analyst_.names(), doubtful));
  }

  // So that the profile shows which stacks grow.
  Ranking ranking;
  if (findings.blame) {
    const Seconds from = start_of_look_back(findings.blame->trend, last_blamed_, kShortestSampledLookBack);
    ranking = rank(recorder_.inspect(
                       [&](const SampledLife& life) { return life.ledgers.at(0).look_back(from - recorder_.began()); }),
                   [&](StackId stack) { return analyst_.names().place_of(stack); });
  }
  findings.profile = profiler_.profile(outline, ranking, began_by_wall_clock_);
  findings.notes = program_.modules.problems();
}

void LifeStudy::advance(const TrendSettings& settings, std::optional<CauseOptions> turn, SamplerFindings& findings) {
  turn_ = std::move(turn);
  recorder_.inspect([&](const SampledLife& life) {
    findings.problem = life.problem;
    findings.samples = life.effort.samples;
    findings.cost = life.effort.cost;
    findings.pools.assign_range(life.ledgers | std::views::keys);
  });
  findings.probed = findings.problem.empty();
  const Seconds now = monotonic_now();
  const uint64_t bytes = program_.target.memory_bytes().value_or(0);
  if (bytes == 0) return;
  trend_.observe(now, bytes, settings);
  judge(now, findings);
  if (now >= description_due_) describe(findings);
}

// A job that ends in good order frees its leak on the way out.
void LifeStudy::close(SamplerFindings& findings) {
  if (monotonic_now() - last_blamed_ < kLongestWindingUp) findings.blame = last_blame_;
  describe(findings);
}

}  // namespace leakd
