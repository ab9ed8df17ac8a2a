#pragma once

#include <string>
#include <vector>

#include "daemon/trace/program.h"
#include "daemon/trace/standing_probes.h"

namespace leakd {

// The standing probes on one process's CUDA libraries. For one thread.
class CudaProbes {
 public:
  CudaProbes(const Program& program, const Probes& probes) : program_(program), calls_(probes), switches_(probes) {}

  // For each module that the process has loaded.
  void plan(uint32_t module);

  // Says whether calls may have been missed since they were last on.
  bool keep(bool allowed, const Layout& layout, Seconds now);
  bool renew() { return calls_.renew() && switches_.renew(); }

  // Some frameworks switch contexts for each operation. Without those probes, only a block's device is less certain.
  void give_up_switches();
  bool follows_switches() const { return follows_switches_; }

  bool resting() const { return !calls_.on() && !calls_.empty() && calls_.problem().empty(); }
  std::vector<std::string> problems() const;
  void clear_children();

 private:
  bool drop_patched_files(const Layout& layout);

  const Program& program_;
  StandingProbes calls_;
  StandingProbes switches_;
  bool follows_switches_ = true;
  std::map<uint32_t, std::vector<uint64_t>> sites_;  // file offsets, by module
  Seconds patch_check_due_{};
  std::vector<std::string> problems_;
};

}  // namespace leakd
