#include "daemon/engine/focus.h"

#include <tuple>

namespace leakd {
namespace {

constexpr Seconds kSoon{3600};

// A pool comes before the memory that it lies in, since a line that makes it take a new slab need not be the leak.
auto gravity_of(const Focus& focus) {
  const Seconds left = focus.time_left ? focus.time_left->left : Seconds::max();
  const bool pool = focus.account != nullptr && focus.account->key().kind == AccountKind::kPool;
  const Verdict verdict = focus.conclusion.verdict;
  return std::tuple(verdict >= Verdict::kGrowing, left < kSoon, verdict == Verdict::kLeak,
                    verdict >= Verdict::kFragmentation, pool, -left, focus.conclusion.bytes_per_second);
}

}  // namespace

Focus focus_on(const ProcessState& process, const Account* account) {
  if (const auto* blame = process.sampled.blame(); blame != nullptr && account == nullptr)
    return {nullptr, &blame->trend, blame->conclusion, process.time_left};
  if (account == nullptr)
    return {nullptr, &process.trend(), process.case_file.conclude(process.trend()), process.time_left};
  Focus focus{account, &account->trend(), account->conclude(), account->time_left()};
  const bool shares_host_limit =
      account->reading().on_host && focus.conclusion.verdict >= Verdict::kGrowing && process.time_left;
  if (shares_host_limit && (!focus.time_left || process.time_left->left < focus.time_left->left)) {
    focus.time_left = process.time_left;
  }
  return focus;
}

Focus focus_of(const ProcessState& process) {
  Focus worst = focus_on(process, nullptr);
  for (const Account& account : process.accounts.all) {
    Focus focus = focus_on(process, &account);
    if (focus.conclusion.verdict >= Verdict::kGrowing && gravity_of(focus) > gravity_of(worst))
      worst = std::move(focus);
  }
  return worst;
}

}  // namespace leakd
