#pragma once

#include <condition_variable>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "daemon/ledger/evidence.h"
#include "daemon/ledger/sampling.h"
#include "daemon/trace/calibration.h"
#include "daemon/trace/fork_watch.h"
#include "daemon/trace/object_watch.h"
#include "daemon/trace/probes.h"
#include "daemon/trace/waiting_stacks.h"

namespace leakd {

// How this daemon probes.
struct Tracing {
  ProbeMethod method;
  std::shared_future<ProbeCosts> costs;  // measured while the daemon already serves
  uint64_t ring_bytes;
  bool python_frames;
};

// What every use of the probes on this program shares.
probe_settings settings_for(const Program& program, uint64_t ring_bytes);

struct RecordingOptions {
  Seconds duration{};
  Seconds budget = Seconds::max();  // of the job's time
  uint64_t sample_interval = 0;     // adapts if 0
  uint64_t min_size = 0;
  uint64_t max_size = UINT64_MAX;
  ClassSet favoured;
  bool count_small_blocks = false;  // from the start, not only once some are kept
  bool python_objects = false;
  uint64_t pool = 0;  // the key of the pool to record, in place of the heap
};

enum class Ending { kDuration, kBudget, kStopped, kImageGone, kLeaseLost };

struct Effort {
  Seconds elapsed{};
  Seconds cost{};
  uint64_t hits = 0;
  uint64_t samples = 0;
  uint64_t lost_events = 0;

  Effort& operator+=(const Effort& other) {
    elapsed += other.elapsed;
    cost += other.cost;
    hits += other.hits;
    samples += other.samples;
    lost_events += other.lost_events;
    return *this;
  }
};

struct Recording {
  Effort effort;
  double whole_stack_share = 1;
  double large_block_share = 0;  // of the bytes that were asked for
  std::shared_ptr<const Evidence> evidence = std::make_shared<Evidence>();
  std::optional<Ending> ending;  // set once the probes are off
};

// Keeps one process's probes in place and its ledger up to date, on a thread of its own that does nothing slow.
class Recorder {
 public:
  // Returns once the probes are live. `program` must outlive the recorder.
  static Result<std::unique_ptr<Recorder>> start(Program& program, const Tracing& tracing,
                                                 const RecordingOptions& options);

  Recorder(Program& program, const Tracing& tracing, const RecordingOptions& options, std::unique_ptr<Probes> probes);

  void stop() { thread_.request_stop(); }

  // The state after `timeout`, or as soon as the recording has ended.
  Recording wait(Seconds timeout) const;

 private:
  void watch_objects();
  void run(const std::stop_token& stop);
  void on_event(std::span<const std::byte> record);
  void on_sample(const sample_event& sample);
  void read_events_until(Seconds moment);
  std::optional<Ending> take_stock(const std::stop_token& stop);
  Seconds update_effort(const probe_counters& counters, Seconds now);
  void steer(Seconds now, Seconds interval, Seconds trap_time);
  std::shared_ptr<const Evidence> gather_evidence(Seconds now) const;
  void take_probes_off();
  uint64_t subject_bytes(const probe_counters& counters) const;
  Seconds elapsed() const;

  Program& program_;
  std::shared_future<ProbeCosts> costs_;
  RecordingOptions options_;
  std::unique_ptr<Probes> probes_;
  Seconds started_;

  LayoutHistory layouts_;
  WaitingStacks waiting_;
  std::optional<ObjectWatch> objects_;
  Ledger ledger_;
  Timeline timeline_;
  AdaptiveSampling sampling_;
  Effort effort_;
  Seconds trap_time_{};
  Seconds affordable_until_{};
  Seconds reading_time_{};
  Seconds evidence_time_{};
  double stack_bytes_ = 0;
  double asked_bytes_ = 0;
  double asked_in_large_blocks_ = 0;
  uint64_t lost_frees_ = 0;
  ForkWatch forks_;

  mutable std::mutex mutex_;
  mutable std::condition_variable ended_;
  Recording published_;

  std::jthread thread_;
};

}  // namespace leakd
