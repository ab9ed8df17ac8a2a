#include "daemon/target/target.h"

#include <sys/sysmacros.h>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace leakd {
namespace {

std::optional<Mapping> parse_mapping(const std::string& line) {
  Mapping mapping;
  std::array<char, 5> access{};
  unsigned major = 0;
  unsigned minor = 0;
  int path_start = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote these numbers
  if (std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &mapping.start,
                  &mapping.end, access.data(), &mapping.offset, &major, &minor, &mapping.inode, &path_start) != 7) {
    return std::nullopt;
  }
  mapping.device = makedev(major, minor);
  mapping.readable = access[0] == 'r';
  mapping.writable = access[1] == 'w';
  mapping.executable = access[2] == 'x';
  mapping.shared = access[3] == 's';
  mapping.path = line.substr(path_start);
  return mapping;
}

std::optional<std::string> field_of(std::string_view status, std::string_view name) {
  const size_t start = status.find(std::format("\n{}:", name));
  if (start == std::string_view::npos) return std::nullopt;
  const std::string_view rest = status.substr(start + name.size() + 2);
  return std::string(absl::StripAsciiWhitespace(std::string(rest.substr(0, rest.find('\n')))));
}

}  // namespace

Result<Target> Target::pin(pid_t pid) {
  auto proc = open_file(std::format("/proc/{}", pid), O_PATH | O_DIRECTORY);
  if (!proc) return open_at(pid, std::move(proc));
  return Target(pid, std::move(*proc), {});
}

Result<Target> Target::open(pid_t pid) { return pin(pid).and_then(&Target::reopen); }

Result<Target> Target::reopen() const { return open_at(pid_, open_file(".", O_PATH | O_DIRECTORY, proc_.get())); }

Result<Target> Target::open_at(pid_t pid, Result<Fd> proc) {
  if (!proc) return fail(Failure::kNotFound, "no process has pid {}; check the number with ps", pid);
  // This descriptor stays tied to the address space that it was opened on.
  auto memory = open_file("mem", O_RDONLY, proc->get());
  if (!memory && memory.error().kind == Failure::kDenied) {
    return fail(Failure::kDenied, "not allowed to read process {}; run leakd as root", pid);
  }
  if (memory) {
    Target target(pid, std::move(*proc), std::move(*memory));
    if (target.image_alive()) return target;
  }
  return fail(Failure::kNotFound,
              "process {} has no memory to probe: it or its main thread has exited, or it is a kernel thread", pid);
}

bool Target::image_alive() const {
  // An unmapped address gives EIO while the address space lives, and end of file afterwards.
  char byte = 0;
  return pread(memory_.get(), &byte, 1, 0) != 0;
}

Result<std::vector<Mapping>> Target::mappings() const {
  const auto text = read_file("maps", proc_.get());
  if (!text || !image_alive()) return fail(Failure::kNotFound, "process {} has ended", pid_);
  std::vector<Mapping> mappings;
  for (const auto line : absl::StrSplit(*text, '\n', absl::SkipEmpty())) {
    if (auto mapping = parse_mapping(std::string(line))) mappings.push_back(std::move(*mapping));
  }
  return mappings;
}

Result<Fd> Target::locate_mapped(const Mapping& mapping) const {
  return open_file(std::format("map_files/{:x}-{:x}", mapping.start, mapping.end), O_PATH, proc_.get());
}

size_t Target::read(uint64_t address, std::span<std::byte> into) const {
  return std::max<ssize_t>(0, pread(memory_.get(), into.data(), into.size(), static_cast<off_t>(address)));
}

std::optional<uint64_t> Target::memory_bytes() const {
  const std::string status = read_file("status", proc_.get()).value_or("");
  uint64_t kibibytes = 0;
  for (const auto* name : {"RssAnon", "RssShmem", "VmSwap"}) {
    const auto value = field_of(status, name);
    if (!value) return std::nullopt;
    kibibytes += std::strtoull(value->c_str(), nullptr, 10);
  }
  return kibibytes << 10;
}

std::optional<std::string> Target::status_field(std::string_view name) const {
  return field_of(read_file("status", proc_.get()).value_or(""), name);
}

}  // namespace leakd
