// All that passes between the daemon and the processes that read a job's files.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "daemon/sandbox/confinement.h"
#include "daemon/stacks/elf_summary.h"
#include "daemon/stacks/frame_rules.h"

namespace leakd {

inline constexpr std::string_view kNurseryFlag = "--as-nursery";
inline constexpr int kNurseryChannel = 3;

// To the nursery, with the new worker's channel. That answers with its pidfd, and then with whether it is confined.
struct WorkerOrder {
  enum class Role : uint8_t { kOpener, kParser, kDownloader };

  Role role = Role::kParser;
  User user;
  std::vector<std::string> environment;  // a downloader's

  auto fields(this auto& self) { return std::tie(self.role, self.user, self.environment); }
};

// A parser's question to its opener.
struct OpenOrder {
  enum class Where : uint8_t { kAttached, kInJob, kAmongHostDebugFiles };

  Where where = Where::kAttached;
  std::string path;

  auto fields(this auto& self) { return std::tie(self.where, self.path); }
};

// The questions to a parser. is_sound() checks whatever in an answer the daemon's own safety rests on.
namespace ask {

inline constexpr size_t kMostAddresses = 256;

struct Summary {
  using Answer = ElfSummary;
  auto fields() const { return std::tie(); }
  bool is_sound(const Answer& answer) const { return answer.is_sound(); }
};

struct Overwritten {
  using Answer = bool;
  auto fields() const { return std::tie(); }
  bool is_sound(Answer /*answer*/) const { return true; }
};

struct Symbol {
  std::string name;
  bool exported_only = true;

  using Answer = std::optional<ElfSymbol>;
  auto fields(this auto& self) { return std::tie(self.name, self.exported_only); }
  bool is_sound(const Answer& /*answer*/) const { return true; }
};

struct Bytes {
  static constexpr uint64_t kMost = 1 << 20;

  uint64_t offset = 0;
  uint64_t size = 0;

  using Answer = std::vector<std::byte>;
  bool is_sound(const Answer& answer) const { return answer.size() <= size; }
};

// An answer for the first address at least, and for as many more as are quickly done.
template <typename Item>
struct ForAddresses {
  std::vector<uint64_t> addresses;

  struct Answer {
    std::vector<Item> items;
    std::string problem;  // what in the file keeps them from being whole

    auto fields(this auto& self) { return std::tie(self.items, self.problem); }
  };
  auto fields(this auto& self) { return std::tie(self.addresses); }

  // Where the parser itself failed, that has been noted already.
  Answer or_blanks(Result<Answer> answer, const Item& blank) const {
    if (answer) return std::move(*answer);
    return {std::vector(addresses.size(), blank), answer.error().kind == Failure::kBusy ? "" : answer.error().message};
  }

  bool is_sound(const Answer& answer) const {
    constexpr size_t kLongestProblem = 2048;
    return !answer.items.empty() && answer.items.size() <= addresses.size() &&
           answer.problem.size() <= kLongestProblem && std::ranges::all_of(answer.items, &Item::is_sound);
  }
};

// Those inlined at an address, innermost first, then the function that holds them.
struct Calls {
  static constexpr size_t kMost = 257;
  static constexpr size_t kLongestName = 4096;

  struct Call {
    std::string function;
    std::string file;
    uint32_t line = 0;
    bool inlined = false;

    auto fields(this auto& self) { return std::tie(self.function, self.file, self.line, self.inlined); }
  };

  std::vector<Call> calls;

  auto fields(this auto& self) { return std::tie(self.calls); }
  bool is_sound() const {
    return !calls.empty() && calls.size() <= kMost && std::ranges::all_of(calls, [](const Call& call) {
      return std::max(call.function.size(), call.file.size()) <= kLongestName;
    });
  }
};

using Rules = ForAddresses<FrameRules>;
using Names = ForAddresses<Calls>;

struct HasDebugInfo : Overwritten {};

struct Status {
  using Answer = FileStatus;
  auto fields() const { return std::tie(); }
  bool is_sound(const Answer& /*answer*/) const { return true; }
};

struct SourceLine {
  static constexpr size_t kLongest = 200;

  uint64_t line = 0;
  int64_t unchanged_since = 0;

  using Answer = std::string;
  bool is_sound(const Answer& answer) const { return answer.size() <= kLongest; }
};

}  // namespace ask

// The file that a question is about. A mapped one comes with its descriptor, and any other is in the job's root.
struct Topic {
  std::string path;
  std::optional<uint32_t> mapped;      // its number
  std::optional<ElfVersion> original;  // as the daemon first knew it

  auto fields(this auto& self) { return std::tie(self.path, self.mapped, self.original); }
};

struct Question {
  Topic topic;
  std::variant<ask::Summary, ask::Overwritten, ask::Symbol, ask::Bytes, ask::Rules, ask::Names, ask::HasDebugInfo,
               ask::Status, ask::SourceLine>
      what;

  auto fields(this auto& self) { return std::tie(self.topic, self.what); }
};

// Before it answers, a parser may ask for files.
struct NeedsRoom {
  uint64_t bytes = 0;
};
struct NeedsDownload {
  std::string build_id;

  auto fields(this auto& self) { return std::tie(self.build_id); }
};
using Reply = std::variant<std::string, NeedsRoom, NeedsDownload>;  // the string is a Result of the Answer

inline bool is_build_id(std::string_view text) {
  return text.size() >= 4 && text.size() <= ElfSummary::kLongestBuildId &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace leakd
