#include "tests/bench/trend/series.h"

#include <algorithm>
#include <cmath>

namespace leakd::simulation {
namespace {

constexpr double kKiB = 1024;
constexpr double kMiB = 1024 * kKiB;
constexpr double kGiB = 1024 * kMiB;
constexpr double kHour = 3600;
constexpr double kDay = 24 * kHour;

// How long a claim may outlast growth of this duration.
double grace(double duration) { return std::max(40.0, 0.4 * duration); }

}  // namespace

Series::Series(uint64_t seed, double longest)
    : shape(static_cast<Shape>(seed % kShapeNames.size())),
      random_(seed),
      base_(log_uniform(300 * kMiB, 30 * kGiB)),
      warm_up_(uniform(0.5, 20)),
      noise_(static_cast<Noise>(random_() % 3)),
      noise_bytes_(chance(0.15) ? 0 : log_uniform(16 * kKiB, 32 * kMiB)),
      noise_time_(log_uniform(2, noise_ == Noise::kWandering ? 900 : 20)) {
  end = log_uniform(900, longest);
  first_seen = chance(0.6) ? uniform(0, 1) : log_uniform(5, end / 20);
  leaks(shape) ? plan_leak() : plan_healthy();
}

double Series::log_uniform(double low, double high) { return std::exp(uniform(std::log(low), std::log(high))); }

void Series::plan_healthy() {
  const double bytes = log_uniform(20 * kMiB, 8 * kGiB);
  const double start = chance(0.6) ? warm_up_ : uniform(warm_up_, end / 3);
  const double duration = log_uniform(40, end / 4);
  // A plateau shows no sooner than the growth would have risen clear of the noise.
  const auto excuse = [&](double until) {
    excused_from = start;
    excused_until = until + 10 * noise_bytes_ * duration / bytes;
  };
  switch (shape) {
    case Shape::kSawtooth:
      return plan_sawtooth(log_uniform(3, std::min(end / 5, 4 * kHour)), bytes);
    case Shape::kSpikes:
      return plan_spikes(log_uniform(30, end / 5));
    case Shape::kJumps:
      rises_.push_back({uniform(warm_up_, end / 2), log_uniform(0.01, 10), bytes});
      if (chance(0.5)) rises_.push_back({uniform(end / 2 + 10, end), log_uniform(0.01, 10), bytes * uniform(0.3, 3)});
      return;
    case Shape::kPlateau:
      rises_.push_back({start, duration, bytes});
      return excuse(start + duration + grace(duration));
    case Shape::kSaturation: {
      // A cache of random keys fills ever more slowly. It is excused while it gains 1 KiB a second.
      saturation_bytes_ = bytes;
      saturation_time_ = duration / 4;
      const double filling = saturation_time_ * std::log(bytes / saturation_time_ / kKiB);
      excused_until = filling + grace(filling);
      return;
    }
    case Shape::kEndedStairs: {
      const int steps = static_cast<int>(uniform(4, 20));
      plan_steps(start, start + duration, duration / steps, bytes / steps, 0.01);
      return excuse(start + duration + std::max(grace(duration), 3 * duration / steps));
    }
    default:
      return;
  }
}

void Series::plan_leak() {
  const bool slow = shape == Shape::kSlowLeakUnderSawtooth;
  if (slow) {
    end = uniform(3 * kDay, 7 * kDay);
    noise_bytes_ = std::min(noise_bytes_, log_uniform(kMiB, 6 * kMiB));
  }
  leak_onset = shape == Shape::kLateLeak ? uniform(0.1, 0.5) * end : warm_up_;
  const double duration = end - leak_onset;
  const double least = 3 * std::max({40 * noise_bytes_, 64 * kMiB, duration * 2 * kMiB / kHour});
  const double total = slow ? duration * 10 * kMiB / kHour : least * log_uniform(1, 30);
  const double period = log_uniform(2.5, std::min((duration / 3 - first_seen) / 6, 4 * kHour));
  const double step = total * period / duration;
  limit = base_ + total;
  // The limit is where the plan reaches at `end`. The leak goes on, as noise decides the very moment.
  end += duration / 2;

  switch (shape) {
    case Shape::kStairs:
      return plan_steps(leak_onset + period, end, period, step, 0.01);
    case Shape::kBursts:
      return plan_steps(leak_onset + period, end, period, step, period * uniform(0.05, 0.3));
    case Shape::kRandomStairs:
      // Chance needs more steps to show a rate: at least 60 in the first third.
      for (double time = leak_onset; time < end;) {
        time += std::exponential_distribution(10 / period)(random_);
        rises_.push_back({time, 0, step / 10});
      }
      return;
    case Shape::kUnevenLeak:
      for (int phase = 0; leak_onset + phase * period / 2 < end; ++phase) {
        rises_.push_back({leak_onset + phase * period / 2, period / 2, step / 2 * uniform(0.4, 1.6)});
      }
      return;
    case Shape::kLeakWithSpikes:
      plan_spikes(std::max(30.0, period / 2));
      break;
    case Shape::kLeakUnderSawtooth:
      plan_sawtooth(period, total * log_uniform(0.01, 2));
      break;
    case Shape::kSlowLeakUnderSawtooth:
      plan_sawtooth(log_uniform(10, 3 * kHour), 2 * kGiB);
      break;
    default:
      break;
  }
  limit += tooth_.height + spike_.height;
  rises_.push_back({leak_onset, 1.5 * duration, 1.5 * total});
}

void Series::plan_sawtooth(double period, double height) {
  tooth_.period = period;
  tooth_.height = height;
  tooth_.shape = chance(0.7) ? 1 : uniform(0.4, 1.5);
  start_tooth(warm_up_);
  while (tooth_.end <= first_seen) start_tooth(tooth_.end);
  // Until the first drop, a long tooth is a leak to any observer.
  if (tooth_.end - tooth_.start > 25) excused_until = tooth_.end + grace(0);
}

void Series::plan_spikes(double interval) {
  spike_.interval = interval;
  spike_.height = log_uniform(10 * kMiB, 4 * kGiB);
}

void Series::plan_steps(double start, double stop, double period, double bytes, double duration) {
  while (start < stop) {
    rises_.push_back({start, duration, bytes * uniform(0.9, 1.1)});
    start += period * uniform(0.9, 1.1);
  }
}

void Series::start_tooth(double time) {
  tooth_.start = time;
  tooth_.end = time + tooth_.period * uniform(0.9, 1.1);
  tooth_.this_height = tooth_.height * uniform(0.97, 1);
}

double Series::bytes_at(double time) {
  double bytes = base_ * std::min(time / warm_up_, 1.0) + rises_at(time) + noise_at(time);
  if (tooth_.period > 0) bytes += sawtooth_at(time);
  if (spike_.interval > 0) bytes += spike_at(time);
  if (saturation_bytes_ > 0) bytes -= saturation_bytes_ * std::expm1(-time / saturation_time_);
  time_ = time;
  return std::max(std::floor(bytes / (4 * kKiB)), 1.0) * 4 * kKiB;
}

double Series::rises_at(double time) {
  for (; next_rise_ < rises_.size() && rises_[next_rise_].start < time; ++next_rise_) {
    const Rise& rise = rises_[next_rise_];
    if (time < rise.start + rise.duration) return risen_ + rise.bytes * (time - rise.start) / rise.duration;
    risen_ += rise.bytes;
  }
  return risen_;
}

double Series::sawtooth_at(double time) {
  while (time >= tooth_.end) start_tooth(tooth_.end);
  const double phase = std::max(time - tooth_.start, 0.0) / (tooth_.end - tooth_.start);
  return tooth_.this_height * (tooth_.shape == 1 ? phase : std::pow(phase, tooth_.shape));
}

double Series::spike_at(double time) {
  while (time >= spike_.end) {
    spike_.start = spike_.end + std::exponential_distribution(1 / spike_.interval)(random_);
    spike_.end = spike_.start + log_uniform(1, 20);
    spike_.this_height = spike_.height * uniform(0.9, 1);
  }
  return time >= spike_.start ? spike_.this_height : 0;
}

double Series::noise_at(double time) {
  if (noise_bytes_ == 0) return 0;
  const double kept = noise_ == Noise::kWhite ? 0 : std::exp((time_ - time) / noise_time_);
  if (noise_ != Noise::kTrimmed) {
    noise_state_ = kept * noise_state_ + std::sqrt(1 - kept * kept) * normal_(random_);
  } else if (!chance(kept)) {
    noise_state_ = chance(0.5) ? 0 : uniform(0, 3);
  }
  return noise_bytes_ * noise_state_;
}

}  // namespace leakd::simulation
