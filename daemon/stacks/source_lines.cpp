#include "daemon/stacks/source_lines.h"

#include <absl/strings/ascii.h>

#include <ranges>

#include "daemon/stacks/elf_file.h"

namespace leakd {

const SourceLines::Source& SourceLines::source(const std::string& path) {
  constexpr off_t kLargestSource = 4 << 20;
  constexpr size_t kMostKeptBytes = 8 << 20;
  if (const auto known = sources_.find(path); known != sources_.end()) return known->second;
  if (kept_bytes_ > kMostKeptBytes) {
    sources_.clear();
    kept_bytes_ = 0;
  }
  Source& added = sources_[path];
  const auto file = files_.open(path);
  struct stat status{};
  if (!file || fstat(file->get(), &status) != 0 || status.st_size > kLargestSource) return added;
  std::string text(status.st_size, '\0');
  if (pread(file->get(), text.data(), text.size(), 0) != status.st_size) return added;
  kept_bytes_ += text.size();
  return added = {std::move(text), modified_at(status)};
}

std::string SourceLines::quote(const std::string& path, uint32_t line, std::chrono::nanoseconds built_at) {
  constexpr size_t kLongestLine = 200;
  if (line == 0 || !path.starts_with('/')) return {};
  const auto& [text, modified] = source(path);
  auto rest = text | std::views::split('\n') | std::views::drop(line - 1);
  if (modified > built_at || rest.empty()) return {};
  std::string found(std::from_range, rest.front());
  absl::StripAsciiWhitespace(&found);
  return found.substr(0, kLongestLine);
}

}  // namespace leakd
