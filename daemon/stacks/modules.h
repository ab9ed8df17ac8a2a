#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "daemon/stacks/elf_file.h"
#include "daemon/target/target.h"

namespace leakd {

// Code that no readable ELF file backs, such as a JIT's. Its address is the one in the process.
inline constexpr uint32_t kNoModule = UINT32_MAX;
inline constexpr uint32_t kPythonModule = UINT32_MAX - 1;

// A place in the code that keeps its meaning when libraries are unloaded or move.
struct CodeAddress {
  uint32_t module;
  uint64_t address;  // a virtual address of the module's ELF file

  bool operator==(const CodeAddress&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const CodeAddress& code) {
    return Hash::combine(std::move(hash), code.module, code.address);
  }
};

struct Module {
  std::string path;  // as the job saw it, without " (deleted)"; or "[vdso]"
  ElfFile elf;
};

// Which module is at which address at one moment.
class Layout {
 public:
  struct Loaded {
    uint32_t module;
    uint64_t bias;  // address in the process minus address in the file

    bool operator==(const Loaded&) const = default;
  };

  struct Range {
    uint64_t start;
    uint64_t end;
    Loaded loaded;

    bool holds(uint64_t pc) const { return pc >= start && pc < end; }
    CodeAddress code_at(uint64_t pc) const { return {loaded.module, pc - loaded.bias}; }
    bool operator==(const Range&) const = default;
  };

  Layout() = default;
  explicit Layout(std::vector<Range> ranges) : ranges_(std::move(ranges)) {}  // in order, not overlapping

  // Nothing where there is no executable memory.
  std::optional<CodeAddress> locate(uint64_t pc) const;
  const Range* range_of(uint64_t pc) const;

  // In order of address, without kNoModule.
  std::vector<Loaded> loaded() const;

  // The addresses that mean the same in both, for a stack taken at an unknown moment between the two.
  static Layout common(const Layout& first, const Layout& second);

  bool operator==(const Layout&) const = default;

 private:
  std::vector<Range> ranges_;
};

// The files whose code a process has mapped during one capture. It only grows, and holds each file open.
// One thread scans; any thread may call the rest meanwhile.
class ModuleTable {
 public:
  explicit ModuleTable(WorkerOptions options = {});

  // Empty once the process has ended.
  Layout scan(const Target& target);

  // The process's program, even if it is of no use as a module. Call it after a scan.
  Result<ElfFile> open_program(const Target& target) const;

  // For other workers on this job's files. What they note joins the problems.
  const WorkerOptions& worker_options() const { return options_; }

  // For an id that a Layout gave, other than kNoModule. The reference stays valid.
  const Module& at(uint32_t id) const;
  uint32_t size() const;

  // Sentences for a report's notes, each once. Those who read the modules add theirs.
  std::vector<std::string> problems() const;
  void add_problem(std::string sentence) const;

 private:
  uint32_t identify(const Target& target, const Mapping& mapping);
  Result<uint32_t> load(const Target& target, const Mapping& mapping, const std::string& path);
  Result<ElfFile> open_elf(const std::string& path, Result<Fd> located) const;

  WorkerOptions options_;
  std::unique_ptr<ElfWorkers> workers_;  // they run as the job's user, so the first scan makes them
  mutable std::atomic<uint32_t> files_opened_ = 0;

  // The device and inode that /proc lists are not unique on btrfs and overlayfs, so the path joins them.
  std::map<std::tuple<uint64_t, uint64_t, std::string>, uint32_t> by_mapping_;
  std::map<std::pair<dev_t, ino_t>, uint32_t> by_file_;

  mutable std::mutex mutex_;
  std::deque<Module> modules_;
  mutable std::vector<std::string> problems_;
};

}  // namespace leakd
