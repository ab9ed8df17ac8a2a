#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "daemon/accounts/duty.h"
#include "daemon/accounts/reading.h"
#include "daemon/accounts/stack_histories.h"
#include "daemon/trace/cuda_probes.h"
#include "daemon/trace/pool_gauges.h"
#include "daemon/trace/recorder.h"
#include "daemon/trace/standing_probes.h"

namespace leakd {

// What one process's standing probes may cost it.
struct Allowance {
  double share = 0;
  Seconds burst{};
  Seconds cycle{};  // of a pool that is read in bursts
};

struct AccountReadings {
  std::map<AccountKey, AccountReading> accounts;
  std::map<int, Uuid> uuids;
  std::vector<std::string> problems;  // what is not covered, and why
  bool has_driver = false;
  Seconds cost{};  // since the last readings were taken
};

inline AccountKey key_of(CudaStore store) {
  return {store == kPinned ? AccountKind::kPinned : AccountKind::kGpu, store};
}

// An allocation that found no memory, and what was live then.
struct Refusal {
  std::chrono::system_clock::time_point time;
  uint64_t bytes = 0;
  CudaStore store = kUnknownDevice;
  std::optional<StackId> stack;
  Balance balance;
};

// Keeps probes on one process's CUDA calls and pools for as long as it lives and its allowance lasts, on a thread that
// does nothing slow. Any thread may call it.
class AccountRecorder {
 public:
  // `program` must outlive the recorder.
  static Result<std::unique_ptr<AccountRecorder>> start(Program& program, const Tracing& tracing, Allowance allowance);

  AccountRecorder(Program& program, const Tracing& tracing, Allowance allowance, std::unique_ptr<Probes> probes);

  void stop() { thread_.request_stop(); }
  // Says whether the probes are off for good. It returns early for that, and for a refusal.
  bool wait(Seconds timeout) const;

  AccountReadings take_readings(Allowance allowance);
  std::optional<Refusal> take_refusal();
  Retrospect look_back(CudaStore store, Seconds from) const;

 private:
  struct Sampled {
    uint64_t call = 0;
    Maker maker;
  };

  void run(const std::stop_token& stop);
  void drain();
  void on_event(std::span<const std::byte> record);
  void on_sample(const sample_event& sample);
  void on_call(const cuda_event& event);
  bool is_from_pool(StackId stack) const;
  void plan_new_modules();
  void take_stock(Seconds now);
  void keep_housekeeping();
  bool keep_cuda(bool allowed, Seconds now);
  void publish(Seconds now, Seconds cost);

  Program& program_;
  std::shared_future<ProbeCosts> costs_;
  std::unique_ptr<Probes> probes_;
  StandingProbes housekeeping_;
  CudaProbes cuda_;
  StandingProbes pools_;
  Duty cuda_duty_;
  Duty switch_duty_;
  Duty pool_duty_;
  ForkWatch forks_;
  uint32_t planned_modules_ = 0;

  LayoutHistory layouts_;
  WaitingStacks waiting_;
  AdaptiveSampling sampling_;
  absl::flat_hash_map<uint32_t, Sampled> last_samples_;  // by thread
  CudaLedger ledger_;
  PoolGauges gauges_;
  uint32_t epoch_ = 0;
  bool has_driver_ = false;
  std::vector<std::string> problems_;
  Seconds pools_busy_until_{};
  Seconds ledger_reset_until_{};

  probe_counters counters_{};
  Seconds sample_cost_{};
  uint64_t switches_ = 0;  // of context, since the last stock was taken
  Seconds stock_time_;
  Seconds history_time_{};

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  Allowance allowance_;
  AccountReadings published_;
  std::optional<Refusal> refusal_;
  bool ended_ = false;

  mutable std::mutex history_mutex_;
  std::map<CudaStore, StackHistories> histories_;

  std::jthread thread_;
};

}  // namespace leakd
