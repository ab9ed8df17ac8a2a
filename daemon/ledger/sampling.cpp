#include "daemon/ledger/sampling.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

namespace leakd {
namespace {

constexpr double kFirstInterval = 32 << 10;
constexpr double kLeastChance = 1e-6;
constexpr double kShareOfWallTime = 0.003;
constexpr double kShareOfTrapTime = 0.008;
constexpr double kFavouredShareOfTrapTime = 0.06;
constexpr Seconds kBurstMemory{0.5};
constexpr double kEnoughLiveSamples = 2048;  // in one class: the error is then about 2%
constexpr Seconds kTemporary{0.3};
constexpr double kKeptBytes = 16 << 10;

bool is_kept(const Block& block, Seconds now) { return now - Seconds(block.born) > kTemporary; }

// A single heavy sample is not enough.
bool may_be_leak(const Estimate& kept) { return kept.bytes >= std::max(kKeptBytes, 1.2 * std::sqrt(kept.variance)); }

ClassSet classes_that_keep(const Ledger& ledger, Seconds now) {
  std::array<Estimate, SIZE_CLASSES> kept{};
  for (const auto& [address, block] : ledger.blocks()) {
    if (is_kept(block, now)) kept[block.size_class].add(block);
  }
  ClassSet classes;
  for (const auto [size_class, held] : std::views::enumerate(kept)) classes[size_class] = may_be_leak(held);
  return classes;
}

}  // namespace

Chances chances_at_interval(double interval) {
  Chances chances;
  for (uint32_t size_class = 0; size_class < SIZE_CLASSES; ++size_class) {
    chances[size_class] =
        std::max(kLeastChance, -std::expm1(-static_cast<double>(size_class_bytes(size_class)) / interval));
  }
  return chances;
}

Seconds cost_of_samples(double samples, double stack_bytes) { return Seconds(1e-6 * samples + 0.15e-9 * stack_bytes); }

bool worth_counting_small_blocks(const Ledger& ledger, Seconds now) {
  Estimate kept;
  for (const auto& [address, block] : ledger.blocks()) {
    if (is_small_class(block.size_class) != 0 && is_kept(block, now)) kept.add(block);
  }
  return may_be_leak(kept);
}

AdaptiveSampling::AdaptiveSampling(size_t ledger_capacity, const ClassSet& favoured)
    : ledger_capacity_(ledger_capacity),
      favoured_(favoured),
      chances_(chances_at_interval(kFirstInterval)),
      sample_cost_(cost_of_samples(1, 4096)) {}

void AdaptiveSampling::note_sample(uint32_t drawn_class, double weight, size_t stack_bytes) {
  calls_[drawn_class] += weight;
  sample_cost_ += (cost_of_samples(1, static_cast<double>(stack_bytes)) - sample_cost_) / 64;
}

// Equal parts, and what the quiet classes leave goes to the busy ones.
void AdaptiveSampling::split(const ClassSet& classes, double samples_per_second) {
  auto members = std::views::iota(0UZ, classes.size()) |
                 std::views::filter([&](size_t size_class) { return classes[size_class]; }) |
                 std::ranges::to<std::vector>();
  std::ranges::sort(members, {}, [&](size_t size_class) { return calls_per_second_[size_class]; });
  for (const auto [served, size_class] : std::views::enumerate(members)) {
    const double calls = calls_per_second_[size_class];
    const double samples = std::min(calls, samples_per_second / static_cast<double>(std::ssize(members) - served));
    samples_per_second -= samples;
    // A class may look quiet only because it was seldom sampled, so its chance rises in steps.
    chances_[size_class] = std::min(calls > 0 ? samples / calls : 1, 8 * chances_[size_class]);
  }
}

void AdaptiveSampling::update(const Ledger& ledger, Seconds now, Seconds elapsed, Seconds trap_time) {
  const double remembered = std::exp(-elapsed / kBurstMemory);
  for (auto [calls, rate] : std::views::zip(calls_, calls_per_second_)) {
    const double seen = std::exchange(calls, 0) / elapsed.count();
    rate = std::lerp(seen, rate, seen > rate ? remembered / 2 : remembered);
  }
  const ClassSet favoured = favoured_ | classes_that_keep(ledger, now);
  const double trap_share = trap_time / elapsed;
  split(~favoured, (kShareOfWallTime + kShareOfTrapTime * trap_share) / sample_cost_.count());
  split(favoured, (kShareOfWallTime + kFavouredShareOfTrapTime * trap_share) / sample_cost_.count());

  // More samples of what is already well measured would only fill the ledger.
  std::array<double, SIZE_CLASSES> live_samples{};
  for (const auto& [address, block] : ledger.blocks()) ++live_samples[block.size_class];
  const double room = 1 - static_cast<double>(ledger.blocks().size()) / static_cast<double>(ledger_capacity_);
  const double ceiling = std::pow(std::clamp(2 * room, 0.0, 1.0), 6);
  for (auto [chance, live] : std::views::zip(chances_, live_samples)) {
    const double enough = std::pow(kEnoughLiveSamples / std::max(live, kEnoughLiveSamples), 2);
    chance = std::max(kLeastChance, std::min({chance, enough, ceiling}));
  }
}

}  // namespace leakd
