#pragma once

#include <memory>
#include <mutex>
#include <thread>

#include "daemon/engine/account.h"
#include "daemon/engine/stack_names.h"
#include "daemon/trace/account_recorder.h"

namespace leakd {

// Follows the GPU memory and pools of one program, and names their lines on a thread of its own. No method waits for
// that thread but the destructor, which is quick once it is done. Any thread may call it.
class AccountMonitor {
 public:
  struct News {
    std::optional<AccountReadings> readings;  // unset until the probes are in, and once they are off
    std::map<AccountKey, std::shared_ptr<const CaptureResult>> lines;
    std::shared_ptr<const OutOfMemory> out_of_memory;
    std::optional<Error> error;
    bool done = false;
  };

  AccountMonitor(Target process, Tracing tracing, Allowance allowance);

  void stop() { thread_.request_stop(); }

  // `questions` are the accounts whose lines are wanted from now on, each with the time to look back to.
  News exchange(Allowance allowance, std::map<AccountKey, Seconds> questions);

 private:
  void run(const std::stop_token& stop);
  Result<> follow(Program& program, const std::stop_token& stop);
  void answer(const Program& program, StackNames& names, const AccountRecorder& recorder);

  const Target process_;
  const Tracing tracing_;
  std::map<AccountKey, Seconds> answers_due_;

  std::mutex mutex_;
  Allowance allowance_;
  AccountRecorder* recorder_ = nullptr;
  std::map<AccountKey, Seconds> questions_;
  News news_;

  std::jthread thread_;
};

}  // namespace leakd
