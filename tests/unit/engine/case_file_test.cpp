#include "daemon/engine/case_file.h"

#include <gtest/gtest.h>

namespace leakd {
namespace {

using namespace std::chrono_literals;

constexpr double kRate = 1e6;

Finding line_growing(uint32_t line, double rate, bool repeated = true) {
  return {
      .bytes_per_second = rate, .repeated = repeated, .paths = {{rate, {.head = Frame{.file = "a.c", .line = line}}}}};
}

CaptureResult result_at(Seconds now, std::vector<Finding> findings, double resident_rate = kRate) {
  return {.as_of = now,
          .span = 6s,
          .findings = std::move(findings),
          .resident_bytes_per_second = resident_rate,
          .resident_keeps_rising = resident_rate > 0};
}

Trend growing(double rate = kRate) {
  return {.direction = Direction::kGrowing, .suspected = true, .bytes_per_second = rate, .low = rate, .high = rate};
}

Trend suspected() {
  Trend trend = growing();
  trend.direction = Direction::kUnknown;
  return trend;
}

class Case : public testing::Test {
 protected:
  Conclusion after(CaptureResult result, const Trend& trend, bool automatic = true) {
    const Seconds now = result.as_of;
    file_.add_result(std::make_shared<CaptureResult>(std::move(result)), automatic);
    file_.review(now, trend);
    file_.capture_ended(now, false, trend.direction != Direction::kGrowing);
    return file_.conclude(trend);
  }

  Conclusion at(Seconds now, const Trend& trend) {
    file_.review(now, trend);
    return file_.conclude(trend);
  }

  static uint32_t blamed(const Conclusion& conclusion) {
    return conclusion.leaking_line() != nullptr ? conclusion.leaking_line()->line : 0;
  }

  CaseFile file_;
};

TEST_F(Case, TakesSharesFromTheCaptureAndTheRateFromTheWatch) {
  CaptureResult slowed = result_at(30s, {line_growing(7, 0.15 * kRate), line_growing(9, 0.05 * kRate)}, 0.2 * kRate);
  slowed.cost_share = 0.8;
  const Conclusion conclusion = after(slowed, growing());
  ASSERT_EQ(blamed(conclusion), 7);
  EXPECT_EQ(conclusion.bytes_per_second, kRate);
  EXPECT_DOUBLE_EQ(conclusion.explanation->causes[0].share, 0.75);
}

TEST_F(Case, CausesAddUpWithWhatHasNoLine) {
  CaptureResult result = result_at(30s, {line_growing(7, 0.4 * kRate), line_growing(9, 0.2 * kRate)});
  result.findings[1].cause = CauseKind::kMappings;
  result.diagnoses = {{CauseKind::kFragmentation, 0.3 * kRate}};
  const Conclusion conclusion = after(result, growing());
  ASSERT_EQ(blamed(conclusion), 7);
  EXPECT_DOUBLE_EQ(conclusion.explanation->share_of(CauseKind::kMappings), 0.2);
  EXPECT_DOUBLE_EQ(conclusion.explanation->share_of(CauseKind::kFragmentation), 0.3);
  EXPECT_NEAR(conclusion.explanation->unexplained_share(), 0.1, 1e-9);
}

TEST_F(Case, ASliverOfALineDoesNotTakeTheBlameForFragmentation) {
  CaptureResult result = result_at(30s, {line_growing(7, 0.05 * kRate)});
  result.diagnoses = {{CauseKind::kFragmentation, 0.9 * kRate}};
  const Conclusion conclusion = after(result, growing());
  EXPECT_EQ(conclusion.verdict, Verdict::kFragmentation);
  EXPECT_EQ(blamed(conclusion), 0);
}

TEST_F(Case, PageFaultsAloneNameNoLeak) {
  CaptureResult result = result_at(30s, {line_growing(7, kRate)});
  result.findings[0].cause = CauseKind::kPageFaults;
  EXPECT_EQ(after(result, growing()).verdict, Verdict::kGrowing);
}

TEST_F(Case, AllowsForAJobThatProbesSlowFarMoreOnABusyMachine) {
  CaptureResult starved = result_at(30s, {line_growing(7, 0.1 * kRate)}, 0.1 * kRate);
  starved.cost_share = 0.23;
  EXPECT_EQ(blamed(after(starved, growing())), 7);
}

TEST_F(Case, BlamesNoLineThatExplainsLittle) {
  const Conclusion conclusion = after(result_at(30s, {line_growing(7, 0.3 * kRate)}), growing());
  EXPECT_EQ(conclusion.verdict, Verdict::kGrowing);
  EXPECT_DOUBLE_EQ(conclusion.explanation->unexplained_share(), 0.7);
}

TEST_F(Case, BlamesNoAmbiguousLine) {
  Finding finding = line_growing(7, kRate);
  finding.ambiguous = true;
  EXPECT_EQ(after(result_at(30s, {finding}), growing()).verdict, Verdict::kGrowing);
}

TEST_F(Case, PassesOverWhatGrowsFasterThanTheTroughs) {
  EXPECT_EQ(blamed(after(result_at(30s, {line_growing(3, 10 * kRate), line_growing(7, kRate)}, 11 * kRate), growing())),
            7);
}

TEST_F(Case, WaitsForTheDropOfAToothThatRisesLikeTheLeak) {
  Trend trend = growing();
  trend.peak_above_floor = 30 * kRate;
  const auto flank = result_at(30s, {line_growing(3, 1.2 * kRate), line_growing(7, kRate)}, 2.2 * kRate);
  EXPECT_EQ(after(flank, trend).verdict, Verdict::kGrowing);
}

TEST_F(Case, AcceptsOneStepOnlyWhereTheWatchHasSeenSteps) {
  CaptureResult one_step = result_at(60s, {line_growing(7, 2 * kRate, false)}, 2 * kRate);
  one_step.span = 10s;
  EXPECT_EQ(after(one_step, growing()).verdict, Verdict::kGrowing);
  Trend stairs = growing();
  stairs.step_period = 20s;
  stairs.next_step = 61s;
  EXPECT_EQ(at(61s, stairs).verdict, Verdict::kGrowing) << "the last step was before the capture";
  stairs.next_step = 77s;
  EXPECT_EQ(blamed(at(61s, stairs)), 7);
}

TEST_F(Case, TakesNoFlankOfAToothForAStep) {
  Trend trend = growing();
  trend.step_period = 20s;
  trend.next_step = 77s;
  trend.given_back = 80 * kRate;
  EXPECT_EQ(after(result_at(60s, {line_growing(3, 4 * kRate)}, 5 * kRate), trend).verdict, Verdict::kGrowing);
  EXPECT_EQ(after(result_at(61s, {line_growing(3, 4 * kRate, false)}, 5 * kRate), trend).verdict, Verdict::kGrowing);
  EXPECT_EQ(blamed(after(result_at(62s, {line_growing(3, 4 * kRate), line_growing(7, kRate)}, 5 * kRate), trend)), 7);
}

TEST_F(Case, BlamesNoToothThatLiesInHolesOfTheHeap) {
  Trend stairs = growing();
  stairs.step_period = 8s;
  stairs.next_step = 66s;
  EXPECT_EQ(after(result_at(60s, {line_growing(3, 3.5 * kRate)}), stairs).verdict, Verdict::kGrowing);
  EXPECT_EQ(after(result_at(61s, {line_growing(3, 1.3 * kRate), line_growing(7, kRate)}), stairs).verdict,
            Verdict::kGrowing);
  EXPECT_EQ(blamed(after(result_at(62s, {line_growing(3, 3.5 * kRate), line_growing(7, kRate)}), stairs)), 7);
}

TEST_F(Case, DoesNotBlameWhatGrewBeforeGrowthWasCertain) {
  EXPECT_EQ(after(result_at(15s, {line_growing(3, kRate)}), suspected()).verdict, Verdict::kUnknown);
  EXPECT_EQ(at(30s, growing()).verdict, Verdict::kGrowing);
  EXPECT_TRUE(file_.next_capture(30s, growing(), false));
}

TEST_F(Case, WithdrawsTheLineWhenGrowthStopsOrChanges) {
  ASSERT_EQ(blamed(after(result_at(30s, {line_growing(7, kRate)}), growing())), 7);
  EXPECT_EQ(at(40s, {.direction = Direction::kSteady}).verdict, Verdict::kSteady);
  EXPECT_EQ(blamed(at(41s, growing())), 7);
  EXPECT_EQ(at(50s, growing(10 * kRate)).verdict, Verdict::kGrowing);
}

TEST_F(Case, ChecksAnAcceptedLineAgain) {
  after(result_at(30s, {line_growing(7, kRate)}), growing());
  EXPECT_FALSE(file_.next_capture(60s, growing(), true));
  EXPECT_TRUE(file_.next_capture(200s, growing(), false));
  CaptureResult longer = result_at(230s, {line_growing(7, 0.02 * kRate)});
  longer.span = 20s;
  EXPECT_EQ(after(longer, growing()).verdict, Verdict::kGrowing);
}

TEST_F(Case, KeepsATwinsLineOnlyWhileTheTwinDoes) {
  ASSERT_TRUE(
      file_.adopt(explain(std::make_shared<CaptureResult>(result_at(30s, {line_growing(7, kRate)})), growing()), 41));
  EXPECT_EQ(at(31s, growing()).twin, 41);
  file_.twin_retracted(42);
  EXPECT_EQ(blamed(at(32s, growing())), 7);
  file_.twin_retracted(41);
  EXPECT_EQ(at(33s, growing()).verdict, Verdict::kGrowing);
}

TEST_F(Case, RestsLongerAfterEachFruitlessCaptureUnlessUrgent) {
  for (int count = 0; count < 5; ++count) after(result_at(100s, {}), growing());
  EXPECT_FALSE(file_.next_capture(400s, growing(), false));
  EXPECT_TRUE(file_.next_capture(131s, growing(), true));
  EXPECT_TRUE(file_.next_capture(3800s, growing(), false));
}

TEST_F(Case, TimesTheCaptureToTheNextStep) {
  Trend stairs = growing();
  stairs.step_period = 600s;
  stairs.next_step = 1200s;
  EXPECT_FALSE(file_.next_capture(1100s, stairs, false));
  const auto plan = file_.next_capture(1170s, stairs, false);
  ASSERT_TRUE(plan);
  EXPECT_GT(1170s + plan->duration, 1260s);
}

TEST_F(Case, LetsAManualCaptureStandAloneForAWhile) {
  EXPECT_EQ(blamed(after(result_at(10s, {line_growing(7, kRate)}), {}, false)), 7);
  EXPECT_EQ(at(600s, {.direction = Direction::kSteady}).verdict, Verdict::kSteady);
}

TEST_F(Case, KnowsAToothInAManualCaptureFromTheWatch) {
  const Trend sawtooth{.direction = Direction::kSteady, .peak_above_floor = 100 * kRate};
  EXPECT_EQ(after(result_at(900s, {line_growing(3, kRate)}), sawtooth, false).verdict, Verdict::kSteady);
}

}  // namespace
}  // namespace leakd
