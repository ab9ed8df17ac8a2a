#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/typed_reads.h"
#include "daemon/stacks/worker.h"

namespace leakd {

// The workers for the files that one process has mapped.
struct ElfWorkers {
  ElfWorkers(const std::optional<User>& user, const WorkerOptions& options)
      : shared(user, Fd(), Worker::Sees::kManyFiles, options), solitary(user, Fd(), Worker::Sees::kOneFile, options) {}

  Worker shared;
  Worker solitary;
};

// A program or library that the daemon never reads itself. Any thread may call it. Addresses are the file's own.
//
// A probe in the middle of an instruction would corrupt code that others run. So symbols, offsets and bytes come from a
// parser that has seen this file alone: only whoever could rewrite the code anyway has a say in where probes go.
class ElfFile : public TypedReads {
 public:
  using Symbol = ElfSymbol;

  // `located` is opened with O_PATH. A file for another kind of processor opens too, with no contents.
  static Result<ElfFile> open(ElfWorkers& workers, Topic topic, Fd located);

  int fd() const { return located_.get(); }                             // names the file, and cannot be read
  const FileStatus& status() const { return summary_.version.status; }  // as it was when opened
  const std::string& build_id() const { return summary_.version.build_id; }
  bool is_x86_64() const { return summary_.x86_64; }
  bool has_interpreter() const { return segment(PT_INTERP) != nullptr; }
  bool sections_damaged() const { return summary_.sections_damaged; }
  uint64_t entry() const { return summary_.entry; }
  std::span<const Elf64_Phdr> segments() const { return summary_.segments; }
  const Elf64_Phdr* segment(uint32_t type) const { return summary_.segment(type); }

  // True if the file no longer holds what it held when it was opened.
  bool overwritten() const;

  // True once a look-up has failed. Those before it may have found only some of what belongs together.
  bool unreadable() const;

  // The default version of a function or variable that the file defines and exports. A miss mostly costs one hash.
  // Indirect functions are left out: their address is only that of a resolver.
  std::optional<Symbol> find_exported(std::string_view name) const { return find({std::string(name), true}); }

  // As find_exported, then searches all of .symtab, which takes tens of milliseconds in the largest libraries.
  std::optional<Symbol> find_symbol(std::string_view name) const { return find({std::string(name), false}); }

  const Elf64_Phdr* segment_holding(uint64_t address) const;
  std::optional<uint64_t> file_offset(uint64_t address) const;

  // May be shorter than asked, or empty. The bytes are kept for as long as this object lives.
  std::span<const std::byte> bytes_at(uint64_t address, size_t size) const;

  // Cheaper, and not to place a probe by.
  std::span<const std::byte> glance_at(uint64_t address, size_t size) const;

  // By file offset. Returns how many bytes could be read.
  size_t read(uint64_t offset, std::span<std::byte> into) const;
  using TypedReads::read;

  template <typename What>
  Result<typename What::Answer> ask(Worker& worker, const What& what) const {
    return worker.ask(topic_, what, fd());
  }

  template <typename What>
  Result<typename What::Answer> ask(const What& what) const {
    return ask(workers_->shared, what);
  }

 private:
  struct Answers {
    std::mutex mutex;
    bool unreadable = false;
    std::optional<ElfSummary> summary;  // the solitary parser's
    std::map<std::pair<std::string, bool>, std::optional<Symbol>> symbols;
    std::map<std::tuple<const Worker*, uint64_t, size_t>, std::vector<std::byte>> bytes;
  };

  ElfFile(ElfWorkers& workers, Topic topic, Fd located)
      : workers_(&workers), topic_(std::move(topic)), located_(std::move(located)) {}

  // These need the lock.
  template <typename What>
  What::Answer look_up(Worker& worker, const What& what) const;
  const ElfSummary& solitary_summary() const;
  std::span<const std::byte> kept_bytes(Worker& worker, uint64_t offset, size_t size) const;
  std::span<const std::byte> kept_code(Worker& worker, const ElfSummary& summary, uint64_t address, size_t size) const;

  std::optional<Symbol> find(const ask::Symbol& wanted) const;

  ElfWorkers* workers_;
  Topic topic_;
  Fd located_;
  ElfSummary summary_;
  std::unique_ptr<Answers> answers_ = std::make_unique<Answers>();
};

}  // namespace leakd
