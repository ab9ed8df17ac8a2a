#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "daemon/stacks/scratch_space.h"
#include "daemon/stacks/worker_process.h"

namespace leakd {

struct WorkerOptions {
  Seconds deadline{10};  // for each question; large sections earn more
  Result<ParserLink> (*start)(const User& user, const Fd& root) = start_parser;
  std::function<void(std::string)> note;  // takes a sentence for the report
};

// Puts questions about one job's files to a parser in another process, and trusts nothing that comes back. The parser
// is started when needed, and leaves when idle. A file on which it hangs, or crashes twice, is given up.
// Any thread may call it.
class Worker {
 public:
  enum class Sees {
    kManyFiles,
    kOneFile,  // each file gets a new parser, so that no other file can have corrupted it
  };

  Worker(std::optional<User> user, Fd root, Sees sees, WorkerOptions options)
      : user_(std::move(user)), root_(std::move(root)), sees_(sees), options_(std::move(options)) {}

  // kBusy means that the parser failed, which has been noted. Any other error is the parser's answer.
  template <typename What>
  Result<typename What::Answer> ask(const Topic& topic, const What& what, int mapped_file = -1) {
    using Outcome = Result<typename What::Answer>;
    std::optional<Outcome> outcome;
    const auto accept = [&](std::string_view bytes) {
      outcome = wire::decode<Outcome>(bytes);
      return outcome && (*outcome ? what.is_sound(**outcome) : outcome->error().kind != Failure::kBusy);
    };
    return put({topic, what}, mapped_file, accept).and_then([&] { return std::move(*outcome); });
  }

 private:
  using Accept = std::function<bool(std::string_view)>;
  using TopicKey = std::pair<std::string, std::optional<uint32_t>>;

  struct Parser {
    ScratchSpace scratch;
    ParserLink link;
    TopicKey first_topic;
  };

  Result<> put(const Question& question, int mapped_file, const Accept& accept);
  Result<> start(const TopicKey& topic);
  Result<> converse(const Question& question, int mapped_file, const Accept& accept);
  std::unexpected<Error> noted(std::string sentence) const;

  const std::optional<User> user_;
  const Fd root_;
  const Sees sees_;
  const WorkerOptions options_;

  std::mutex mutex_;
  std::unique_ptr<Parser> parser_;
  std::set<TopicKey> given_up_;
  uint64_t answered_bytes_ = 0;
  bool servers_are_slow_ = false;
};

}  // namespace leakd
