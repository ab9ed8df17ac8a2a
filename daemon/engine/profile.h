#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <memory>

#include "daemon/engine/stack_names.h"
#include "daemon/store/dossier.h"

namespace leakd {

// What was live in a capture, by stack. It refers to nothing of the job.
struct CaptureProfile {
  LiveStacks stacks;
  std::map<std::string, std::map<int, double>> growth;  // by line and sample, as the capture measured it

  // With the rates of the report's findings, so that no stack grows that the report does not name.
  LiveStacks as_in(const v1::Report& report, v1::Memory memory, const std::string& device) const;
};

// For one thread. It names each stack once, however often it is asked.
class Profiler {
 public:
  static constexpr size_t kMostStacks = 4096;
  static constexpr size_t kMostMoments = 16;
  static constexpr size_t kMostFrameBytes = 2 << 20;  // so that a profile fits the message size that gRPC clients take

  explicit Profiler(StackNames& names) : names_(names) {}

  std::shared_ptr<const CaptureProfile> profile(const Evidence& evidence, const Ranking& ranking,
                                                std::chrono::system_clock::time_point started);

 private:
  struct KnownStack {
    std::vector<uint32_t> frames;
    std::string line;
  };

  const KnownStack& known(StackId id);

  StackNames& names_;
  std::vector<v1::Frame> frames_;
  absl::flat_hash_map<std::string, uint32_t> frame_numbers_;
  absl::flat_hash_map<StackId, KnownStack> stacks_;
};

// At the moment that is asked for, or between two.
Result<v1::Profile> profile_at(LiveStacks stacks, const v1::GetProfileRequest& request);

}  // namespace leakd
