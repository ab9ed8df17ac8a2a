#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "daemon/causes/act_probes.h"
#include "daemon/causes/allocator_frames.h"
#include "daemon/causes/arena_readings.h"
#include "daemon/causes/shared_ledger.h"
#include "daemon/trace/recorder.h"
#include "daemon/watch/left_files.h"

namespace leakd {

// In a cause recorder's evidence, a stack's id also says what kind of memory it holds.
inline constexpr uint32_t kKindsPerStack = 8;
constexpr StackId tagged(StackId stack, CauseKind kind) { return stack * kKindsPerStack + std::to_underlying(kind); }
constexpr StackId untagged(StackId id) { return id / kKindsPerStack; }
constexpr CauseKind kind_of(StackId id) { return static_cast<CauseKind>(id % kKindsPerStack); }

struct CauseOptions {
  bool standing = false;       // it samples a tenth as much
  bool calls_at_once = false;  // else system calls are followed only once the process is seen to gain mappings
  bool patient = false;        // they are followed even after it has long made none of its own
  std::shared_ptr<LeftFiles> left_files;
};

struct CauseRecording {
  Effort effort;
  std::shared_ptr<const Evidence> evidence = std::make_shared<Evidence>();
  std::shared_ptr<const Evidence> shared_total = std::make_shared<Evidence>();  // only its resident bytes
  Diagnosis shared{CauseKind::kSharedMemory};
  uint64_t shared_bytes = 0;
  bool overflowed = false;
  bool ended = false;
};

// Keeps the ledgers of one process's mappings, shared memory and faulted pages, on a thread of its own.
class CauseRecorder {
 public:
  // `program` must outlive the recorder. Faults in its heaps are the allocator's business, and are ignored.
  static Result<std::unique_ptr<CauseRecorder>> start(Program& program, CauseOptions options, bool forked,
                                                      HeapPlaces places);

  CauseRecorder(Program& program, CauseOptions options, std::unique_ptr<ActProbes> probes, PageMap pages,
                HeapPlaces places);

  CauseRecording recording() const;
  void follow_calls() { wants_calls_ = true; }
  void update(HeapPlaces places);
  // The evidence starts anew, and the ledgers go on.
  void forget_moments() { forgets_moments_ = true; }

 private:
  using ByClass = std::array<double, SIZE_CLASSES>;

  void run(const std::stop_token& stop);
  void read_events();
  void on_event(std::span<const std::byte> record);
  void on_act(const act_event& act);
  std::optional<Region> sampled_region(const act_event& act, uint64_t end);
  Region new_mapping(const act_event& act, uint64_t end, uint64_t length);
  void on_remap(const act_event& act);
  void on_thread(const act_event& act);
  void on_creation(const act_event& act);
  void on_fault(const act_event& act);
  void note_older_free(const act_event& act, uint64_t bytes);
  void measure(RegionLedger& ledger, uint64_t& cursor);
  void survey_shared();
  void switch_calls();
  void take_next_places();
  void steer(Seconds interval);
  Readings enter_blocks(Ledger& ledger) const;
  void take_stock();
  Seconds elapsed() const;

  Program& program_;
  const CauseOptions options_;
  std::unique_ptr<ActProbes> probes_;
  PageMap pages_;
  HeapPlaces places_;
  const Seconds started_;
  LayoutHistory layouts_;
  WaitingStacks waiting_;
  AllocatorFrames allocators_;

  absl::flat_hash_map<uint32_t, std::vector<uint64_t>> last_samples_;  // by thread
  RegionLedger regions_;
  RegionLedger faulted_;
  SharedLedger shared_;
  uint64_t regions_cursor_ = 0;
  uint64_t faulted_cursor_ = 0;
  // What has gone of what is older than the ledgers, by size class.
  ByClass older_unmapped_{};
  ByClass older_unmapped_by_runtime_{};
  ByClass older_shared_{};

  ByClass acts_{};  // since the last steering, by sampling class
  double fault_chance_ = 1;
  double stack_bytes_ = 0;
  uint64_t lost_acts_ = 0;
  Seconds now_{};
  Seconds survey_due_{};
  Seconds stock_due_{};
  Seconds last_own_mapping_{};
  enum class Calls { kNotYet, kFollowed, kNoLonger } calls_ = Calls::kNotYet;
  Timeline timeline_;
  Timeline shared_timeline_;
  Effort effort_;
  std::atomic<bool> wants_calls_ = options_.calls_at_once;
  std::atomic<bool> forgets_moments_ = false;

  mutable std::mutex mutex_;
  CauseRecording published_;
  std::optional<HeapPlaces> next_places_;

  std::jthread thread_;
};

}  // namespace leakd
