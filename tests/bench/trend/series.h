#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <string_view>
#include <vector>

namespace leakd::simulation {

// Times are seconds that the job has run since its birth.

enum class Shape {
  kFlat,
  kSawtooth,
  kSpikes,
  kJumps,
  kPlateau,
  kSaturation,
  kEndedStairs,
  kLeak,
  kLateLeak,
  kUnevenLeak,
  kStairs,
  kRandomStairs,
  kBursts,
  kLeakWithSpikes,
  kLeakUnderSawtooth,
  kSlowLeakUnderSawtooth,
};

inline constexpr auto kShapeNames = std::to_array<std::string_view>({
    "flat",
    "sawtooth",
    "spikes",
    "one-time jumps",
    "cache that fills",
    "cache that saturates",
    "steps that end",
    "leak",
    "late leak",
    "leak at an uneven rate",
    "leak in steps",
    "leak in random steps",
    "leak in bursts",
    "leak with spikes",
    "leak under a sawtooth",
    "10 MiB/h under 2 GiB",
});

constexpr bool leaks(Shape shape) { return shape >= Shape::kLeak; }

// The memory of an invented job, and the truth about it. Seeds take the shapes in turn.
//
// Every series has a warm-up and noise: white, wandering, or the on and off of a trimmed heap. A leak is sized so that
// the first third of the way to its limit holds at least 40 times the noise, and at least 6 epochs or steps.
class Series {
 public:
  // `longest` caps the series' length, except where its shape needs more.
  Series(uint64_t seed, double longest);

  // Times must increase.
  double bytes_at(double time);

  double uniform(double low, double high) { return std::uniform_real_distribution(low, high)(random_); }
  double log_uniform(double low, double high);
  bool chance(double probability) { return uniform(0, 1) < probability; }

  Shape shape;
  double first_seen = 0;
  double end = 0;
  // Between these, the past cannot tell the series from a leak, or only just could.
  double excused_from = 0;
  double excused_until = 0;
  double leak_onset = 0;
  double limit = 0;  // leaks only

 private:
  enum class Noise { kWhite, kWandering, kTrimmed };

  // A rise that stays.
  struct Rise {
    double start;
    double duration;
    double bytes;
  };

  void plan_healthy();
  void plan_leak();
  void plan_sawtooth(double period, double height);
  void plan_spikes(double interval);
  void plan_steps(double start, double stop, double period, double bytes, double duration);
  void start_tooth(double time);
  double rises_at(double time);
  double sawtooth_at(double time);
  double spike_at(double time);
  double noise_at(double time);

  std::mt19937_64 random_;
  double base_;
  double warm_up_;
  double time_ = 0;

  std::vector<Rise> rises_;  // in order, without overlap
  size_t next_rise_ = 0;
  double risen_ = 0;
  double saturation_bytes_ = 0;
  double saturation_time_ = 1;

  struct {
    double period = 0, height = 0, start = 0, end = 0, this_height = 0, shape = 1;
  } tooth_;
  struct {
    double interval = 0, height = 0, start = 0, end = 0, this_height = 0;
  } spike_;

  Noise noise_;
  double noise_bytes_;
  double noise_time_;
  double noise_state_ = 0;
  std::normal_distribution<double> normal_;
};

}  // namespace leakd::simulation
