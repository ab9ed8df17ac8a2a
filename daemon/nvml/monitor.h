#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "daemon/nvml/snapshot.h"

namespace leakd {

class NvmlReader;

struct NvmlSettings {
  std::string library = "libnvidia-ml.so.1";
  Seconds period{1};
  Seconds patience{5};  // a reading that takes longer is reported as a problem
};

// Reads NVML while it is wanted, and otherwise holds nothing. No method waits for NVML, and nor does the destructor.
// It starts a thread, so block signals first.
class NvmlMonitor {
 public:
  NvmlMonitor() : NvmlMonitor(NvmlSettings{}) {}
  explicit NvmlMonitor(NvmlSettings settings);

  void set_wanted(bool wanted);

  // The last reading, however old: see its time.
  NvmlSnapshot latest() const;

 private:
  void run(const std::stop_token& stop);
  // Returns what stopped it, or nothing if readings are no longer wanted.
  std::string keep_reading(NvmlReader& reader, const std::stop_token& stop);
  // Ends early, with false, once readings are not wanted.
  bool rest(const std::stop_token& stop, Seconds span);
  void publish(NvmlSnapshot snapshot);

  const NvmlSettings settings_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  bool wanted_ = false;
  NvmlSnapshot latest_;
  std::jthread thread_;
};

}  // namespace leakd
