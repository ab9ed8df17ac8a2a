#include "daemon/stacks/worker.h"

namespace leakd {
namespace {

// These bound the time and the memory that one job's files can cost the daemon.
constexpr size_t kMostFilesGivenUp = 4;
constexpr uint64_t kMostAnsweredBytes = 32 << 20;
constexpr int kMostNeeds = 8;

constexpr double kSlowestCopyBytesPerSecond = 16 << 20;

}  // namespace

std::unexpected<Error> Worker::noted(std::string sentence) const {
  if (options_.note) options_.note(sentence);
  return std::unexpected(Error{Failure::kBusy, std::move(sentence)});
}

Result<> Worker::put(const Question& question, int mapped_file, const Accept& accept) {
  const std::scoped_lock lock(mutex_);
  const TopicKey topic(question.topic.path, question.topic.mapped);
  if (given_up_.contains(topic)) return fail(Failure::kBusy, "leakd gave up on {}", topic.first);
  if (given_up_.size() >= kMostFilesGivenUp || answered_bytes_ > kMostAnsweredBytes) {
    parser_.reset();
    return noted("leakd reads no more of the job's files, as too many were unreadable or gave too much to keep.");
  }
  if (parser_ && sees_ == Sees::kOneFile && parser_->first_topic != topic) parser_.reset();

  // A parser that is gone may have left when idle, or been killed for no fault of this file's.
  for (int fresh_tries = 0;;) {
    if (!parser_) {
      ++fresh_tries;
      if (const auto started = start(topic); !started) {
        return noted(std::format("Some of the job's files were not read, as leakd could not start a worker: {}.",
                                 started.error().message));
      }
    }
    const auto answered = converse(question, mapped_file, accept);
    if (answered) return {};
    parser_.reset();
    if (answered.error().kind == Failure::kNotFound && fresh_tries < 2) continue;
    given_up_.insert(topic);
    return noted(std::format("leakd gave up on {}, as the worker that read it {}. Its names and lines are missing.",
                             topic.first, answered.error().message));
  }
}

Result<> Worker::start(const TopicKey& topic) {
  if (!user_) return fail(Failure::kNotFound, "the job ended before its user was known");
  return options_.start(*user_, root_).transform([&](ParserLink link) {
    parser_ = std::make_unique<Parser>();
    parser_->link = std::move(link);
    parser_->first_topic = topic;
  });
}

Result<> Worker::converse(const Question& question, int mapped_file, const Accept& accept) {
  const Channel& channel = parser_->link.channel;
  Patience patience{options_.deadline};
  Result<> sent = channel.send(question, patience, mapped_file);
  for (int needs = 0; sent && needs <= kMostNeeds; ++needs) {
    const auto reply = channel.receive<Reply>(patience);
    if (!reply) return std::unexpected(reply.error());
    if (const auto* answer = std::get_if<std::string>(&*reply)) {
      answered_bytes_ += answer->size();
      return accept(*answer) ? Result<>() : Channel::nonsense();
    }
    if (const auto* room = std::get_if<NeedsRoom>(&*reply)) {
      const auto file = parser_->scratch.make_file(room->bytes);
      if (file) patience.left += Seconds(static_cast<double>(room->bytes) / kSlowestCopyBytesPerSecond);
      sent = channel.send_file(file, patience);
    } else {
      const auto file = servers_are_slow_ ? fail(Failure::kBusy, "an earlier download took too long")
                                          : download_debug_file(std::get<NeedsDownload>(*reply).build_id);
      servers_are_slow_ = !file && file.error().kind == Failure::kBusy;
      sent = channel.send_file(file, patience);
    }
  }
  return sent ? Channel::nonsense() : sent;
}

}  // namespace leakd
