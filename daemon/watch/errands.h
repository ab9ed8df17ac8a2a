#pragma once

#include <future>
#include <memory>
#include <system_error>
#include <thread>
#include <type_traits>

#include "common/seconds.h"

namespace leakd {

// Runs calls that may never return, such as a read behind a stuck job's mmap lock, each on a thread that nobody joins.
class Errands {
 public:
  // The future is invalid if too many are still out. `work` must own all that it uses.
  template <typename Work>
  std::future<std::invoke_result_t<Work>> start(Work work) const {
    if (out_.use_count() > kMostOut) return {};
    std::packaged_task<std::invoke_result_t<Work>()> task(std::move(work));
    auto result = task.get_future();
    try {
      std::thread([task = std::move(task), ticket = out_]() mutable { task(); }).detach();
    } catch (const std::system_error&) {
      return {};
    }
    return result;
  }

 private:
  static constexpr long kMostOut = 64;

  std::shared_ptr<char> out_ = std::make_shared<char>();
};

template <typename Future>
bool ready_within(const Future& future, Seconds patience) {
  return future.valid() && future.wait_for(patience) == std::future_status::ready;
}

}  // namespace leakd
