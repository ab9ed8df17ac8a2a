#pragma once

#include <absl/container/node_hash_map.h>

#include <future>
#include <memory>

#include "daemon/diagnose/copy_meter.h"
#include "daemon/watch/errands.h"
#include "daemon/watch/inventory.h"

namespace leakd {

// What a process's counters miss.
struct Unseen {
  uint64_t shared_bytes = 0;  // that it answers for, whether it has touched them or not
  uint64_t copied_bytes = 0;
  std::vector<Stock> stocks;  // only just after a survey, or where nothing hints at a change since
  bool wants_next_sample = false;
};

// Surveys a process when its counters hint at growth that they cannot show: the machine's shared memory changes while
// it runs, its address space grows, or it is a forked worker and takes faults. Not thread-safe.
class Surveyor {
 public:
  static constexpr double kShareOfCore = 0.03;  // for all surveys together

  void begin_poll(Seconds now);
  // Starts a survey if one is due, and tells what the last one found.
  Unseen observe(const ProcessSample& sample, Seconds age);
  void forget(ProcessId id);

  const std::shared_ptr<LeftFiles>& left_files() const { return left_files_; }

 private:
  struct Survey {
    Inventory inventory;
    std::optional<Inheritance> inheritance;
    std::vector<Stock> stocks;
    Seconds cost{};
  };

  struct Subject {
    ProcessSample at_survey;
    uint64_t machine_shared_at_survey = 0;
    std::future<Survey> survey;
    Seconds due{};
    Seconds rest{};
    std::vector<SharedKey> owned;
    std::vector<Stock> stocks;
    uint64_t shared_bytes = 0;
    CopyMeter copies;
    double most_bytes = 0;
    uint64_t most_mappings = 0;
    bool rising = false;
  };

  struct Owner {
    ProcessId id;
    bool holds;
  };

  static Survey survey(pid_t pid, bool with_inheritance, LeftFiles& left_files);
  bool hints_at_change(const Subject& subject, const ProcessSample& sample) const;
  void start_if_due(Subject& subject, const ProcessSample& sample);
  void file(ProcessId id, Subject& subject, const Survey& survey);
  void disown(ProcessId id, Subject& subject);

  std::shared_ptr<LeftFiles> left_files_ = std::make_shared<LeftFiles>();
  Errands errands_;
  absl::node_hash_map<ProcessId, Subject> subjects_;
  std::map<SharedKey, Owner> owners_;
  Seconds now_{};
  Seconds paid_until_{};
  uint64_t machine_shared_ = 0;
  size_t starts_left_ = 0;
};

}  // namespace leakd
