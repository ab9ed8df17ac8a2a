#include "daemon/stacks/worker/parser.h"

#include <absl/strings/ascii.h>

#include <ranges>

#include "common/clock.h"

namespace leakd {
namespace {

constexpr Seconds kLongestIdleness{30};

class RemoteSupplier : public Supplier {
 public:
  RemoteSupplier(const Channel& daemon, Channel opener) : daemon_(daemon), opener_(std::move(opener)) {}

  Result<Fd> open_located(const Fd& located) override { return fetch(opener_, OpenOrder(), located.get()); }
  Result<Fd> open_in_job(const std::string& path) override { return open_path(OpenOrder::Where::kInJob, path); }
  Result<Fd> open_host_debug_file(const std::string& path) override {
    return open_path(OpenOrder::Where::kAmongHostDebugFiles, path);
  }
  Result<Fd> download(const std::string& build_id) override { return fetch(daemon_, Reply(NeedsDownload{build_id})); }
  Result<Fd> scratch_file(uint64_t bytes) override { return fetch(daemon_, Reply(NeedsRoom{bytes})); }

 private:
  Result<Fd> open_path(OpenOrder::Where where, const std::string& path) {
    return fetch(opener_, OpenOrder{where, path});
  }

  // The daemon keeps the time. Without its opener a parser would call every file missing, so it makes way for another.
  static Result<Fd> fetch(const Channel& from, const auto& order, int attached = -1) {
    Patience endless;
    Fd file;
    const auto answer =
        from.send(order, endless, attached).and_then([&] { return from.receive<Result<>>(endless, &file); });
    if (!answer) _exit(1);
    return answer->transform([&] { return std::move(file); });
  }

  const Channel& daemon_;
  Channel opener_;
};

// Stops early rather than come near the deadline or the largest message.
template <typename What>
What::Answer answer_some(const What& what, auto& source) {
  constexpr Seconds kLongestBatch{0.5};
  const Seconds end = monotonic_now() + kLongestBatch;
  typename What::Answer answer;
  size_t bytes = 0;
  for (const uint64_t address : what.addresses) {
    bytes += wire::encode(answer.items.emplace_back(source.at(address))).size();
    if (bytes > Channel::kLargestMessage / 4 || monotonic_now() > end) break;
  }
  answer.problem = source.problem();
  return answer;
}

Result<FileStatus> find_in_text(const Fd& file, const ask::Status& /*what*/) { return status_of(file); }

Result<std::string> find_in_text(const Fd& file, const ask::SourceLine& what) {
  constexpr uint64_t kLargestSource = 4 << 20;
  const auto status = status_of(file);
  if (!status || status->size > kLargestSource || status->modified > what.unchanged_since) return {};
  std::string text(status->size, '\0');
  if (pread(file.get(), text.data(), text.size(), 0) != std::ssize(text)) return {};
  auto rest = text | std::views::split('\n') | std::views::drop(what.line - 1);
  if (rest.empty()) return {};
  std::string found(std::from_range, rest.front());
  absl::StripAsciiWhitespace(&found);
  return found.substr(0, ask::SourceLine::kLongest);
}

}  // namespace

std::string FileParser::answer(const Question& question, const Fd& located) {
  return std::visit(
      [&]<typename What>(const What& what) {
        if constexpr (std::same_as<What, ask::Status> || std::same_as<What, ask::SourceLine>) {
          const auto file = supplier_.open_in_job(question.topic.path);
          return wire::encode(file.and_then([&](const Fd& text) { return find_in_text(text, what); }));
        } else {
          const auto file = mapped_file(question.topic, located);
          return wire::encode(file.transform([&](MappedFile* mapped) { return find(*mapped, what); }));
        }
      },
      question.what);
}

Result<FileParser::MappedFile*> FileParser::mapped_file(const Topic& topic, const Fd& located) {
  if (const auto known = files_.find(*topic.mapped); known != files_.end()) return &known->second;
  return supplier_.open_located(located)
      .and_then([&](Fd file) { return ElfReader::open(std::move(file), topic.original); })
      .transform(
          [&](ElfReader elf) { return &files_.try_emplace(*topic.mapped, topic.path, std::move(elf)).first->second; });
}

ElfSummary FileParser::find(MappedFile& file, const ask::Summary& /*what*/) { return file.elf.summary(); }

bool FileParser::find(MappedFile& file, const ask::Overwritten& /*what*/) { return file.elf.overwritten(); }

ask::Symbol::Answer FileParser::find(MappedFile& file, const ask::Symbol& what) {
  return what.exported_only ? file.elf.find_exported(what.name) : file.elf.find_symbol(what.name);
}

ask::Bytes::Answer FileParser::find(MappedFile& file, const ask::Bytes& what) {
  return file.elf.read_array<std::byte>(what.offset, what.size);
}

ask::Rules::Answer FileParser::find(MappedFile& file, const ask::Rules& what) {
  if (!file.rules) file.rules.emplace(file.path, file.elf, supplier_);
  return answer_some(what, *file.rules);
}

ask::Names::Answer FileParser::find(MappedFile& file, const ask::Names& what) {
  if (!file.names) file.names.emplace(file.path, file.elf, supplier_);
  return answer_some(what, *file.names);
}

bool FileParser::find(MappedFile& file, const ask::HasDebugInfo& /*what*/) {
  return debug_section(file.elf, "info") != nullptr || find_debug_file(file.path, file.elf, supplier_);
}

void serve_as_parser(const Channel& daemon) {
  Patience endless;
  auto opener = daemon.receive_file(endless);
  if (!opener) return;
  RemoteSupplier supplier(daemon, Channel(std::move(*opener)));
  FileParser parser(supplier);
  while (true) {
    Patience idleness{kLongestIdleness};
    Fd located;
    const auto question = daemon.receive<Question>(idleness, &located);
    if (!question || !daemon.send(Reply(parser.answer(*question, located)), endless)) return;
  }
}

}  // namespace leakd
